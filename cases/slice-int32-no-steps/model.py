"""Takes the first two rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(dtype: str = "int32") -> str:
    return f"""
        g (float[4,3] x) => (float[2,3] y)
        <{dtype}[1] starts = {{0}}, {dtype}[1] ends = {{2}}, {dtype}[1] axes = {{0}}> {{
            y = Slice(x, starts, ends, axes)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 3)}]
