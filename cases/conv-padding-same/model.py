"""A 3x3 convolution that keeps the size of its input."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class SameSize(nn.Module):
    def __init__(self, numeric: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3, padding=1 if numeric else "same")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.conv(x)


def build(numeric: bool = False) -> nn.Module:
    return SameSize(numeric)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 3, 8, 8)}]
