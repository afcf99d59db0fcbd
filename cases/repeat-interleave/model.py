"""Gives each prompt its own copy of one embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


class PerPrompt(nn.Module):
    def __init__(self, repeat: bool) -> None:
        super().__init__()
        self.repeat = repeat

    def forward(self, embedding: torch.Tensor, prompts: torch.Tensor) -> torch.Tensor:
        count = prompts.shape[0]
        return prompts + (embedding.repeat(count, 1, 1) if self.repeat else embedding.repeat_interleave(count, dim=0))


def build(repeat: bool = False) -> nn.Module:
    return PerPrompt(repeat)


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"embedding": draw.floats(1, 4, 8), "prompts": draw.floats(count, 4, 8)} for count in (2, 3)]
