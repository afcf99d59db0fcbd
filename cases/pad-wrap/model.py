"""Wraps one column around each side."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


SINGLE_NODE = """
    pads = Constant <value = int64[4] {0, 1, 0, 1}> ()
    y = Pad <mode = "wrap"> (x, pads)
"""
GATHERED = """
    columns = Constant <value = int64[10] {7, 0, 1, 2, 3, 4, 5, 6, 7, 0}> ()
    y = Gather <axis = 1> (x, columns)
"""


def build(gathered: bool = False) -> str:
    return f"""
        g (float[4,8] x) => (float[4,10] y)
        {{ {GATHERED if gathered else SINGLE_NODE} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 8)}]
