"""Upsamples a volume along two of its axes."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def _numbers(draw: Draw, count: int) -> str:
    return "{" + ", ".join(map(str, draw.floats(count))) + "}"


def build(draw: Draw) -> str:
    return f"""
        g (float[4,2,5,3,3] x) => (float[4,4,9,3,5] y)
        <float[2,4,1,1,1] w = {_numbers(draw, 8)}, float[4] b = {_numbers(draw, 4)}>
        {{
            y = ConvTranspose <strides = [2, 1, 2]> (x, w, b)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 2, 5, 3, 3)}]
