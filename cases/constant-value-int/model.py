"""The third row of a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(as_tensor: bool = False) -> str:
    number = "value = int64 {2}" if as_tensor else "value_int = 2"
    return f"g (float[4,16] x) => (float[16] y) {{ row = Constant <{number}> () y = Gather(x, row) }}"


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 16)}]
