"""Attention over inputs that arrive with the tokens last."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[1,2,16,8] query, float[1,2,16,8] key, float[1,2,8,16] value) => (float[1,2,8,16] y) {
            rows = Transpose <perm = [0, 1, 3, 2]> (query)
            scores = MatMul(rows, key)
            weights = Softmax <axis = -1> (scores)
            y = MatMul(weights, value)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"query": draw.floats(1, 2, 16, 8) / 4, "key": draw.floats(1, 2, 16, 8), "value": draw.floats(1, 2, 8, 16)}]
