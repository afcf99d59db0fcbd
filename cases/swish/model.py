"""The Swish activation."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


SINGLE_NODE = "y = Swish(x)"
WRITTEN_OUT = """
    gate = Sigmoid(x)
    y = Mul(x, gate)
"""


def build(written_out: bool = False) -> str:
    return f"""
        g (float[4,8] x) => (float[4,8] y)
        {{ {WRITTEN_OUT if written_out else SINGLE_NODE} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 8)}]
