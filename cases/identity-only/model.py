"""Hands through a channels-last image of any size."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[batch,height,width,3] x) => (float[batch,height,width,3] y) { y = Identity(x) }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 16, 16, 3)}, {"x": draw.floats(2, 8, 32, 3)}]
