"""Sums a scalar."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float x) => (float y) {
            y = ReduceSum(x)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.uniform(1, 2)}]
