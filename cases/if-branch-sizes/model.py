"""Picks one of two lists, which need not be equally long."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[m] first, float[n] second) => (float[k] y)
        <float zero = {0}>
        {
            total = ReduceSum <keepdims = 0> (first)
            flag = Greater(total, zero)
            y = If(flag) <
                then_branch = yes () => (float[?] a) { a = Neg(first) },
                else_branch = no () => (float[?] b) { b = Neg(second) }
            >
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    # The lengths agree at the profile's least, usual and greatest. Only the last sample tells them apart.
    return [
        {"first": draw.floats(m) + offset, "second": draw.floats(n)}
        for m, n, offset in ((4, 4, 3), (2, 2, -3), (8, 8, 3), (3, 6, -3))
    ]
