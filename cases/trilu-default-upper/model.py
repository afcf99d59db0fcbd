"""Keeps the upper triangle of a matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(attributes: str = "") -> str:
    return f"""
        g (float[7,3] x) => (float[7,3] y) {{
            y = Trilu {attributes} (x)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(7, 3)}]
