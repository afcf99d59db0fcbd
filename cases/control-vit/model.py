"""A two-block vision transformer, with the fused query, key and value projection that such models use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

SIZE, PATCH, WIDTH, HEADS = 32, 8, 48, 3
TOKENS = (SIZE // PATCH) ** 2 + 1


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 96), nn.GELU(), nn.Linear(96, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        fused = self.project(x).reshape(-1, TOKENS, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
        attention = (fused[0] @ fused[1].transpose(2, 3) * (HEADS / WIDTH) ** 0.5).softmax(3)
        x = x + self.merge((attention @ fused[2]).transpose(1, 2).reshape(-1, TOKENS, WIDTH))
        return x + self.mix(x)


class VisionTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.zeros(1, TOKENS, WIDTH))
        self.blocks = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH))
        self.classify = nn.Linear(WIDTH, 10)

    def forward(self, image: Tensor) -> Tensor:
        patches = self.patches(image).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(image.shape[0], 1, WIDTH), patches], 1)
        return self.classify(self.blocks(tokens + self.positions)[:, 0])


def build() -> nn.Module:
    return VisionTransformer()


def inputs(draw: Draw) -> list[dict[str, Any]]:
    return [{"image": draw.image(4, 3, SIZE, SIZE) * 4 - 2}]
