"""A one-stage detector on a channels-last image, with each way of ending it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torchvision.ops import nms

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

# Few, large cells keep the candidates far apart in score, and still let neighbours suppress each other.
STRIDE = 80
ROWS, COLUMNS = 480 // STRIDE, 640 // STRIDE
IOU_LIMIT, SCORE_LIMIT, BOX_LIMIT = 0.3, 0.7, 32
PLUGIN = "TRT::EfficientNMS_TRT"
PLUGIN_FIELDS = {
    "plugin_version": "1",
    "score_threshold": SCORE_LIMIT,
    "iou_threshold": IOU_LIMIT,
    "max_output_boxes": BOX_LIMIT,
    "background_class": -1,
    "score_activation": 0,
    "box_coding": 0,
}


class Candidates(nn.Module):
    """Proposes one box and one score for each cell of a grid."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 8, 10, stride=10), nn.ReLU(), nn.AvgPool2d(2), nn.Conv2d(8, 5, 4, stride=4)
        )
        centres = [[[column + 0.5, row + 0.5] for column in range(COLUMNS)] for row in range(ROWS)]
        self.register_buffer("centres", torch.tensor(centres) * STRIDE)

    def propose(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return corners as [batch, rows, columns, 4] and scores as [batch, rows, columns, 1]."""
        cells = torch.sigmoid(self.layers(image.permute(0, 3, 1, 2) * 4 - 2)).permute(0, 2, 3, 1)
        shift, extent, scores = cells.split([2, 2, 1], dim=3)
        centres = self.centres[: cells.shape[1], : cells.shape[2]] + (shift - 0.5) * STRIDE
        reach = (extent + 0.5) * STRIDE
        return torch.cat([centres - reach, centres + reach], 3), scores


class NmsThenGather(Candidates):
    """For at most one image, as in the report."""

    def __init__(self, gather_mask: bool) -> None:
        super().__init__()
        self.gather_mask = gather_mask

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        boxes, scores = self.propose(image)
        boxes, scores = boxes.reshape(-1, 4), scores.reshape(-1)
        keep = nms(boxes, scores, IOU_LIMIT)
        kept_scores = scores[keep]
        confident = (scores > SCORE_LIMIT)[keep] if self.gather_mask else kept_scores > SCORE_LIMIT
        return boxes[keep], kept_scores, confident


class EfficientNms(torch.autograd.Function):
    """TensorRT's plugin for one class. `forward` is the reference, since no other runtime has the operator."""

    @staticmethod
    def forward(ctx: Any, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        batch = boxes.shape[0]
        counts = torch.zeros(batch, 1, dtype=torch.int32)
        kept_boxes, kept_scores = torch.zeros(batch, BOX_LIMIT, 4), torch.zeros(batch, BOX_LIMIT)
        for image in range(batch):
            keep = nms(boxes[image], scores[image, :, 0], IOU_LIMIT)
            keep = keep[scores[image, keep, 0] > SCORE_LIMIT][:BOX_LIMIT]
            counts[image] = len(keep)
            kept_boxes[image, : len(keep)] = boxes[image, keep]
            kept_scores[image, : len(keep)] = scores[image, keep, 0]
        return counts, kept_boxes, kept_scores, torch.zeros(batch, BOX_LIMIT, dtype=torch.int32)

    @staticmethod
    def symbolic(g: Any, boxes: Any, scores: Any) -> Any:
        suffixes = {str: "_s", float: "_f", int: "_i"}
        fields = {name + suffixes[type(value)]: value for name, value in PLUGIN_FIELDS.items()}
        return g.op(PLUGIN, boxes, scores, outputs=4, **fields)


class FixedSize(Candidates):
    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        boxes, scores = self.propose(image)
        boxes, scores = boxes.reshape(-1, ROWS * COLUMNS, 4), scores.reshape(-1, ROWS * COLUMNS, 1)
        if not (hasattr(torch.onnx, "ops") and torch.compiler.is_exporting()):
            return EfficientNms.apply(boxes, scores)
        # The dynamo exporter ignores `symbolic`, and has its own way to write a foreign node.
        batch = image.shape[0]
        shapes = [(batch, 1), (batch, BOX_LIMIT, 4), (batch, BOX_LIMIT), (batch, BOX_LIMIT)]
        types = [torch.int32, torch.float32, torch.float32, torch.int32]
        write = torch.onnx.ops.symbolic_multi_out
        return tuple(write(PLUGIN, (boxes, scores), PLUGIN_FIELDS, dtypes=types, shapes=shapes, version=1))


def build(plugin: bool = False, gather_mask: bool = True) -> nn.Module:
    return FixedSize() if plugin else NmsThenGather(gather_mask)


def inputs(draw: Draw, shapes: list[list[int]]) -> list[dict[str, Any]]:
    pictures = [draw.image(batch, 3, height, width) for batch, height, width in shapes]
    return [{"image": picture.transpose(0, 2, 3, 1).copy()} for picture in pictures]
