"""Normalizes the result of a convolution, with a bias that is an input."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[2,2,6,6] x, float[1] bias) => (float[2,1,5,5] y)
        <float[1,2,2,2] w = {0.1, -0.2, -0.4, 0.2, -0.2, 0.3, -0.6, 0.3},
         float[1] scale = {-0.7}, float[1] mean = {1.5}, float[1] variance = {0.5}>
        {
            features = Conv(x, w)
            y = BatchNormalization(features, scale, bias, mean, variance)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 2, 6, 6), "bias": draw.floats(1)}]
