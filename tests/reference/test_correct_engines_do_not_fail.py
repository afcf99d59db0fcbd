"""A correct engine never fails, however much the model amplifies its rounding."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reference.simulated_model import Engine, Model, normal

few = settings(max_examples=25)
precisions = st.sampled_from(["fp32", "tf32", "fp16"])
generators = st.integers(0, 2**31).map(np.random.default_rng)


@few
@given(generators, precisions, st.integers(1, 30), st.sampled_from([8, 64, 200]), st.sampled_from(["Tanh", "Relu"]))
def test_a_network_that_amplifies_rounding(rng, precision, depth, width, activation):
    gain = 3 if activation == "Tanh" else 1.5
    weights = {f"w{n}": normal(rng, width, width, scale=gain / width**0.5) for n in range(depth)}
    body = "  ".join(f"s{n} = MatMul(x{n}, w{n})  x{n + 1} = {activation}(s{n})" for n in range(depth))
    x = normal(rng, 16, width)
    model, engine = Model(f"{body}  y = Identity(x{depth})", precision, {"x0": x}, **weights), Engine(precision)
    for w in weights.values():
        x = engine.matmul(x, w)
        x = engine.keep(np.tanh(x) if activation == "Tanh" else np.maximum(x, 0))
    verdict = model.judge(x)
    assert verdict.outcome == "pass" or (verdict.reason == "too-sensitive" and depth > 8 and precision != "fp32")


def test_a_network_that_is_too_sensitive_passes_nothing():
    rng = np.random.default_rng(0)
    body = "s = MatMul(x, w)  t = Mul(s, gain)  y = Sin(t)"
    model = Model(body, "tf32", {"x": normal(rng, 8, 64)}, w=normal(rng, 64, 64), gain=np.float32(1000))
    for y in (model.y, np.zeros((8, 64))):
        verdict = model.judge(y)
        assert (verdict.outcome, verdict.reason) == ("ran", "too-sensitive")
        assert verdict.message == "the model is too sensitive to check in TF32: output 'y' would also pass with zeros"


@few
@given(generators, st.sampled_from([-65504.0, -np.inf]), st.sampled_from([-1e9, -1e12, -3e38]), st.booleans())
def test_a_mask_that_fp16_saturates(rng, saturated, mask, is_computed):
    keep = (np.arange(24) < rng.integers(2, 23, (4, 1))).astype(np.float32)
    x, w = normal(rng, 4, 32), normal(rng, 32, 24, scale=0.3)
    bias = "hidden = Sub(one, keep)  bias = Mul(hidden, mask)" if is_computed else "bias = Identity(given)"
    inputs = {"x": x, "keep": keep, "given": (1 - keep) * np.float32(mask)}
    model = Model(
        f"{bias}  s = MatMul(x, w)  y = Add(s, bias)", "fp16", inputs, w=w, one=np.float32(1), mask=np.float32(mask)
    )
    logits = Engine("fp16").matmul(x, w)
    verdict = model.judge(np.where(keep, logits, saturated))
    assert (verdict.outcome, verdict.notes) == ("pass", ())
    assert model.judge(logits).outcome == "fail"  # The mask must still be there.


@few
@given(generators, precisions, st.integers(2, 2000))
def test_a_sum_that_cancels(rng, precision, half):
    x = normal(rng, 3, half, scale=10)
    x = rng.permuted(np.concatenate([x, -x], axis=1), axis=1)
    engine = Engine(precision)
    by_product = Model("y = MatMul(x, ones)", precision, {"x": x}, ones=np.ones((2 * half, 1), np.float32))
    assert by_product.judge(engine.matmul(x, np.ones((2 * half, 1)))).outcome.is_success
    by_sum = Model("y = ReduceSum <keepdims = 0> (x, axes)", precision, {"x": x}, axes=np.int64([1]))
    assert by_sum.judge(engine.keep(np.cumsum(engine.keep(x), axis=1, dtype=np.float32)[:, -1])).outcome.is_success
    assert by_sum.judge(np.full(3, 100.0)).outcome == "fail"


@few
@given(generators, precisions, st.sampled_from([1, 2, 10, 1000]))
def test_a_logit_near_zero(rng, precision, classes):
    x, w = normal(rng, 1, 256), normal(rng, 256, classes)
    bias = np.zeros(classes, np.float32)
    bias[0] = 1e-5 - (x.astype(np.float64) @ w)[0, 0]
    model, engine = Model("s = MatMul(x, w)  y = Add(s, b)", precision, {"x": x}, w=w, b=bias), Engine(precision)
    verdict = model.judge(engine.keep(engine.matmul(x, w) + engine.keep(bias)))
    assert verdict.outcome == ("ran" if classes == 1 else "pass")


@few
@given(generators, st.sampled_from(["tf32", "fp16"]), st.sampled_from([1, 30, 5000]))
def test_decisions_that_flip_on_near_ties(rng, precision, rows):
    x, w = normal(rng, rows, 64), normal(rng, 64, 20, scale=0.1)
    w[:, 1] = w[:, 0] + normal(rng, 64, scale=2e-5)  # Two classes that are all but the same.
    body = """s = MatMul(x, w)  best = ArgMax <axis = 1> (s)  above = Greater(s, limit)  floor = Floor(s)
              top, ranks = TopK(s, k)  kept = Where(above, s, zero)"""
    outputs = "int64 best, bool above, float floor, float top, int64 ranks, float kept"
    limit = (x @ w)[0, 5]
    model = Model(body, precision, {"x": x}, outputs, w=w, limit=limit, k=np.int64([3]), zero=np.float32(0))
    s = Engine(precision).matmul(x, w)
    ranks = np.argsort(-s, axis=1)[:, :3]
    above = s > Engine(precision).keep(limit)
    found = {"best": ranks[:, :1], "above": above, "floor": np.floor(s), "ranks": ranks, "kept": s * above}
    verdict = model.judge(**found, top=np.take_along_axis(s, ranks, 1))
    assert verdict.outcome == "pass" or (verdict.outcome == "ran" and rows == 1)
    assert model.judge(**found | {"above": ~above}, top=np.take_along_axis(s, ranks, 1)).outcome == "fail"


def test_a_shape_that_a_near_tie_decides_cannot_be_checked():
    x = np.float32([[0.1, 0.7, 0.30001, 0.9]])
    body = "s = MatMul(x, w)  above = Greater(s, limit)  y = NonZero(above)"
    model = Model(body, "tf32", {"x": x}, "int64 y", w=np.eye(4, dtype=np.float32), limit=np.float32(0.3))
    assert model.judge(model.y).outcome == "pass"
    assert "has a shape that depends on a near tie" in model.judge(np.int64([[0, 0], [1, 3]])).message


def test_exact_ties_of_inputs_are_checked_and_those_after_arithmetic_are_not():
    rounding = Model("y = Round(x)", "fp32", {"x": np.float32([0.1, 0.5, 1.5, 2.5])})
    assert rounding.judge(np.float32([0, 1, 2, 3])).outcome == "fail"
    x = np.float32([-1.3, 0.7, -0.2, 0.3])
    body = "s = Mul(x, x)  t = Mul(s, x)  r = Relu(t)  v, y = TopK(r, k)"
    assert Model(body, "fp32", {"x": x}, "int64 y", k=np.int64([4])).judge(np.int64([1, 3, 2, 0])).outcome == "pass"


@pytest.mark.parametrize(
    "repeat",
    [
        """y = Loop(count, "", x) <body = g (int64 i, bool c, float[] h) => (bool d, float[] n) {
               d = Identity(c)  s = MatMul(h, w)  n = Tanh(s) }>""",
        """y = Scan <num_scan_inputs = 1, body = g (float[] h, float[] e) => (float[] n) {
               s = MatMul(h, w)  n = Tanh(s) }> (x, steps)""",
    ],
)
def test_rounding_adds_up_inside_a_loop(repeat):
    rng = np.random.default_rng(0)
    x, w = normal(rng, 8, 64), normal(rng, 64, 64, scale=0.25)
    model = Model(repeat, "tf32", {"x": x}, w=w, count=np.int64(10), steps=np.zeros(10, np.float32))
    for _ in range(10):
        x = np.tanh(Engine("tf32").matmul(x, w))
    assert model.judge(x).outcome == "pass"
    assert model.judge(np.tanh(x @ w)).outcome == "fail"


@few
@given(generators, st.sampled_from(["fp32", "tf32"]), st.sampled_from([2, 64, 2000]))
def test_a_quantized_value_may_be_one_step_off(rng, precision, rows):
    x, w = normal(rng, rows, 64), normal(rng, 64, 16, scale=0.12)
    body = "s = MatMul(x, w)  q = QuantizeLinear(s, step, zero)  y = DequantizeLinear(q, step, zero)"
    model = Model(body, precision, {"x": x}, w=w, step=np.float32(0.03), zero=np.int8(0))
    y = np.clip(np.rint(Engine(precision).matmul(x, w) / np.float32(0.03)), -128, 127) * np.float32(0.03)
    assert model.judge(y).outcome == "pass"
    assert model.judge(y * 0.8).outcome == "fail"


def half(rng, *shape, scale=1.0):
    """Values that FP16 holds exactly, so that only the steps inside a node have errors."""
    return normal(rng, *shape, scale=scale).astype(np.float16)


def batch_normalization(rng):
    x, (scale, bias, mean), variance = half(rng, 64, 8, scale=2), half(rng, 3, 8), abs(half(rng, 8)) + np.float16(0.5)
    factor = scale / np.sqrt(variance)
    weights = {"s": scale, "b": bias, "m": mean, "v": variance}
    return "y = BatchNormalization <epsilon = 0.0> (x, s, b, m, v)", x, weights, x * factor + (bias - mean * factor)


def hard_swish(rng):
    x = half(rng, 2000, scale=2)
    return "y = HardSwish(x)", x, {}, x * np.clip(x * np.float16(1 / 6) + np.float16(0.5), 0, 1)


def sum_of_three(rng):
    x, a, b = half(rng, 3, 2000, scale=2)
    return "y = Sum(x, a, b)", x, {"a": a, "b": b}, x + a + b


def cumulative_sum(rng):
    x = half(rng, 200, 8, 1, 1)
    return "y = CumSum(x, axis)", x, {"axis": np.int64(0)}, np.cumsum(x, axis=0)


def convolution_of_one_term(rng):
    x, w, b = half(rng, 1, 1, 500, scale=2), half(rng, 4, 1, 1), half(rng, 4)
    return "y = Conv(x, w, b)", x, {"w": w, "b": b}, x * w.reshape(4, 1) + b.reshape(4, 1)


def depthwise_convolution(rng):
    x, w = half(rng, 1, 1, 4000), half(rng, 1, 1, 64)
    return "y = Conv(x, w)", x, {"w": w}, sum(x[..., at : at + 3937] * w[0, 0, at] for at in range(64))


def softmax(rng):
    x = half(rng, 1000, 1, scale=2)
    powers = np.exp(x - x.max())
    return "y = Softmax <axis = 0> (x)", x, {}, powers / np.float16(powers.sum(dtype=np.float32))


def remainder(rng):
    x, divisor = half(rng, 4000, scale=3), abs(half(rng, 4000)) + np.float16(0.3)
    return "y = Mod <fmod = 1> (x, d)", x, {"d": divisor}, x - np.trunc(x / divisor) * divisor


def root_of_a_square(rng):
    x = half(rng, 1, 1, 500) * np.float16([1, 1e-4] * 250)
    return "y = LpPool <kernel_shape = [1]> (x)", x, {}, np.sqrt(x * x)


@pytest.mark.parametrize(
    "node",
    [
        *(batch_normalization, hard_swish, sum_of_three, cumulative_sum, convolution_of_one_term),
        *(depthwise_convolution, softmax, remainder, root_of_a_square),
    ],
)
def test_a_node_that_rounds_to_fp16_after_each_of_its_steps(node):
    body, x, weights, y = node(np.random.default_rng(1))
    model = Model(body, "fp16", {"x": x}, "float16 y", **weights)
    assert model.judge(y).outcome == "pass"
    assert model.judge(y * np.float16(1.05)).outcome == "fail"


def test_a_part_of_a_spectrum_that_is_zero_only_in_theory():
    x = normal(np.random.default_rng(0), 20, 8, 1)
    angles = np.outer(np.arange(8), np.arange(8)).astype(np.float32) * np.float32(-np.pi / 4)
    y = np.stack([x[..., 0] @ np.cos(angles), x[..., 0] @ np.sin(angles)], axis=-1)
    model = Model("y = DFT(x)", "fp32", {"x": x})
    assert model.judge(y).outcome == "pass"
    assert model.judge(y + np.float32(1e-3)).outcome == "fail"
