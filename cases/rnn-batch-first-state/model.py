"""Runs an RNN over a batch-first input, from a given state."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def _numbers(draw: Draw, count: int) -> str:
    return "{" + ", ".join(map(str, draw.floats(count))) + "}"


def build(draw: Draw) -> str:
    return f"""
        g (float[3,7,2] x, float[3,1,3] start) => (float[3,7,1,3] y)
        <float[1,3,2] w = {_numbers(draw, 6)}, float[1,3,3] r = {_numbers(draw, 9)}>
        {{
            y = RNN <hidden_size = 3, layout = 1> (x, w, r, "", "", start)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(3, 7, 2), "start": draw.floats(3, 1, 3)}]
