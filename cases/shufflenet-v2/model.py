"""torchvision's ShuffleNetV2 x1.0, at the report's input size."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import nn
from torchvision.models import shufflenet_v2_x1_0

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build() -> nn.Module:
    return shufflenet_v2_x1_0()


def inputs(draw: Draw, batches: list[int]) -> list[dict[str, Any]]:
    return [{"x": draw.image(batch, 3, 244, 244) * 4 - 2} for batch in batches]
