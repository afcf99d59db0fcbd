"""The exact GELU activation."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


SINGLE_NODE = "y = Gelu(x)"
WRITTEN_OUT = """
    root_half = Constant <value = float {0.70710678}> ()
    half = Constant <value = float {0.5}> ()
    scaled = Mul(x, root_half)
    erf = Erf(scaled)
    halved = Mul(erf, half)
    gate = Add(halved, half)
    y = Mul(x, gate)
"""


def build(written_out: bool = False) -> str:
    return f"""
        g (float[4,8] x) => (float[4,8] y)
        {{ {WRITTEN_OUT if written_out else SINGLE_NODE} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 8)}]
