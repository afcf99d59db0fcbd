import numpy as np
import onnx_ir as ir
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, rewrite
from trtmatrix.graph.queries import from_text
from trtmatrix.graph.rewrites import freezing

MODEL = from_text(
    """g (float[n,1,h,h] x, float[1] gain, float[1] ratio) => (float[n,1,?,?] y) <float[2] ones = {1, 1}> {
        louder = Mul(x, gain)
        scales = Concat <axis = 0> (ones, ratio, ratio)
        y = Resize(louder, "", scales)
    }""",
    13,
)


def sample(batch=1, side=2, ratio=2.0):
    x = np.random.default_rng(0).normal(size=(batch, 1, side, side))
    return {"x": np.float32(x), "gain": np.float32([3]), "ratio": np.float32([ratio])}


@settings(max_examples=8)
@given(st.integers(1, 3), st.integers(2, 5))
def test_dynamic_axes_get_the_sizes_of_the_sample(batch, side):
    rewritten = assert_equivalent(MODEL, freezing.fix_dynamic_axes, sample(batch, side))
    assert ir.from_proto(rewritten).graph.inputs[0].shape == [batch, 1, side, side]
    assert_refused(rewritten, freezing.fix_dynamic_axes, sample(batch, side))


@settings(max_examples=5)
@given(st.sampled_from([0.5, 1.0, 2.0]))
def test_the_input_behind_a_setting_is_frozen_first(ratio):
    samples = sample(ratio=ratio), sample(2, 4, ratio)
    rewritten = assert_equivalent(MODEL, freezing.freeze_input, *samples, operator="Resize")
    assert [each.name for each in rewritten.graph.input] == ["x", "gain"]
    context, _ = rewrite(MODEL, freezing.freeze_input, samples[0], "Resize")
    assert context.frozen == {"ratio": [ratio]}
    assert f"[{ratio}]" in context.notes[0]


def test_nothing_is_frozen_without_a_sample():
    assert_refused(MODEL, freezing.freeze_input)
    assert_refused(MODEL, freezing.fix_dynamic_axes)
