"""A two-layer text encoder in the manner of BERT.

Attention is written out because torch's own layer takes fused paths that several releases cannot export.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

VOCABULARY, LONGEST, HEADS, HEAD_WIDTH = 100, 24, 2, 16
WIDTH = HEADS * HEAD_WIDTH


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.merge = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, penalty: Tensor) -> Tensor:
        batch, length, _ = x.shape
        query, key, value = (
            project(x).reshape(batch, length, HEADS, HEAD_WIDTH).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attention = torch.softmax(query @ key.transpose(2, 3) / HEAD_WIDTH**0.5 + penalty, dim=3)
        x = self.first_norm(x + self.merge((attention @ value).transpose(1, 2).reshape(batch, length, WIDTH)))
        return self.second_norm(x + self.feed_forward(x))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.zeros(1, LONGEST, WIDTH))
        self.layers = nn.ModuleList([Layer(), Layer()])

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        x = self.words(tokens) + self.positions[:, : tokens.shape[1]]
        penalty = (mask[:, None, None, :] - 1.0) * 10000.0
        for layer in self.layers:
            x = layer(x, penalty)
        return x


def build() -> nn.Module:
    return Encoder()


def inputs(draw: Draw) -> list[dict[str, Any]]:
    samples = []
    for lengths in ([16, 11], [7], [LONGEST, 20, 3]):
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        samples.append({"tokens": draw.integers(VOCABULARY, *mask.shape), "mask": mask.astype(np.float32)})
    return samples
