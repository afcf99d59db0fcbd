"""A U-Net of three levels, which goes up once by transposed convolution and once by interpolation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def level(width: int, out: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(width, out, 3, padding=1, bias=False), nn.BatchNorm2d(out), nn.ReLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = level(3, 8)
        self.middle = nn.Sequential(nn.MaxPool2d(2), level(8, 16))
        self.coarse = nn.Sequential(nn.MaxPool2d(2), level(16, 32), nn.ConvTranspose2d(32, 16, 2, stride=2))
        self.rise = nn.Sequential(level(32, 8), nn.Upsample(scale_factor=2.0, mode="bilinear", align_corners=False))
        self.segment = nn.Conv2d(16, 3, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        middle = self.middle(fine)
        risen = self.rise(torch.cat([middle, self.coarse(middle)], 1))
        return self.segment(torch.cat([fine, risen], 1))


def build() -> nn.Module:
    return UNet()


def inputs(draw: Draw) -> list[dict[str, Any]]:
    return [{"image": draw.image(batch, 3, 32, 48) * 4 - 2} for batch in (2, 1)]
