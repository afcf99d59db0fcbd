"""Upsamples a volume, with a bias that is an input."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def _numbers(draw: Draw, count: int) -> str:
    return "{" + ", ".join(map(str, draw.floats(count))) + "}"


def build(draw: Draw) -> str:
    return f"""
        g (float[1,7,3,6,3] x, float[3] b) => (float[1,3,9,18,9] y) <float[7,3,1,1,1] w = {_numbers(draw, 21)}> {{
            y = ConvTranspose <strides = [3, 3, 3], output_padding = [2, 2, 2]> (x, w, b)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 7, 3, 6, 3), "b": draw.floats(3)}]
