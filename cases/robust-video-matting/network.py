"""A recurrent matting network with the layers and widths of RobustVideoMatting's MobileNetV3 model."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import mobilenet_v3_large


def conv_norm_relu(width: int, out: int, kernel: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(width, out, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(out), nn.ReLU())


def doubled(x: Tensor, like: Tensor) -> Tensor:
    """Upsample by two, and crop what rounding up added on the way down."""
    x = functional.interpolate(x, scale_factor=2.0, mode="bilinear", align_corners=False)
    return x[:, :, : like.shape[2], : like.shape[3]]


def stretched(x: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(x, size=(size[0], size[1]), mode="bilinear", align_corners=False)


class Encoder(nn.Module):
    """MobileNetV3-Large, dilated so that it stops at 1/16, under a lite spatial pyramid."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).reshape(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).reshape(1, 3, 1, 1))
        blocks = list(mobilenet_v3_large(dilated=True).features)
        self.stages = nn.ModuleList(nn.Sequential(*blocks[a:b]) for a, b in [(0, 2), (2, 4), (4, 7), (7, 17)])
        self.detail = conv_norm_relu(960, 128, 1)
        self.context = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(960, 128, 1, bias=False), nn.Sigmoid())

    def forward(self, image: Tensor) -> list[Tensor]:
        x = (image - self.mean) / self.deviation
        taps = []
        for stage in self.stages:
            x = stage(x)
            taps.append(x)
        return [*taps[:-1], self.detail(x) * self.context(x)]


class Memory(nn.Module):
    """Passes the second half of the channels through a convolutional GRU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.width = channels // 2
        self.gates = nn.Conv2d(channels, channels, 3, padding=1)
        self.candidate = nn.Conv2d(channels, self.width, 3, padding=1)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        kept, fed = x.split([self.width] * 2, dim=1)
        state = state.expand_as(fed)
        reset, update = torch.sigmoid(self.gates(torch.cat([fed, state], 1))).split([self.width] * 2, dim=1)
        candidate = torch.tanh(self.candidate(torch.cat([fed, reset * state], 1)))
        state = state + update * (candidate - state)
        return torch.cat([kept, state], 1), state


class Decoder(nn.Module):
    """Climbs from 1/16 to the size of the image. Its lists run from fine to coarse, as the states do."""

    def __init__(self) -> None:
        super().__init__()
        self.halve = nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False)
        widths = [(40 + 16 + 3, 32), (80 + 24 + 3, 40), (128 + 40 + 3, 80)]
        self.merges = nn.ModuleList(conv_norm_relu(width, out, 3) for width, out in widths)
        self.memories = nn.ModuleList(Memory(channels) for channels in (32, 40, 80, 128))
        self.finish = nn.Sequential(conv_norm_relu(32 + 3, 16, 3), conv_norm_relu(16, 16, 3))

    def forward(self, image: Tensor, taps: list[Tensor], states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        pyramid = [self.halve(image)]
        for _ in range(2):
            pyramid.append(self.halve(pyramid[-1]))
        x, state = self.memories[3](taps[3], states[3])
        updated = [state]
        for level in (2, 1, 0):
            x = self.merges[level](torch.cat([doubled(x, pyramid[level]), taps[level], pyramid[level]], 1))
            x, state = self.memories[level](x, states[level])
            updated.insert(0, state)
        return self.finish(torch.cat([doubled(x, image), image], 1)), updated


class GuidedFilter(nn.Module):
    """Fits the prediction as a local linear function of the small image, and applies that to the large one."""

    def __init__(self) -> None:
        super().__init__()
        self.blur = nn.Conv2d(4, 4, 3, padding=1, groups=4, bias=False).requires_grad_(False)
        nn.init.constant_(self.blur.weight, 1 / 9)
        self.slope = nn.Sequential(conv_norm_relu(24, 16, 1), conv_norm_relu(16, 16, 1), nn.Conv2d(16, 4, 1))

    def forward(self, large: Tensor, small: Tensor, target: Tensor, features: Tensor) -> Tensor:
        large, small = (torch.cat([image, image.mean(1, keepdim=True)], 1) for image in (large, small))
        guide_mean, target_mean = self.blur(small), self.blur(target)
        covariance = self.blur(small * target) - guide_mean * target_mean
        variance = self.blur(small * small) - guide_mean * guide_mean
        slope = self.slope(torch.cat([covariance, variance, features], 1))
        offset = target_mean - slope * guide_mean
        return stretched(slope, large.shape[2:]) * large + stretched(offset, large.shape[2:])


class Matting(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.decoder = Decoder()
        self.predict = nn.Conv2d(16, 4, 1)
        self.refine = GuidedFilter()

    def forward(self, frame: Tensor, small: Tensor, states: list[Tensor]) -> tuple[Tensor, ...]:
        """Return the foreground, the alpha matte and the four new states."""
        features, states = self.decoder(small, self.encoder(small), states)
        residual, alpha = self.refine(frame, small, self.predict(features), features).split([3, 1], dim=1)
        return ((frame + residual).clamp(0.0, 1.0), alpha.clamp(0.0, 1.0), *states)
