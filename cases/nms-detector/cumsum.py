"""NMS, a Gather of the kept scores, and their running sum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build() -> str:
    # Some constants are unused. Failures of this kind come and go with small changes, so the graph stays as measured.
    return """
        hunt (float[1,10,10,5] image) => (float[k] y)
        <
            int64[1] limit = {100}, float[1] iou = {0.5}, float[1] half = {0.5}, float[1] five = {5.5},
            int64 two = {2}, int64 four = {4}, int64 first = {0}, int64[1] zero = {0}, int64[1] stop = {4},
            int64[1] one = {1}, int64[2] rows = {-1, 5}, int64[1] flat = {-1}, int64[2] column = {-1, 1},
            int64[2] front = {0, 1}
        >
        {
            cells = Reshape(image, rows)
            b = Slice(cells, zero, stop, one)
            s = Gather <axis = 1> (cells, four)
            b3 = Unsqueeze(b, zero)
            s3 = Unsqueeze(s, front)
            selected = NonMaxSuppression(b3, s3, limit, iou)
            keep = Gather <axis = 1> (selected, two)
            t = Gather(s, keep)
            y = CumSum(t, first)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    corners = draw.integers(30, 1, 10, 10, 2).astype(np.float32)
    return [{"image": np.concatenate([corners, corners + 10, draw.spaced(0, 1, 1, 10, 10, 1)], 3)}]
