"""Returns a tensor, and the same tensor after a Reshape that keeps its shape."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[7] x) => (float[7] moved, float[7] copy) <int64[2] pads = {-1, 1}, int64[1] shape = {-1}> {
            negative = Neg(x)
            moved = Pad(negative, pads)
            copy = Reshape(moved, shape)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(7)}]
