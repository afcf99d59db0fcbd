"""The best of 4096 scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(k: int = 3841) -> str:
    return f"""
        g (float[1,4096] scores) => (float[1,{k}] best, int64[1,{k}] places) <int64[1] k = {{{k}}}>
        {{ best, places = TopK(scores, k) }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"scores": draw.spaced(0, 1, 1, 4096)}]
