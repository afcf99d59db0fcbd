"""Adds updates to a table, several of them to the same place."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


class Accumulate(nn.Module):
    def forward(self, table: torch.Tensor, index: torch.Tensor, updates: torch.Tensor) -> torch.Tensor:
        return table.scatter_add(1, index, updates)


def build() -> nn.Module:
    return Accumulate()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    index = draw.integers(3, 4, 8)
    # Updates to one place are equal. ONNX does not say which of them survives below opset 16, and so it cannot matter.
    updates = np.take_along_axis(draw.floats(4, 3), index, axis=1)
    return [{"table": draw.floats(4, 8), "index": index, "updates": updates}]
