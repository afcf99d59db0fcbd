"""Doubles its input up to six times, and stops when the sum is above a limit."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[3] x) => (float[3] y) <int64 most = {6}, bool start = {1}, float limit = {10}> {
            y = Loop(most, start, x) <
                body = step (int64 number, bool going, float[3] before) => (bool go_on, float[3] after) {
                    after = Add(before, before)
                    total = ReduceSum <keepdims = 0> (after)
                    go_on = Less(total, limit)
                }
            >
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.spaced(0.5, 1.5, 3)}]
