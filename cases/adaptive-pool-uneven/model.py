"""Pools a 7x7 map down to 3x3."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Pool(nn.Module):
    def __init__(self, fixed_window: bool) -> None:
        super().__init__()
        self.fixed_window = fixed_window

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool2d(x, 3, stride=2) if self.fixed_window else functional.adaptive_avg_pool2d(x, 3)


def build(fixed_window: bool = False) -> nn.Module:
    return Pool(fixed_window)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 4, 7, 7)}]
