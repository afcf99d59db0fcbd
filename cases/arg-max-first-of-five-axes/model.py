"""Finds the largest value along the first axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[4,3,2,3,2] x) => (int64[1,3,2,3,2] y) {
            y = ArgMax <axis = 0> (x)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.spaced(-1, 1, 4, 3, 2, 3, 2)}]
