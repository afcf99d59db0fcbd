"""Takes the norm of each channel."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(p: int = 1) -> str:
    return f"""
        g (float[2,4,16] x) => (float[2,4,1] y) {{
            y = GlobalLpPool <p = {p}> (x)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 4, 16)}]
