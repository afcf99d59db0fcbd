"""Cuts seven values into parts of 2, 2, 2 and 1."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(listed: bool = False) -> str:
    constants = "<int64[4] sizes = {2, 2, 2, 1}>" if listed else ""
    split = "Split(x, sizes)" if listed else "Split <num_outputs = 4> (x)"
    return f"g (float[7] x) => (float[2] a, float[2] b, float[2] c, float[1] d) {constants} {{ a, b, c, d = {split} }}"


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(7)}]
