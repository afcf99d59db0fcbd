"""Clips small integers."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(dtype: str = "int8") -> str:
    return f"""
        g ({dtype}[24] x) => ({dtype}[24] y) <{dtype} low = {{-1}}, {dtype} high = {{3}}> {{
            y = Clip(x, low, high)
        }}
    """


def inputs(draw: Draw, dtype: str = "int8") -> list[dict[str, np.ndarray]]:
    return [{"x": draw.rng.permutation(24).astype(dtype) - 12}]
