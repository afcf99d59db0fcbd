"""Takes every second value, with a step that is an input."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build(dtype: str = "int32") -> str:
    return f"""
        g (float[12] x, {dtype}[1] steps) => (float[count] y) <{dtype}[1] starts = {{1}}, {dtype}[1] ends = {{11}}> {{
            y = Slice(x, starts, ends, "", steps)
        }}
    """


def inputs(draw: Draw, dtype: str = "int32") -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(12), "steps": np.array([2], dtype)}]
