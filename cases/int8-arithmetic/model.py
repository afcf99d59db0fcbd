"""Adds integers too small to overflow."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(dtype: str = "int8") -> str:
    return f"""
        g ({dtype}[4,8] a, {dtype}[4,8] b) => ({dtype}[4,8] y) {{ y = Add(a, b) }}
    """


def inputs(draw: Draw, dtype: str = "int8") -> list[dict[str, np.ndarray]]:
    return [{name: (draw.integers(100, 4, 8) - 50).astype(dtype) for name in ("a", "b")}]
