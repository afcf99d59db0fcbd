"""Turns a sequence of 64 tokens back into an 8x8 map."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class ToMap(nn.Module):
    def __init__(self, literal: bool) -> None:
        super().__init__()
        self.literal = literal

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, channels = (2, 4) if self.literal else (x.size(0), x.size(2))
        return x.view(batch, 8, 8, channels).permute(0, 3, 1, 2)


def build(literal: bool = False) -> nn.Module:
    return ToMap(literal)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 64, 4)}]
