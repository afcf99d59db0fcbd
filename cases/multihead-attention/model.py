"""Self-attention with four heads of width 8."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class SelfAttention(nn.Module):
    def __init__(self, spelled_out: bool) -> None:
        super().__init__()
        self.spelled_out = spelled_out
        self.attention = nn.MultiheadAttention(32, 4, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.spelled_out:
            return self.attention(x, x, x)[0]
        projected = functional.linear(x, self.attention.in_proj_weight, self.attention.in_proj_bias)
        query, key, value = projected.reshape(10, 3, 4, 8).permute(1, 2, 0, 3).unbind(0)
        mixed = (query @ key.transpose(1, 2) / 8**0.5).softmax(-1) @ value
        return self.attention.out_proj(mixed.transpose(0, 1).reshape(1, 10, 32))


def build(spelled_out: bool = False) -> nn.Module:
    return SelfAttention(spelled_out)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 10, 32)}]
