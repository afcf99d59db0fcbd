from unittest import mock

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal
from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.rewrites import selection

SHAPES = st.integers(1, 3).flatmap(lambda rank: integers(1, 4, rank))


@settings(max_examples=20)
@given(
    SHAPES,
    st.sampled_from([np.float32, np.int64, bool]),
    st.none() | st.integers(-5, 5),
    st.sampled_from([None, 0, 1]),
    st.sampled_from([{"constants": ["k"]}, {"dynamic": ["x"]}]),
)
def test_trilu(shape, dtype, k, upper, options):
    sample = {"x": normal(*shape, 3, dtype=dtype)} | ({} if k is None else {"k": k})
    model = single_node("Trilu", sample, upper=upper, **options)
    assert_equivalent(model, selection.expand_trilu, sample)
    (assert_equivalent if upper is None else assert_refused)(model, selection.state_trilu_upper, sample)


@settings(max_examples=10)
@given(SHAPES, st.integers(-1, 0), st.integers(4, 11), st.integers(0, 1), st.booleans())
def test_top_k_in_rounds_keeps_the_order_of_equal_elements(shape, axis, k, largest, is_dynamic):
    shape[axis] = 11
    x = normal(*shape).round()
    sample = {"x": np.where(abs(x) > 2, np.copysign(np.inf, x), x), "k": [k]}
    model = single_node(
        "TopK", sample, constants=["k"], dynamic=["x"] * is_dynamic, outputs=2, axis=axis, largest=largest
    )
    with mock.patch.object(selection, "_MAX_K", 3):
        assert_equivalent(model, selection.split_top_k, sample)


def test_top_k_above_the_limit():
    sample = {"x": normal(2, 4000), "k": [3841]}
    rewritten = assert_equivalent(
        single_node("TopK", sample, constants=["k"], outputs=2), selection.split_top_k, sample
    )
    assert "not above 3,840" in assert_refused(rewritten, selection.split_top_k)


@settings(max_examples=6)
@given(SHAPES, st.integers(-1, 0), st.integers(0, 1))
def test_computed_k(shape, axis, largest):
    samples = [{"x": normal(*shape), "k": [k]} for k in (1, shape[axis])]
    model = single_node("TopK", samples[0], outputs=2, axis=axis, largest=largest)
    assert_equivalent(model, selection.slice_top_k, *samples)


@settings(max_examples=10)
@given(SHAPES, st.integers(-2, 1), st.sampled_from([np.int64, np.float32]), st.sampled_from([[], ["depth", "values"]]))
def test_one_hot(shape, axis, dtype, constants):
    sample = {"indices": normal(*shape).round().astype(dtype), "depth": dtype(3), "values": np.array([-1, 5], dtype)}
    assert_equivalent(single_node("OneHot", sample, constants=constants, axis=axis), selection.expand_one_hot, sample)


@pytest.mark.parametrize(("shape", "indices"), [((4,), [3, 0]), ((2, 4), [[1], [1], [2]]), ((2, 3, 4), 2)])
def test_array_feature_extractor(shape, indices):
    sample = {"x": normal(*shape), "indices": indices}
    model = single_node("ArrayFeatureExtractor", sample, domain="ai.onnx.ml")
    assert_equivalent(model, selection.expand_array_feature_extractor, sample)


def test_model_that_imports_no_standard_opset():
    sample = {"x": normal(2, 4), "indices": [3, 0]}
    model = single_node("ArrayFeatureExtractor", sample, domain="ai.onnx.ml")
    model.opset_import.remove(onnx.helper.make_opsetid("", 17))
    assert_equivalent(model, selection.expand_array_feature_extractor, sample)
