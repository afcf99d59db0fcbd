"""Normalizes channels that have one value each."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[2,2,1] x) => (float[2,2,1] y) <float[2] scale = {0.5, 2}, float[2] bias = {-2, 3}> {
            y = InstanceNormalization(x, scale, bias)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 2, 1)}]
