"""Normalises each channel of each image."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[2,4,6,6] x) => (float[2,4,6,6] y)
        <float[4] scale = {0.5, 1, 1.5, 2}, float[4] bias = {0.1, -0.2, 0.3, -0.4}>
        { y = InstanceNormalization(x, scale, bias) }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 4, 6, 6)}]
