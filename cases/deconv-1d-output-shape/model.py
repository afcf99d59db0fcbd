"""Applies a transposed convolution that keeps the length of a signal."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def _numbers(draw: Draw, count: int) -> str:
    return "{" + ", ".join(map(str, draw.floats(count))) + "}"


def build(draw: Draw, size: str = "output_shape = [6]") -> str:
    return f"""
        g (float[3,2,6] x) => (float[3,4,6] y) <float[2,4,3] w = {_numbers(draw, 24)}> {{
            y = ConvTranspose <{size}> (x, w)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(3, 2, 6)}]
