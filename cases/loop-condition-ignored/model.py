"""Doubles its input three times, or not at all if the condition is false from the start."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[3] x, bool start) => (float[3] y) <int64 count = {3}> {
            y = Loop(count, start, x) <
                body = step (int64 number, bool going, float[3] before) => (bool go_on, float[3] after) {
                    after = Add(before, before)
                    go_on = Identity(going)
                }
            >
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(3), "start": np.array(start)} for start in (False, True)]
