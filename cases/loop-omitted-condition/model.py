"""Doubles its input three times."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(has_condition: bool = False) -> str:
    condition, constant = ("always", ", bool always = {1}") if has_condition else ('""', "")
    return f"""
        g (float[3] x) => (float[3] y) <int64 count = {{3}}{constant}> {{
            y = Loop(count, {condition}, x) <
                body = step (int64 number, bool going, float[3] before) => (bool go_on, float[3] after) {{
                    go_on = Identity(going)
                    after = Add(before, before)
                }}
            >
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(3)}]
