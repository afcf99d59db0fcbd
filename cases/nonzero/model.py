"""The places of the positive values."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[4,8] x) => (int64[2,found] y)
        <float zero = {0}>
        {
            mask = Greater(x, zero)
            y = NonZero(mask)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 8)}]
