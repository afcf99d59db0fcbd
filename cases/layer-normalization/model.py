"""Layer norm over the last axis, as an exporter writes it at each opset."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


SINGLE_NODE = "y = LayerNormalization <axis = -1, epsilon = 1e-5> (x, scale, bias)"
WRITTEN_OUT = """
    mean = ReduceMean <axes = [-1]> (x)
    centred = Sub(x, mean)
    squares = Mul(centred, centred)
    variance = ReduceMean <axes = [-1]> (squares)
    epsilon = Constant <value = float {1e-5}> ()
    padded = Add(variance, epsilon)
    deviation = Sqrt(padded)
    unit = Div(centred, deviation)
    scaled = Mul(unit, scale)
    y = Add(scaled, bias)
"""


def build(opset: int) -> str:
    return f"""
        g (float[2,6,4] x) => (float[2,6,4] y)
        <float[4] scale = {{0.5, 1, 1.5, 2}}, float[4] bias = {{0.1, -0.2, 0.3, -0.4}}>
        {{ {SINGLE_NODE if opset >= 17 else WRITTEN_OUT} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 6, 4)}]
