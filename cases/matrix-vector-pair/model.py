"""Two matrix products on a single row."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(rows: int = 1) -> str:
    return f"""
        g (float[{rows},64] x, float[64,64] first, float[64,32] second) => (float[{rows},32] y) {{
            hidden = MatMul(x, first)
            y = MatMul(hidden, second)
        }}
    """


def inputs(draw: Draw, rows: int = 1) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(rows, 64), "first": draw.floats(64, 64), "second": draw.floats(64, 32)}]
