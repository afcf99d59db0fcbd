"""An anchor-free detection head on two feature maps, decoded as far as the input of NMS."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

SIZE, STRIDES, CHANNELS, BINS, CLASSES = 128, (16, 32), 16, 8, 6


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(nn.Conv2d(CHANNELS, 16, 3, padding=1), nn.SiLU(), nn.Conv2d(16, 4 * BINS + CLASSES, 1))
            for _ in STRIDES
        )
        cells = [(x + 0.5, y + 0.5, step) for step in STRIDES for y in range(SIZE // step) for x in range(SIZE // step)]
        table = torch.tensor(cells).t()
        self.register_buffer("centres", table[:2].contiguous())
        self.register_buffer("strides", table[2:].contiguous())
        self.register_buffer("bins", torch.arange(float(BINS)).reshape(BINS, 1))

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """Return [1, 4 + classes, cells]: each box's centre and size in pixels, then its class scores."""
        cells = torch.cat([self.branches[0](fine).flatten(2), self.branches[1](coarse).flatten(2)], 2)
        sides, classes = cells.split([4 * BINS, CLASSES], dim=1)
        # The distance to each side of a box is the mean of a distribution over whole cells.
        before, after = (sides.reshape(1, 4, BINS, -1).softmax(2) * self.bins).sum(2).split([2, 2], dim=1)
        boxes = torch.cat([self.centres + (after - before) / 2, before + after], 1) * self.strides
        return torch.cat([boxes, classes.sigmoid()], 1)


def build() -> nn.Module:
    return Head()


def inputs(draw: Draw) -> list[dict[str, Any]]:
    fine, coarse = (draw.floats(1, CHANNELS, SIZE // stride, SIZE // stride) for stride in STRIDES)
    return [{"fine": fine, "coarse": coarse}]
