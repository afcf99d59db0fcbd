"""Averages each channel, and keeps every second sample and channel."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(step: int = 2) -> str:
    return f"""
        g (float[4,4,3,2] x) => (float[2,2,1,1] y)
        <int64[4] starts = {{0, 0, 0, 0}}, int64[4] ends = {{4, 4, 1, 1}}, int64[4] steps = {{2, 2, {step}, {step}}}>
        {{
            means = GlobalAveragePool(x)
            y = Slice(means, starts, ends, "", steps)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 4, 3, 2)}]
