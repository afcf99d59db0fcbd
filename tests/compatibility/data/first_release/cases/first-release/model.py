"""The smallest graph that shows the problem, in ONNX's text syntax. case.toml gives its opset."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[4,8] x) => (float[4,8] y) <float half = {0.5}> {
            scaled = Mul(x, half)
            y = Softmax <axis = -1> (scaled)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 8)}]
