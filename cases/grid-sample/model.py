"""Warps an image by a grid."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Warp(nn.Module):
    def forward(self, image: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return functional.grid_sample(image, grid, align_corners=False)


def build() -> nn.Module:
    return Warp()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"image": draw.floats(1, 3, 8, 8), "grid": draw.uniform(-1, 1, 1, 6, 6, 2)}]
