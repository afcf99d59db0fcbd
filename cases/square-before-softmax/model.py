"""Takes the softmax of squared scores, and weights a value with it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[4,1] x) => (float[4,1] shares, float[4] y) <float[1,1] key = {-0.66}, float[1] value = {-0.12}> {
            scores = MatMul(x, key)
            squares = Mul(scores, scores)
            shares = Softmax <axis = 0> (squares)
            y = MatMul(shares, value)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.spaced(-3, 2, 4, 1)}]
