"""Finds the infinities of both signs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


SINGLE_NODE = "y = IsInf(x)"
COMPARED = """
    largest = Constant <value = float {3.4e38}> ()
    size = Abs(x)
    y = Greater(size, largest)
"""


def build(compared: bool = False) -> str:
    return f"""
        g (float[4,8] x) => (bool[4,8] y)
        {{ {COMPARED if compared else SINGLE_NODE} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    x = draw.floats(4, 8)
    return [{"x": np.where(np.abs(x) > 1, x * np.float32("inf"), x)}]
