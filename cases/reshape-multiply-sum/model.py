"""One score for each edge and head."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


RESHAPE_FIRST = """
    query_heads = Reshape(query, heads)
    key_heads = Reshape(key, heads)
    product = Mul(query_heads, key_heads)
"""
MULTIPLY_FIRST = """
    flat = Mul(query, key)
    product = Reshape(flat, heads)
"""


def _constant(name: str, values: np.ndarray) -> str:
    return f"float{list(values.shape)} {name} = {{{', '.join(map(str, values.flat))}}}"


def build(draw: Draw, multiply_first: bool = False) -> str:
    shapes = {"to_query": (64, 64), "to_key": (64, 64), "bias": (64,)}
    weights = ", ".join(_constant(name, draw.floats(*shape) / 8) for name, shape in shapes.items())
    return f"""
        g (float[12,64] nodes, float[40,64] edges, int32[40] owners) => (float[40,8] y)
        <int64[3] heads = {{-1, 8, 8}}, int64[1] last = {{-1}}, {weights}>
        {{
            picked = Gather(nodes, owners)
            query = Gemm(picked, to_query, bias)
            key = Gemm(edges, to_key, bias)
            {MULTIPLY_FIRST if multiply_first else RESHAPE_FIRST}
            y = ReduceSum <keepdims = 0> (product, last)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [
        {"nodes": draw.floats(12, 64), "edges": draw.floats(40, 64), "owners": draw.integers(12, 40).astype(np.int32)}
    ]
