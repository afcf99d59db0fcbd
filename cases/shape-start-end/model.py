"""The height and width of an image."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(sliced: bool = False) -> str:
    constants = "<int64[1] starts = {2}, int64[1] ends = {4}>" if sliced else ""
    nodes = "whole = Shape(x) y = Slice(whole, starts, ends)" if sliced else "y = Shape <start = 2> (x)"
    return f"g (float[1,3,height,width] x) => (int64[2] y) {constants} {{ {nodes} }}"


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 3, 4, 5)}, {"x": draw.floats(1, 3, 8, 6)}]
