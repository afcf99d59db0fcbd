import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, rewrite, run, single_node
from support.tensors import axis_of, normal, operators_of, shapes
from trtmatrix.graph.rewrites import activations


@settings(max_examples=10)
@given(shapes(0, 5, 3), st.sampled_from([1.0, 0.5, -2.0]), st.booleans())
def test_swish(shape, alpha, is_dynamic):
    sample = {"x": normal(*shape, spread=3)}
    model = single_node("Swish", sample, dynamic=["x"] * is_dynamic, opset=24, alpha=alpha)
    assert "Swish" not in operators_of(assert_equivalent(model, activations.expand_swish, sample))


@settings(max_examples=10)
@given(shapes(0), st.sampled_from(["none", "tanh"]))
def test_gelu(shape, approximate):
    sample = {"x": normal(*shape, spread=3)}
    assert_equivalent(single_node("Gelu", sample, opset=20, approximate=approximate), activations.expand_gelu, sample)


BOUNDS = st.sampled_from([None, -np.inf, -1.0, 2.0, np.inf])


@settings(max_examples=25)
@given(shapes(0), BOUNDS, BOUNDS, st.sampled_from(["attribute", "constant", "input"]))
def test_clip(shape, low, high, form):
    sample, bounds = {"x": normal(*shape, spread=3)}, {"min": low, "max": high}
    if form == "attribute":
        low, high = (None if each is None or np.isinf(each) else each for each in (low, high))
        model = single_node("Clip", sample, opset=10, min=low, max=high)
    else:
        sample |= {name: None if each is None else np.float32(each) for name, each in bounds.items()}
        model = single_node("Clip", sample, constants=bounds if form == "constant" else ())
    assert_equivalent(model, activations.clip_as_max_and_min, sample, in_python=form != "attribute")


@settings(max_examples=25)
@given(st.data(), shapes(), st.sampled_from([11, 13, 18]), st.booleans(), st.sampled_from(["LogSoftmax", "Hardmax"]))
def test_operators_along_an_axis(data, shape, opset, is_dynamic, operator):
    samples = [{"x": normal(*shape, spread=spread).round()} for spread in (1, 300)]
    model = single_node(operator, samples[0], dynamic=["x"] * is_dynamic, opset=opset, axis=data.draw(axis_of(shape)))
    rule = activations.expand_hardmax if operator == "Hardmax" else activations.expand_log_softmax
    assert_equivalent(model, rule, *samples)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("operator", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1), ("Softplus", lambda x: np.logaddexp(x, 0))]
)
def test_functions_keep_their_digits(operator, function, dtype):
    sizes = np.geomspace(1e-20, 1e4, 200)
    sample = {"x": np.array([*sizes, *-sizes, 0, -1, np.inf, -np.inf, np.nan], dtype)}
    context, _ = rewrite(single_node(operator, sample, opset=29), getattr(activations, f"expand_{operator.lower()}"))
    with np.errstate(all="ignore"):
        (actual,), limits = run(ir.to_proto(context.model), sample, in_python=True), np.finfo(dtype)
        expected = function(sample["x"].astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(actual, expected, 8 * limits.eps, limits.tiny, strict=True)


@settings(max_examples=10)
@given(shapes(0), st.sampled_from([(0.5, False), (0.0, True)]), st.integers(1, 2))
def test_dropout(shape, mode, outputs):
    sample = {"x": normal(*shape), "ratio": np.float32(mode[0]), "training": np.bool_(mode[1])}
    model = single_node("Dropout", sample, constants=["ratio", "training"], dynamic=["x"], outputs=outputs)
    assert_equivalent(model, activations.remove_dropout, sample)


@pytest.mark.parametrize("constants", [["ratio", "training"], ["ratio"], ["training"]])
def test_a_dropout_that_may_drop_stays(constants):
    sample = {"x": normal(3), "ratio": np.float32(0.5), "training": np.True_}
    assert_refused(single_node("Dropout", sample, constants=constants), activations.remove_dropout)
