"""Halves a matrix product."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float16[7,2] x, float16[2,4] w) => (float16[7,4] y) {
            y = Gemm <alpha = 0.5> (x, w)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(7, 2).astype("float16"), "w": draw.floats(2, 4).astype("float16")}]
