"""Pooling whose last window is only partly inside the map."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Pool(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool2d(x, 4, stride=2, ceil_mode=True)


def build() -> nn.Module:
    return Pool()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 9, 9, 9)}]
