"""Normalises four channels in two groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw

PER_CHANNEL = "float[4] scale = {0.5, 1, 1.5, 2}, float[4] bias = {0.1, -0.2, 0.3, -0.4}"
PER_GROUP = "float[2] scale = {0.5, 2}, float[2] bias = {0.1, -0.4}"


def build(per_group: bool = False) -> str:
    return f"""
        g (float[2,4,6,6] x) => (float[2,4,6,6] y)
        <{PER_GROUP if per_group else PER_CHANNEL}>
        {{ y = GroupNormalization <num_groups = 2> (x, scale, bias) }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 4, 6, 6)}]
