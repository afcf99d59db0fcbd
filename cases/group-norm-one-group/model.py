"""Normalizes the channels of each sample together."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def _numbers(draw: Draw, count: int) -> str:
    return "{" + ", ".join(map(str, draw.floats(count))) + "}"


def build(draw: Draw, groups: int = 1) -> str:
    return f"""
        g (float[2,8,7,3] x) => (float[2,8,7,3] y)
        <float[8] scale = {_numbers(draw, 8)}, float[8] bias = {_numbers(draw, 8)}>
        {{
            y = GroupNormalization <num_groups = {groups}> (x, scale, bias)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 8, 7, 3)}]
