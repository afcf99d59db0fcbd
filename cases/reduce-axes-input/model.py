"""Subtracts each row's mean."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(opset: int) -> str:
    constants = "<int64[1] axes = {1}>" if opset >= 18 else ""
    mean = "ReduceMean(x, axes)" if opset >= 18 else "ReduceMean <axes = [1]> (x)"
    return f"""
        g (float[4,8] x) => (float[4,8] y) {constants} {{
            mean = {mean}
            y = Sub(x, mean)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 8)}]
