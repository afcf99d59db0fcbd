"""Adds 2 or 1 to an image, swaps its axes and resizes it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def _choice(source: str, result: str) -> str:
    return f"""
        {result} = If(flag) <
            then_branch = yes () => (float[?,1,?,?] plus_two) {{ plus_two = Add({source}, two) }},
            else_branch = no () => (float[?,1,?,?] plus_one) {{ plus_one = Add({source}, one) }}
        >
    """


def _swap(source: str, result: str) -> str:
    return f"{result} = Transpose <perm = [0, 1, 3, 2]> ({source})"


def build(transpose_first: bool = False) -> str:
    first, second = (_swap, _choice) if transpose_first else (_choice, _swap)
    return f"""
        g (float[batch,1,height,width] x) => (float[batch,1,rows,columns] y)
        <float zero = {{0}}, float one = {{1}}, float two = {{2}}, float[4] scales = {{1, 1, 2, 2}}>
        {{
            total = ReduceSum <keepdims = 0> (x)
            flag = Greater(total, zero)
            {first("x", "between")}
            {second("between", "ready")}
            y = Resize <mode = "cubic", coordinate_transformation_mode = "align_corners"> (ready, "", scales)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    # The offsets send one sample down each branch.
    return [{"x": draw.floats(4, 1, 19, 31) + 1}, {"x": draw.floats(2, 1, 12, 16) - 1}]
