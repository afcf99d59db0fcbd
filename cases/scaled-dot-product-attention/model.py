"""Attention by the fused function, where there is one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class Attention(nn.Module):
    def __init__(self, spelled_out: bool) -> None:
        super().__init__()
        self.spelled_out = spelled_out

    def forward(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        if hasattr(functional, "scaled_dot_product_attention") and not self.spelled_out:
            return functional.scaled_dot_product_attention(query, key, value)
        return (query @ key.transpose(2, 3) / 8**0.5).softmax(-1) @ value


def build(spelled_out: bool = False) -> nn.Module:
    return Attention(spelled_out)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{name: draw.floats(1, 2, 6, 8) for name in ("query", "key", "value")}]
