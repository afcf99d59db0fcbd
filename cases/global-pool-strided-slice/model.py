"""Averages each channel, and keeps every second sample and channel."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(step: int = 2, slice_first: bool = False) -> str:
    pool_then_slice = 'means = GlobalAveragePool(x)  y = Slice(means, starts, ends, "", steps)'
    slice_then_pool = 'kept = Slice(x, starts, ends, "", steps)  y = GlobalAveragePool(kept)'
    nodes, ends = (slice_then_pool, "4, 4, 3, 2") if slice_first else (pool_then_slice, "4, 4, 1, 1")
    return f"""
        g (float[4,4,3,2] x) => (float[2,2,1,1] y)
        <int64[4] starts = {{0, 0, 0, 0}}, int64[4] ends = {{{ends}}}, int64[4] steps = {{2, 2, {step}, {step}}}>
        {{ {nodes} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 4, 3, 2)}]
