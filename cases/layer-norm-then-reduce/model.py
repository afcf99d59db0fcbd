"""Normalizes each row, and sums the squares over the batch."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[7,2,4,4] x) => (float[1,2,4,4] y) <float[4] scale = {0.5, -2.5, 0.75, 3.5}> {
            rows = LayerNormalization(x, scale)
            y = ReduceSumSquare <axes = [0]> (rows)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(7, 2, 4, 4)}]
