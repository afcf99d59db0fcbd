"""Moves blocks of 2x2 pixels into channels."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[2,3,4,4] x) => (float[2,12,2,2] y) {
            y = SpaceToDepth <blocksize = 2, mode = "CRD"> (x)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 3, 4, 4)}]
