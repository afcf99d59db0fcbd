import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, rewrite, run, single_node
from support.tensors import axis_of, normal, shapes
from trtmatrix.graph.rewrites import normalization


@settings(max_examples=20)
@given(st.data(), shapes(), st.sampled_from([17, 18]), st.booleans(), st.booleans(), st.sampled_from([1, 3]))
def test_layer_normalization(data, shape, opset, has_bias, is_dynamic, outputs):
    axis = data.draw(axis_of(shape))
    sample = {"x": normal(*shape), "scale": normal(*shape[axis:], seed=1)}
    sample["bias"] = normal(*shape[axis:], seed=2) if has_bias else None
    options = {"dynamic": ["x"] * is_dynamic, "outputs": outputs, "opset": opset}
    model = single_node("LayerNormalization", sample, **options, axis=axis, epsilon=0.01)
    assert_equivalent(model, normalization.expand_layer_normalization, sample)


@pytest.mark.parametrize(("dtype", "mean", "spread"), [(np.float32, 1000, 1), (np.float16, 0, 1000)])
def test_layer_normalization_of_large_numbers(dtype, mean, spread):
    sample = {"x": normal(2, 64, mean=mean, spread=spread, dtype=dtype), "scale": np.ones(64, dtype)}
    context, _ = rewrite(single_node("LayerNormalization", sample), normalization.expand_layer_normalization)
    x = sample["x"].astype(np.float64)
    expected = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    np.testing.assert_allclose(run(ir.to_proto(context.model), sample, in_python=True)[0], expected, atol=2e-3)


@settings(max_examples=10)
@given(st.data(), shapes(), st.booleans())
def test_rms_normalization(data, shape, is_dynamic):
    axis = data.draw(axis_of(shape))
    sample = {"x": normal(*shape), "scale": normal(*shape[axis:], seed=1)}
    model = single_node("RMSNormalization", sample, dynamic=["x"] * is_dynamic, opset=23, axis=axis, epsilon=0.01)
    assert_equivalent(model, normalization.expand_rms_normalization, sample)


@settings(max_examples=12)
@given(shapes(1, 3), st.integers(1, 3), st.sampled_from([18, 21]), st.booleans())
def test_group_normalization(sizes, groups, opset, is_dynamic):
    count = groups if opset == 18 else 2 * groups
    sample = {"x": normal(2, 2 * groups, *sizes), "scale": normal(count), "bias": normal(count, seed=1)}
    options = {"dynamic": ["x"] * is_dynamic, "opset": opset}
    model = single_node("GroupNormalization", sample, **options, num_groups=groups, epsilon=0.1)
    assert_equivalent(model, normalization.expand_group_normalization, sample)


@settings(max_examples=8)
@given(shapes(3, 5), st.sampled_from([9, 22]))
def test_instance_normalization(shape, opset):
    sample = {"x": normal(*shape), "scale": normal(shape[1]), "bias": normal(shape[1], seed=1)}
    model = single_node("InstanceNormalization", sample, dynamic=["x"], opset=opset, epsilon=0.1)
    assert_equivalent(model, normalization.expand_instance_normalization, sample)


@settings(max_examples=12)
@given(shapes(2), st.integers(0, 1), st.sampled_from([15, 18]))
def test_batch_normalization(shape, training, opset):
    sample = {"x": normal(*shape)} | {name: normal(shape[1], mean=5, seed=seed) for seed, name in enumerate("sbmv")}
    options = {"dynamic": ["x"], "outputs": 1 + 2 * training, "opset": opset}
    model = single_node("BatchNormalization", sample, **options, training_mode=training, momentum=0.7, epsilon=0.1)
    assert_equivalent(model, normalization.expand_batch_normalization, sample)


@settings(max_examples=8)
@given(st.sampled_from([[0, 2, 3], [1], [-1, 0]]), st.sampled_from([None, 0.5]))
def test_mean_variance_normalization(axes, epsilon):
    sample = {"x": normal(3, 5, 2, 4)}
    model = single_node("MeanVarianceNormalization", sample, opset=29, axes=axes, epsilon=epsilon)
    assert_equivalent(model, normalization.expand_mean_variance_normalization, sample, in_python=True)


@settings(max_examples=10)
@given(st.data(), shapes(), st.integers(1, 2))
def test_lp_normalization(data, shape, order):
    sample = {"x": normal(*shape).round()}
    model = single_node("LpNormalization", sample, axis=data.draw(axis_of(shape)), p=order)
    assert_equivalent(model, normalization.expand_lp_normalization, sample)


@settings(max_examples=20)
@given(shapes(3, 5, max_side=5), st.integers(1, 6), st.sampled_from([7, 13]), st.booleans())
def test_lrn_follows_the_formula_of_the_specification(shape, size, opset, is_dynamic):
    """Neither runtime has an even size together with any rank."""
    x, options = normal(*shape), {"size": size, "alpha": 0.7, "beta": 0.6, "bias": 1.5}
    model = single_node("LRN", {"x": x}, opset=opset, dynamic=["x"] * is_dynamic, **options)
    context, reason = rewrite(model, normalization.expand_lrn)
    windows = [x[:, max(at - (size - 1) // 2, 0) : at + size // 2 + 1] for at in range(shape[1])]
    sums = np.stack([np.square(each).sum(axis=1) for each in windows], axis=1)
    assert not reason
    np.testing.assert_allclose(run(ir.to_proto(context.model), {"x": x})[0], x / (1.5 + 0.7 / size * sums) ** 0.6, 1e-4)
