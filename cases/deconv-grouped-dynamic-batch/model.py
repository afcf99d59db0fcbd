"""Upsamples a signal in two groups, with weights that are an input."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[batch,2,4] x, float[2,3,3] w) => (float[batch,6,12] y) {
            y = ConvTranspose <group = 2, strides = [3], auto_pad = "SAME_UPPER"> (x, w)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(batch, 2, 4), "w": draw.floats(2, 3, 3)} for batch in (16, 17)]
