import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal, operators
from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.rewrites import padding


@st.composite
def pads(draw, has_axes=None, is_computed=None):
    """Return a model and its sample."""
    rank, mode = draw(st.integers(1, 3)), draw(st.sampled_from(["constant", "edge", "reflect", "wrap"]))
    has_axes, is_computed = (draw(st.booleans()) if each is None else each for each in (has_axes, is_computed))
    axes = draw(st.permutations(range(-1, rank - 1)))[: draw(st.integers(1, rank))] if has_axes else None
    dtype = draw(st.sampled_from([np.float32, np.int32, np.int64]))
    sample = {
        "x": normal(*draw(integers(7, 8, rank)), dtype=dtype),
        "pads": draw(integers(-2, 3, 2 * len(axes or range(rank)))),
        "value": draw(st.sampled_from([None, dtype(7)])),
        "axes": axes,
    }
    constants = ["axes"] if is_computed else ["pads", "value", "axes"]
    dynamic = ["x"] * draw(st.booleans())
    return single_node("Pad", sample, constants=constants, dynamic=dynamic, opset=19, mode=mode), sample


@settings(max_examples=25)
@given(pads())
def test_pad(case):
    assert "Pad" not in operators(assert_equivalent(case[0], padding.expand_pad, case[1]))


@settings(max_examples=10)
@given(pads(has_axes=True))
def test_axes(case):
    assert "no axes" in assert_refused(
        assert_equivalent(case[0], padding.pad_every_axis, case[1]), padding.pad_every_axis
    )


@settings(max_examples=12)
@given(pads(is_computed=False))
def test_negative_amounts(case):
    assume(min(case[1]["pads"]) < 0)
    assert "Slice" in operators(assert_equivalent(case[0], padding.crop_with_slice, case[1]))


@pytest.mark.parametrize("rule", [padding.expand_pad, padding.crop_with_slice])
@pytest.mark.parametrize("amounts", [[1, -1, 0, 2], [-2, 1, 1, 0], [0, -1, 0, -2]])
def test_amounts_in_an_attribute(rule, amounts):
    sample = {"x": normal(3, 3)}
    assert_equivalent(single_node("Pad", sample, opset=10, pads=amounts, value=1.5), rule, sample)


@settings(max_examples=12)
@given(st.data(), st.integers(1, 3), st.booleans(), st.booleans(), st.sampled_from([np.float32, np.int64]))
def test_center_crop_pad(data, rank, has_axes, is_dynamic, dtype):
    axes = data.draw(st.permutations(range(-1, rank - 1)))[:2] if has_axes else None
    x = normal(*data.draw(integers(2, 6, rank)), dtype=dtype)
    sample = {"x": x, "shape": data.draw(integers(1, 8, len(axes or x.shape)))}
    options = {"dynamic": ["x"]} if is_dynamic else {"constants": ["shape"]}
    model = single_node("CenterCropPad", sample, opset=18, axes=axes, **options)
    assert_equivalent(model, padding.expand_center_crop_pad, sample)
