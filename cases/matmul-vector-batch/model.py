"""Multiplies one vector by each matrix of a batch."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[8] x, float[2,8,3] w) => (float[2,3] y) {
            y = MatMul(x, w)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(8), "w": draw.floats(2, 8, 3)}]
