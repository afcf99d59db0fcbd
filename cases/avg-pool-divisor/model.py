"""Sum pooling, written as an average with a divisor of 1."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class SumPool(nn.Module):
    def __init__(self, rescaled: bool) -> None:
        super().__init__()
        self.rescaled = rescaled

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.rescaled:
            return functional.avg_pool2d(x, 2, stride=2) * 4
        return functional.avg_pool2d(x, 2, stride=2, divisor_override=1)


def build(rescaled: bool = False) -> nn.Module:
    return SumPool(rescaled)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 3, 8, 8)}]
