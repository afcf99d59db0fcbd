"""Seeded tensors and strategies for the property tests of rewrite rules."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes


def shapes(min_rank=1, max_rank=4, max_side=4):
    return array_shapes(min_dims=min_rank, max_dims=max_rank, max_side=max_side)


def axis_of(shape):
    return st.integers(-len(shape), len(shape) - 1)


def normal(*shape, mean=0.0, spread=1.0, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).normal(mean, spread, shape), dtype)


def integers(low, high, *shape, dtype=np.int64, seed=0):
    """Both bounds are included."""
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype, endpoint=True))


def operators_of(model):
    return {node.op_type for node in model.graph.node} - {"Constant"}
