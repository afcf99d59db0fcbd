"""Averages a whole map with one window."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(size: int = 317, two_pools: bool = False, reduce: bool = False) -> str:
    nodes = f"y = AveragePool <kernel_shape = [{size}, {size}]> (x)"
    if reduce:
        nodes = "y = ReduceMean <axes = [2, 3]> (x)"
    elif two_pools:
        nodes = (
            f"rows = AveragePool <kernel_shape = [1, {size}]> (x) y = AveragePool <kernel_shape = [{size}, 1]> (rows)"
        )
    return f"""
        g (float[1,3,{size},{size}] x) => (float[1,3,1,1] y) {{ {nodes} }}
    """


def inputs(draw: Draw, size: int = 317) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.image(1, 3, size, size)}]
