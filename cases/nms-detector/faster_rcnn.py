"""torchvision's Faster R-CNN on a tiny backbone. Proposals, RoiAlign and both rounds of NMS are its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

HEIGHT, WIDTH, CHANNELS = 96, 128, 16


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        backbone = nn.Sequential(nn.Conv2d(3, 8, 4, stride=4), nn.ReLU(), nn.Conv2d(8, CHANNELS, 4, stride=4))
        backbone.out_channels = CHANNELS
        self.network = FasterRCNN(
            backbone,
            min_size=HEIGHT,
            max_size=WIDTH,
            rpn_anchor_generator=AnchorGenerator(sizes=((48,),), aspect_ratios=((1.0,),)),
            rpn_pre_nms_top_n_test=16,
            rpn_post_nms_top_n_test=8,
            box_roi_pool=MultiScaleRoIAlign(["0"], output_size=3, sampling_ratio=2),
            box_head=TwoMLPHead(CHANNELS * 3 * 3, 32),
            box_predictor=FastRCNNPredictor(32, num_classes=3),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found = self.network([image])[0]
        return found["boxes"], found["scores"], found["labels"]


def build(draw: Draw) -> nn.Module:
    detector = Detector()
    # Offsets of the usual seeded size can push every proposal off the image, so these are drawn small and frozen.
    for parameter in detector.network.rpn.head.bbox_pred.parameters():
        parameter.requires_grad_(False).copy_(torch.from_numpy(draw.floats(*parameter.shape) * 0.05))
    return detector


def inputs(draw: Draw) -> list[dict[str, Any]]:
    return [{"image": draw.image(1, 3, HEIGHT, WIDTH)[0]} for _ in range(2)]
