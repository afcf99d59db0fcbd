"""Turns a channels-last byte image into channels-first floats."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build(transpose_first: bool = False) -> str:
    cast, transpose = "Cast <to = 1>", "Transpose <perm = [0, 3, 1, 2]>"
    first, second = (transpose, cast) if transpose_first else (cast, transpose)
    return f"""
        g (uint8[1,8,8,3] x) => (float[1,3,8,8] y) {{
            between = {first}(x)
            y = {second}(between)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.integers(256, 1, 8, 8, 3).astype(np.uint8)}]
