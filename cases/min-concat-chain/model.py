"""Squared distances to the nearest marked pixel, first along the columns and then along the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


SIZE = 32


def _round(number: int, axis: int, cost: int) -> str:
    """Return the nodes that make map `number + 1` from map `number`."""
    return f"""
        cost{number} = Constant <value = float {{{cost}}}> ()
        head{number} = Slice(map{number}, zero, last, axis{axis})
        tail{number} = Slice(map{number}, one, size, axis{axis})
        far_head{number} = Add(head{number}, cost{number})
        far_tail{number} = Add(tail{number}, cost{number})
        ahead{number} = Concat <axis = {axis}> (border{axis}, far_head{number})
        behind{number} = Concat <axis = {axis}> (far_tail{number}, border{axis})
        map{number + 1} = Min(map{number}, ahead{number}, behind{number})
    """


def build(rounds: int) -> str:
    steps = [(axis, 2 * step + 1) for axis in (0, 1) for step in range(rounds // 2)]
    nodes = "".join(_round(number, axis, cost) for number, (axis, cost) in enumerate(steps))
    border = ", ".join(["441"] * SIZE)
    return f"""
        g (float[{SIZE},{SIZE}] x) => (float[{SIZE},{SIZE}] map{rounds})
        <
            int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] last = {{{SIZE - 1}}}, int64[1] size = {{{SIZE}}},
            int64[1] axis0 = {{0}}, int64[1] axis1 = {{1}},
            float half = {{0.5}}, float near = {{0}}, float far = {{441}},
            float[1,{SIZE}] border0 = {{{border}}}, float[{SIZE},1] border1 = {{{border}}}
        >
        {{
            marked = Greater(x, half)
            map0 = Where(marked, near, far)
            {nodes}
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": (draw.uniform(0, 1, SIZE, SIZE) > 0.98).astype(np.float32)}]
