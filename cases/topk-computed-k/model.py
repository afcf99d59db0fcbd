"""The eight best of 64 scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


CONSTANT = "k = Constant <value = int64[1] {8}> ()"
COMPUTED = """
    sizes = Shape(scores)
    axis = Constant <value = int64 {0}> ()
    count = Gather(sizes, axis)
    share = Constant <value = int64 {8}> ()
    kept = Div(count, share)
    one = Constant <value = int64[1] {1}> ()
    k = Reshape(kept, one)
"""


def build(folded: bool = False) -> str:
    return f"""
        g (float[64] scores) => (float[8] best, int64[8] places) {{
            {CONSTANT if folded else COMPUTED}
            best, places = TopK <axis = 0> (scores, k)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"scores": draw.spaced(0, 1, 64)}]
