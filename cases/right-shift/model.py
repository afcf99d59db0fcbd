"""An arithmetic shift of integers of both signs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Shift(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x >> 2


def build() -> nn.Module:
    return Shift()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.integers(200, 4, 8) - 100}]
