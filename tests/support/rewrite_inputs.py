"""Inputs for the tests of rewrite rules that move elements around."""

import numpy as np
from hypothesis import strategies as st


def normal(*shape, dtype=np.float32, seed=0):
    """Return numbers of both signs. Integers are small, so many of them are equal."""
    values = np.random.default_rng([seed, *shape]).normal(0, 3, shape)
    return np.asarray(values > 0 if dtype is bool else values).astype(dtype)


def integers(low, high, count):
    """Return a strategy for a list with one number for each axis."""
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


def operators(model):
    return {node.op_type for node in model.graph.node}
