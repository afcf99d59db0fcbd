"""Floor division of values of both signs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class FloorDivide(nn.Module):
    def __init__(self, rounding_mode: bool) -> None:
        super().__init__()
        self.rounding_mode = rounding_mode

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.div(x, 3, rounding_mode="floor") if self.rounding_mode else x // 3


def build(rounding_mode: bool = False) -> nn.Module:
    return FloorDivide(rounding_mode)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    # Halves, so that no quotient lies near a whole number.
    return [{"x": draw.spaced(-16, 16, 4, 8)}]
