"""The lower triangle of each of six matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


SINGLE_NODE = "y = Trilu <upper = 0> (x)"
MASKED = """
    mask = Constant <value = float[4,4] {1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 1, 1, 1, 1}> ()
    y = Mul(x, mask)
"""


def build(masked: bool = False) -> str:
    return f"""
        g (float[2,3,4,4] x) => (float[2,3,4,4] y)
        {{ {MASKED if masked else SINGLE_NODE} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 3, 4, 4)}]
