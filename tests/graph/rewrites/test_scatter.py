from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal
from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.rewrites import scatter

#: A reduction, an opset that has it, and a type. ONNX Runtime lacks `mean`, so onnx.reference computes that.
FORMS = st.sampled_from(
    [
        *((name, 16, dtype) for name in ("add", "mul") for dtype in (np.float32, np.int64, bool)),
        *((name, 18, dtype) for name in ("max", "min", "mul") for dtype in (np.float32, np.int32)),
        *(("mean", 29, dtype) for dtype in (np.float32, np.int32)),
    ]
)
OPTIONS = st.sampled_from([{}, {"constants": ["indices"]}, {"dynamic": ["x", "updates"]}])


def indices_into(sizes, *shape):
    """Return indices of both signs, many of which are equal."""
    return np.random.default_rng(shape).integers(np.negative(sizes), sizes, shape)


@settings(max_examples=30)
@given(st.data(), st.integers(1, 3), FORMS, OPTIONS)
def test_scatter_elements(data, rank, form, options):
    (reduction, opset, dtype), shape, axis = form, data.draw(integers(1, 4, rank)), data.draw(st.integers(-1, rank - 1))
    part = [data.draw(st.sampled_from([size, 1 + size // 2])) for size in shape]
    part[axis] = data.draw(st.integers(1, 7))
    sample = {"x": normal(*shape, dtype=dtype), "indices": indices_into(shape[axis], *part)}
    sample["updates"] = normal(*part, dtype=dtype, seed=1)
    model = single_node("ScatterElements", sample, opset=opset, axis=axis, reduction=reduction, **options)
    assert_equivalent(model, scatter.expand_scatter_elements, sample, in_python=reduction == "mean")


@settings(max_examples=25)
@given(st.data(), st.integers(1, 3), FORMS, OPTIONS)
def test_scatter_nd(data, rank, form, options):
    (reduction, opset, dtype), shape, depth = form, data.draw(integers(1, 3, rank)), data.draw(st.integers(1, rank))
    counts = data.draw(st.lists(st.integers(1, 3), max_size=2))
    sample = {"x": normal(*shape, dtype=dtype), "indices": indices_into(shape[:depth], *counts, depth)}
    sample["updates"] = normal(*counts, *shape[depth:], dtype=dtype, seed=1)
    model = single_node("ScatterND", sample, opset=opset, reduction=reduction, **options)
    assert_equivalent(model, scatter.expand_scatter_nd, sample, in_python=reduction == "mean" or dtype is bool)


@pytest.mark.parametrize("reduction", ["add", "max"])
@pytest.mark.parametrize(("rule", "width"), [(scatter.expand_scatter_elements, 3), (scatter.expand_scatter_nd, 1)])
def test_many_targets_are_not_compared_with_each_update(rule, width, reduction):
    sample = {"x": normal(50, 3), "indices": indices_into(4, 9, width), "updates": normal(9, 3)}
    model = single_node(rule.operators[0], sample, opset=18, reduction=reduction)
    with mock.patch.object(scatter, "_MAX_ELEMENTS", 9 * 9 * 3):
        assert "no reduction" in assert_refused(assert_equivalent(model, rule, sample), rule)
    with mock.patch.object(scatter, "_MAX_ELEMENTS", 9 * 9):
        assert "too many updates" in assert_refused(model, rule)


@pytest.mark.parametrize("reduction", ["add", "mul", "max"])
def test_infinity_reaches_only_its_own_target(reduction):
    sample = {"x": normal(3), "indices": [0, 1, 1], "updates": np.float32([np.inf, 1, 2])}
    model = single_node("ScatterElements", sample, opset=18, reduction=reduction)
    assert_equivalent(model, scatter.expand_scatter_elements, sample)


@settings(max_examples=10)
@given(st.data(), st.integers(3, 4), st.sampled_from(["linear", "circular"]), st.booleans(), st.booleans())
def test_tensor_scatter(data, rank, mode, has_indices, is_dynamic):
    axis, shape = data.draw(st.sampled_from([1, 2, -2])), [2, *data.draw(integers(4, 5, rank - 1))]
    cache, shape[axis] = normal(*shape), data.draw(st.integers(1, 2))
    sample = {"cache": cache, "update": normal(*shape)}
    sample |= {"at": [2, 0] if mode == "linear" else [3, 14]} if has_indices else {}
    model = single_node("TensorScatter", sample, dynamic=list(sample) * is_dynamic, opset=24, axis=axis, mode=mode)
    assert_equivalent(model, scatter.expand_tensor_scatter, sample)
