"""Squares each value with a reduction over no axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[3,8] x) => (float[3,8] y) {
            y = ReduceSumSquare <noop_with_empty_axes = 1> (x)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(3, 8)}]
