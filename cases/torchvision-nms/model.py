"""NMS over pairs of boxes that overlap almost wholly, with the pairs far apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
import torchvision
from torch import nn

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


class Suppress(nn.Module):
    def forward(self, boxes: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        return torchvision.ops.nms(boxes, scores, 0.5)


def build() -> nn.Module:
    return Suppress()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    corners = 20 * (np.arange(20, dtype=np.float32) // 2)[:, None] + draw.uniform(0, 1, 20, 2)
    return [{"boxes": np.hstack([corners, corners + 10]), "scores": draw.spaced(0.1, 1, 20)}]
