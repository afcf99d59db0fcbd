"""The remainder of integers of both signs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Remainder(nn.Module):
    def __init__(self, shifted: bool) -> None:
        super().__init__()
        self.shifted = shifted

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x + 21 if self.shifted else x) % 3


def build(shifted: bool = False) -> nn.Module:
    return Remainder(shifted)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.integers(40, 4, 8) - 20}]
