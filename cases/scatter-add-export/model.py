"""Adds updates to a table, several of them to the same place."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Accumulate(nn.Module):
    def forward(self, table: torch.Tensor, index: torch.Tensor, updates: torch.Tensor) -> torch.Tensor:
        return table.scatter_add(1, index, updates)


def build() -> nn.Module:
    return Accumulate()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"table": draw.floats(4, 8), "index": draw.integers(3, 4, 8), "updates": draw.floats(4, 8)}]
