"""Crops two regions out of a feature map."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[1,4,16,16] x, float[2,4] regions) => (float[2,4,3,3] y)
        <int64[2] images = {0, 0}>
        { y = RoiAlign <output_height = 3, output_width = 3, sampling_ratio = 2> (x, regions, images) }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    corners = draw.uniform(1, 6, 2, 2)
    return [{"x": draw.floats(1, 4, 16, 16), "regions": np.hstack([corners, corners + 8])}]
