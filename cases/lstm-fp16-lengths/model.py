"""Runs an LSTM over sequences of different lengths."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def _halves(draw: Draw, count: int) -> str:
    """The text syntax takes a float16 value as its bits."""
    return "{" + ", ".join(map(str, draw.floats(count).astype("float16").view("uint16"))) + "}"


def build(draw: Draw) -> str:
    return f"""
        g (float16[5,2,3] x, int32[2] lengths) => (float16[5,1,2,2] y)
        <
            float16[1,8,3] w = {_halves(draw, 24)},
            float16[1,8,2] r = {_halves(draw, 16)},
            float16[1,2,2] start = {_halves(draw, 4)}
        > {{
            y = LSTM <hidden_size = 2> (x, w, r, "", lengths, start, start)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(5, 2, 3).astype("float16"), "lengths": np.int32([5, 3])}]
