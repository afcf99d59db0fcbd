"""Layer norm as exporters write it below opset 17, on values in the hundreds."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[1,16,64] x) => (float[1,16,64] y) <float two = {2}, float epsilon = {1e-5}> {
            mean = ReduceMean <axes = [-1]> (x)
            centred = Sub(x, mean)
            squares = Pow(centred, two)
            variance = ReduceMean <axes = [-1]> (squares)
            padded = Add(variance, epsilon)
            deviation = Sqrt(padded)
            y = Div(centred, deviation)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": 400 * draw.floats(1, 16, 64)}]
