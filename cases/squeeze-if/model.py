"""Drops an axis of size 1 that a view with -1 has hidden from the exporter."""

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
        rows = x.view(x.shape[0], -1, 8)
        return (rows[:, 0] if self.indexed else rows.squeeze(1)).relu()


def build(indexed: bool = False) -> nn.Module:
    return Squeeze(indexed)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 8)}, {"x": draw.floats(3, 8)}]
