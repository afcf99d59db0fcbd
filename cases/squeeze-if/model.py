"""Drops an axis of size 1 that the export declares dynamic."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Squeeze(nn.Module):
    def __init__(self, indexed: bool) -> None:
        super().__init__()
        self.indexed = indexed

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x[:, 0] if self.indexed else x.squeeze(1)).relu()


def build(indexed: bool = False) -> nn.Module:
    return Squeeze(indexed)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 1, 8)}, {"x": draw.floats(3, 1, 8)}]
