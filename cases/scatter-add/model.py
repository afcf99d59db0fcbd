"""Adds updates to a table, several of them to the same place."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


SCATTER = 'y = ScatterElements <axis = 1, reduction = "add"> (table, index, updates)'
ONE_HOT = """
    places = Constant <value = int32[8] {0, 1, 2, 3, 4, 5, 6, 7}> ()
    last = Constant <value = int64[1] {2}> ()
    wanted = Unsqueeze(index, last)
    hits = Equal(wanted, places)
    weights = Cast <to = 1> (hits)
    sums = Einsum <equation = "ri,rip->rp"> (updates, weights)
    y = Add(table, sums)
"""


def build(one_hot: bool = False) -> str:
    return f"""
        g (float[4,8] table, int32[4,6] index, float[4,6] updates) => (float[4,8] y)
        {{ {ONE_HOT if one_hot else SCATTER} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [
        {"table": draw.floats(4, 8), "index": draw.integers(4, 4, 6).astype(np.int32), "updates": draw.floats(4, 6)}
    ]
