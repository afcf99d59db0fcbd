"""Mixes the input into a decaying state, a fixed number of times."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    # Six steps leave the state well short of its limit, so one step more or less shows in the numbers.
    return """
        g (float[4,16] start, float[4,16] x) => (float[4,16] y)
        <int64 steps = {6}, bool go = {1}, float decay = {0.9}>
        {
            y = Loop(steps, go, start) <
                body = step (int64 number, bool going, float[4,16] state) => (bool goes_on, float[4,16] next) {
                    goes_on = Identity(going)
                    kept = Mul(state, decay)
                    next = Add(kept, x)
                }
            >
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"start": draw.floats(4, 16), "x": draw.floats(4, 16)}]
