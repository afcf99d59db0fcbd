"""Pooling whose second window would start in the padding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Pool(nn.Module):
    def __init__(self, floor_mode: bool) -> None:
        super().__init__()
        self.floor_mode = floor_mode

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.floor_mode:
            return functional.avg_pool2d(functional.pad(x, [1, 1, 1, 1]), 3, stride=3)
        return functional.avg_pool2d(x, 3, stride=3, padding=1, ceil_mode=True)


def build(floor_mode: bool = False) -> nn.Module:
    return Pool(floor_mode)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 3, 2, 2)}]
