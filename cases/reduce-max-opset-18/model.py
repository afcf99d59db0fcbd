"""Subtracts each row's maximum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class RowMax(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x - x.max(dim=1, keepdim=True)[0]


def build() -> nn.Module:
    return RowMax()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 8)}]
