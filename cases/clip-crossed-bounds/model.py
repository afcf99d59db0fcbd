"""Clips to a lower bound that is above the upper bound, and adds the input."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[3,5] x) => (float[3,5] y) <float low = {3}, float high = {1}> {
            clipped = Clip(x, low, high)
            y = Add(clipped, x)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(3, 5)}]
