"""Takes the norm of each pair of neighbours in a signal."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[3,4,8] x) => (float[3,4,7] y) {
            y = LpPool <kernel_shape = [2]> (x)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(3, 4, 8)}]
