"""Pads a map of negative values with zeros, and pools it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[1,3,8,8] x) => (float[1,3,4,4] y) <int64[8] pads = {0, 0, 0, 0, 0, 0, 1, 1}> {
            padded = Pad(x, pads)
            y = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (padded)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 3, 8, 8) - 2}]
