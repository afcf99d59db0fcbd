"""NMS, a Slice of its ten best indices, then Gather: what `boxes[nms(...)[:10]]` exports to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
    best_ten (float[1,100,4] boxes, float[1,1,100] scores) => (float[1,kept,4] best)
    <int64[1] limit = {100}, float[1] iou = {0.5}, int64 box_column = {2}, int64[1] zero = {0}, int64[1] ten = {10}>
    {
        selected = NonMaxSuppression (boxes, scores, limit, iou)
        indices = Gather <axis = 1> (selected, box_column)
        first = Slice (indices, zero, ten, zero)
        best = Gather <axis = 1> (boxes, first)
    }
    """


def inputs(draw: Draw) -> list[dict[str, Any]]:
    # Squares of side 10 at whole coordinates have no IoU between 0.48 and 0.53. The small field keeps under ten.
    corners = [draw.integers(field, 1, 100, 2).astype(np.float32) for field in (30, 6)]
    return [{"boxes": np.concatenate([low, low + 10], 2), "scores": draw.spaced(0, 1, 1, 1, 100)} for low in corners]
