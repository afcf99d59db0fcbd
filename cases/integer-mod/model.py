"""The remainder of integers of both signs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (int32[4,8] x) => (int32[4,8] y)
        <int32 divisor = {3}>
        { y = Mod(x, divisor) }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": (draw.integers(40, 4, 8) - 20).astype(np.int32)}]
