"""torchvision's ResNet-18, with the report's class count and tensor names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torchvision.models import resnet18

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = resnet18(num_classes=28)

    def forward(self, input_0: Tensor) -> Tensor:
        return self.network(input_0)


def build() -> nn.Module:
    return Classifier()


def inputs(draw: Draw) -> list[dict[str, Any]]:
    return [{"input_0": draw.image(1, 3, 224, 224) * 4 - 2}]
