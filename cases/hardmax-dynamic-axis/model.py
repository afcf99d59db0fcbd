"""Marks the largest value of each row, for rows of any length."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[5,length] x) => (float[5,length] y) {
            y = Hardmax(x)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.spaced(-1, 1, 5, length)} for length in (4, 7)]
