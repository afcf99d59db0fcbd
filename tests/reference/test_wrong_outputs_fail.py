"""Plainly wrong outputs fail in every precision, and the correct output of the same model passes."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from reference.simulated_model import Engine, Model, normal

few = settings(max_examples=25)
precisions = st.sampled_from(["fp32", "tf32", "fp16"])
generators = st.integers(0, 2**31).map(np.random.default_rng)
masks = st.sampled_from([-1e4, -1e9, float(np.finfo(np.float32).min)])


@few
@given(generators, precisions, masks, st.integers(1, 16), st.integers(8, 128), st.sampled_from(["padding", "causal"]))
def test_logits_beside_a_mask(rng, precision, mask, rows, columns, kind):
    hidden = np.arange(columns) > (np.arange(rows)[:, None] + 1 if kind == "causal" else rng.integers(2, columns - 1))
    bias = np.where(np.broadcast_to(hidden, (rows, columns)), mask, 0).astype(np.float32)
    x, w = normal(rng, rows, 32), normal(rng, 32, columns, scale=0.3)
    model = Model("s = MatMul(x, w)  y = Add(s, bias)", precision, {"x": x}, w=w, bias=bias)
    engine = Engine(precision)
    correct = engine.keep(engine.matmul(x, w) + engine.keep(bias))
    assert model.judge(correct).outcome == "pass"
    for factor in (0, -1):
        verdict = model.judge(np.where(hidden, correct, factor * np.where(hidden, 0, correct)))
        assert (verdict.outcome, verdict.reason) == ("fail", None)
        assert verdict.error > 0.3


@few
@given(generators, precisions, st.sampled_from([5, 8, 100, 300]), st.sampled_from([[4], [5], [4, 5]]))
def test_five_detections_with_scores_or_classes_zeroed(rng, precision, rows, zeroed):
    body = """raw = MatMul(x, w)  unit = Sigmoid(raw)  found = Mul(unit, sizes)
              whole = Concat <axis = 1> (found, classes)  y = Pad(whole, pads)"""
    model = Model(
        body,
        precision,
        {"x": normal(rng, 5, 64), "classes": rng.integers(1, 80, (5, 1)).astype(np.float32)},
        w=normal(rng, 64, 5, scale=0.12),
        sizes=np.float32([640, 640, 640, 640, 1]),
        pads=np.int64([0, 0, rows - 5, 0]),
    )
    assert model.judge(Engine(precision).keep(model.y)).outcome == "pass"
    wrong = model.y
    wrong[:, zeroed] = 0
    assert model.judge(wrong).outcome == "fail"


@few
@given(generators, precisions, st.integers(1, 4), st.floats(9, 12))
def test_a_confident_softmax_with_its_other_classes_shuffled(rng, precision, batch, lead):
    x, w, bias = normal(rng, batch, 64), normal(rng, 64, 1000, scale=0.12), np.zeros(1000, np.float32)
    bias[0] = lead if precision == "fp16" else 2 * lead  # FP16 has no numbers below 6e-8.
    model = Model("s = MatMul(x, w)  t = Add(s, bias)  y = Softmax(t)", precision, {"x": x}, w=w, bias=bias)
    engine = Engine(precision)
    powers = np.exp(engine.keep(engine.matmul(x, w) + engine.keep(bias)).astype(np.float64))
    correct = engine.keep(powers / powers.sum(axis=1, keepdims=True))
    assert model.judge(correct).outcome == "pass"
    correct[:, 1:] = correct[:, 1 + rng.permutation(999)]
    assert model.judge(correct).outcome == "fail"


@few
@given(generators, precisions, st.sampled_from([32, 100, 256]), st.sampled_from([2, 3]))
def test_a_smooth_image_shifted_by_a_pixel(rng, precision, side, axis):
    rows, columns = np.mgrid[: side + 3, : side + 3] / side * rng.uniform(3, 6)
    x = (0.5 + 0.4 * np.sin(rows + rng.uniform(0, 6)) * np.cos(columns))[None, None].astype(np.float32)
    blur = np.full((1, 1, 3, 3), 1 / 9, np.float32)
    larger = Model("y = Conv(x, blur)", precision, {"x": x}, blur=blur).y
    model = Model("y = Conv(x, blur)", precision, {"x": x[:, :, :-1, :-1].copy()}, blur=blur)
    assert model.judge(Engine(precision).keep(larger[:, :, :-1, :-1])).outcome == "pass"
    assert model.judge(np.roll(larger, -1, axis)[:, :, :-1, :-1]).outcome == "fail"


@few
@given(
    generators,
    precisions,
    st.integers(8, 512),
    st.sampled_from(["s = MatMul(x, w)  y = Add(s, b)", "y = Gemm(x, w, b)"]),
)
def test_small_changes_around_a_large_value(rng, precision, terms, body):
    x, w = normal(rng, 4, terms), normal(rng, terms, 16, scale=0.1 / terms**0.5)
    model = Model(body, precision, {"x": x}, w=w, b=np.full(16, 1000, np.float32))
    engine = Engine(precision)
    correct, flat = model.judge(engine.keep(engine.matmul(x, w) + 1000)), model.judge(np.full((4, 16), 1000.0))
    if precision == "fp16":  # Its numbers are 0.5 apart there, so it cannot tell.
        assert (correct.outcome, flat.outcome, flat.reason) == ("ran", "ran", "too-sensitive")
        assert "would also pass with a constant" in flat.message
    else:
        assert (correct.outcome, flat.outcome) == ("pass", "fail")


@few
@given(generators, precisions, st.integers(2, 200))
def test_a_decision_that_is_no_near_tie_must_not_flip(rng, precision, rows):
    x = (rng.permuted(np.tile(np.arange(10), (rows, 1)), axis=1) + rng.uniform(0.1, 0.4, (rows, 10))).astype(np.float32)
    body = "s = Mul(x, gain)  y = ArgMax <axis = 1, keepdims = 0> (s)  z = Greater(s, five)"
    model = Model(body, precision, {"x": x}, "int64 y, bool z", gain=np.float32(1.01), five=np.float32(5))
    y, z = model.y, model.expected["z"].copy()
    assert model.judge(y=y, z=z).outcome == "pass"
    assert model.judge(y=np.concatenate([np.argsort(x[0])[-2:-1], y[1:]]), z=z).outcome == "fail"
    z[0, 0] ^= True
    assert model.judge(y=y, z=z).outcome == "fail"


def test_one_fp16_weight_does_not_loosen_fp32_arithmetic():
    rng = np.random.default_rng(0)
    w = normal(rng, 32, 32).astype(np.float16)
    model = Model("wide = Cast <to = 1> (w)  y = MatMul(x, wide)", "fp32", {"x": normal(rng, 4, 32)}, w=w)
    assert model.judge(model.y * 1.001).outcome == "fail"
