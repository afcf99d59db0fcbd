"""Samples a volume at 27 points."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[1,2,4,4,4] volume, float[1,3,3,3,3] grid) => (float[1,2,3,3,3] y)
        { y = GridSample(volume, grid) }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"volume": draw.floats(1, 2, 4, 4, 4), "grid": draw.uniform(-1, 1, 1, 3, 3, 3, 3)}]
