"""EfficientNet-B0 as it was written in January 2020, when squeeze-excite still used adaptive pooling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

# Repeats, kernel, first stride, expansion, output channels.
STAGES = [
    (1, 3, 1, 1, 16),
    (2, 3, 2, 6, 24),
    (2, 5, 2, 6, 40),
    (3, 3, 2, 6, 80),
    (3, 5, 1, 6, 112),
    (4, 5, 2, 6, 192),
    (1, 3, 1, 6, 320),
]


class Swish(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(x)


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, squeezed, 1),
            Swish(),
            nn.Conv2d(squeezed, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class EfficientNetB0(nn.Module):
    def __init__(self, size: int, same: bool) -> None:
        super().__init__()
        self.same = same
        self.side = size  # of the map that the next layer will see
        layers = [*self._convolve(3, 32, kernel=3, stride=2), Swish()]
        width = 32
        for repeats, kernel, first_stride, expansion, out in STAGES:
            for stride in [first_stride] + [1] * (repeats - 1):
                layers.append(self._block(width, out, kernel, stride, expansion))
                width = out
        layers += [*self._convolve(width, 1280), Swish(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
        self.layers = nn.Sequential(*layers)

    def forward(self, input0: Tensor) -> Tensor:
        return self.layers(input0)

    def _block(self, width: int, out: int, kernel: int, stride: int, expansion: int) -> nn.Module:
        wide = width * expansion
        layers = [*self._convolve(width, wide), Swish()] if expansion > 1 else []
        layers += [*self._convolve(wide, wide, kernel, stride, groups=wide), Swish()]
        layers += [SqueezeExcite(wide, width // 4), *self._convolve(wide, out)]
        return Residual(*layers) if stride == 1 and width == out else nn.Sequential(*layers)

    def _convolve(self, width: int, out: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
        before, self.side = self.side, -(-self.side // stride)
        norm = nn.BatchNorm2d(out, eps=1e-3 if self.same else 1e-5)
        if not self.same or stride == 1:
            return [nn.Conv2d(width, out, kernel, stride, kernel // 2, groups=groups, bias=False), norm]
        # SAME padding can be lopsided, which Conv2d cannot express. The smaller half goes first.
        total = (self.side - 1) * stride + kernel - before
        pad = nn.ZeroPad2d((total // 2, total - total // 2) * 2)
        return [pad, nn.Conv2d(width, out, kernel, stride, groups=groups, bias=False), norm]


def build(size: int, same: bool = False) -> nn.Module:
    return EfficientNetB0(size, same)


def inputs(draw: Draw, size: int) -> list[dict[str, Any]]:
    return [{"input0": draw.image(1, 3, size, size) * 4 - 2}]
