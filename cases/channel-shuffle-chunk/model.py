"""ShuffleNet's channel shuffle, and the split that opens its next block."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class ShuffleAndSplit(nn.Module):
    def __init__(self, counted: bool) -> None:
        super().__init__()
        self.counted = counted

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, channels, height, width = x.size()
        mixed = x.view(batch, 2, channels // 2, height, width).transpose(1, 2).contiguous()
        left, right = mixed.view(batch, channels if self.counted else -1, height, width).chunk(2, dim=1)
        return left * right


def build(counted: bool = False) -> nn.Module:
    return ShuffleAndSplit(counted)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 8, 4, 6)}, {"x": draw.floats(3, 8, 6, 4)}]
