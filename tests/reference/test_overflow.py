"""An FP16 overflow is a failure of the model: never a pass, and never TensorRT's fault."""

import numpy as np
import pytest

from reference.simulated_model import Model, normal

X = normal(np.random.default_rng(0), 4, 32, scale=400)
NORM = "squares = Mul({x}, {x})  mean = ReduceMean <axes = [1]> (squares)  size = Sqrt(mean)  {y} = Div({x}, size)"


@pytest.mark.parametrize(
    ("body", "precision"),
    [
        (NORM.format(x="x", y="y"), "fp16"),
        (f"h = Cast <to = 10> (x)  {NORM.format(x='h', y='n')}  y = Cast <to = 1> (n)", "fp32"),
    ],
)
def test_the_node_that_overflows_is_named(body, precision):
    model = Model(body, precision, {"x": X})
    verdict = model.judge(np.zeros_like(X))
    assert (verdict.outcome, verdict.reason, verdict.node, verdict.operator) == ("fail", "overflow", "squares", "Mul")
    assert verdict.is_models_fault
    assert verdict.message.startswith("the model overflows in FP16 at node 'squares' (Mul)")
    fused = model.judge(X / np.sqrt((X**2).mean(axis=1, keepdims=True)))
    assert fused.outcome == "pass"
    assert "This engine avoids it, but the model overflows" in fused.notes[0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "body", ["y = Mul(x, gain)", "s = Mul(x, gain)  h = Cast <to = 10> (s)  y = Cast <to = 1> (h)"]
)
def test_an_output_beyond_the_range_is_no_mask(body, sign):
    model = Model(body, "fp32" if "Cast" in body else "fp16", {"x": np.abs(X)}, gain=np.float32(sign * 200))
    exact = np.abs(X) * sign * 200
    for y in (np.clip(exact, -65504, 65504), np.where(np.abs(exact) > 65504, sign * np.inf, exact)):
        assert model.judge(y).reason == "overflow"


def test_an_output_that_does_not_overflow_is_still_the_engines_fault():
    model = Model(NORM.format(x="x", y="y") + "  z = Tanh(x)", "fp16", {"x": X}, "float y, float z")
    verdict = model.judge(y=np.zeros_like(X), z=-np.tanh(X))
    assert (verdict.outcome, verdict.reason) == ("fail", None)
    assert verdict.message.startswith("output 'z' is wrong")
    assert [(each.name, each.outcome) for each in verdict.outputs] == [("y", "fail"), ("z", "fail")]
