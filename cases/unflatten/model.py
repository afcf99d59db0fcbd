"""Splits one axis in two."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Unflatten(nn.Module):
    def __init__(self, reshape: bool) -> None:
        super().__init__()
        self.reshape = reshape

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.reshape(2, 3, 4) if self.reshape else x.unflatten(1, (3, 4))


def build(reshape: bool = False) -> nn.Module:
    return Unflatten(reshape)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 12)}]
