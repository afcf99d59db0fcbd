"""Averages a 320x320 map."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(reduce_mean: bool = False) -> str:
    operator = "ReduceMean <axes = [2, 3]>" if reduce_mean else "GlobalAveragePool"
    return f"""
        g (float[1,3,320,320] x) => (float[1,3,1,1] y) {{ y = {operator}(x) }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.image(1, 3, 320, 320)}]
