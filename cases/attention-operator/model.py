"""Attention with three heads of width 8."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(shape: list[int]) -> str:
    tensor = f"float{shape}"
    heads = "<q_num_heads = 3, kv_num_heads = 3>" if len(shape) == 3 else ""
    return f"""
        g ({tensor} query, {tensor} key, {tensor} value) => ({tensor} y)
        {{ y = Attention {heads} (query, key, value) }}
    """


def inputs(draw: Draw, shape: list[int]) -> list[dict[str, np.ndarray]]:
    return [{name: draw.floats(*shape) for name in ("query", "key", "value")}]
