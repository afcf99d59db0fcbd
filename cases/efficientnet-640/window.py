"""The first squeeze-excite pool alone, with its window written out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build(size: int, steps: int = 1) -> str:
    whole = f"AveragePool <kernel_shape = [{size}, {size}]> (x)"
    by_axis = f"AveragePool <kernel_shape = [{size}, 1]> (rows)"
    rows = f"rows = AveragePool <kernel_shape = [1, {size}]> (x)"
    nodes = f"y = {whole}" if steps == 1 else f"{rows} y = {by_axis}"
    return f"pool (float[1,4,{size},{size}] x) => (float[1,4,1,1] y) {{ {nodes} }}"


def inputs(draw: Draw, size: int) -> list[dict[str, Any]]:
    return [{"x": draw.image(1, 4, size, size)}]
