"""The first squeeze-excite pool alone, with its window written out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build(size: int, by_axis: bool = False, reduce: bool = False) -> str:
    nodes = f"y = AveragePool <kernel_shape = [{size}, {size}]> (x)"
    if reduce:
        nodes = "y = ReduceMean <axes = [2, 3]> (x)"
    elif by_axis:
        nodes = f"""
        rows = AveragePool <kernel_shape = [1, {size}]> (x)
        y = AveragePool <kernel_shape = [{size}, 1]> (rows)
        """
    return f"pool (float[1,4,{size},{size}] x) => (float[1,4,1,1] y) {{ {nodes} }}"


def inputs(draw: Draw, size: int) -> list[dict[str, Any]]:
    return [{"x": draw.image(1, 4, size, size)}]
