"""Dequantizes a tensor with a scale for each channel."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (int8[batch,3,2,1,2,33] x, float[3] scale) => (float[batch,3,2,1,2,33] y) {
            y = DequantizeLinear <axis = 1> (x, scale)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    tensors = (draw.integers(19, batch, 3, 2, 1, 2, 33).astype("int8") - 9 for batch in (8, 9))
    return [{"x": x, "scale": draw.spaced(0.1, 0.4, 3)} for x in tensors]
