import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from support.rewriting import assert_equivalent, single_node
from trtmatrix.graph.rewrites import activations


@settings(max_examples=20)
@given(array_shapes(min_dims=0, max_dims=5, max_side=3), st.sampled_from([1.0, 0.5, -2.0]), st.booleans())
def test_swish(shape, alpha, is_dynamic):
    sample = {"x": np.random.default_rng(0).normal(0, 3, shape).astype(np.float32)}
    model = single_node("Swish", sample, dynamic=["x"] * is_dynamic, opset=24, alpha=alpha)
    rewritten = assert_equivalent(model, activations.expand_swish, sample)
    assert "Swish" not in {node.op_type for node in rewritten.graph.node}
