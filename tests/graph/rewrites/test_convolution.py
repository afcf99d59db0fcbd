import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal
from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.rewrites import convolution

RULES = [convolution.spread_transposed_kernel, convolution.spread_transposed_input]


@settings(max_examples=20)
@given(st.data(), st.sampled_from(RULES), st.integers(1, 3), st.integers(1, 2), st.booleans())
def test_stride_with_dilation(data, rule, rank, group, is_dynamic):
    strides, dilations = (data.draw(integers(2, 3, 1)) + data.draw(integers(1, 2, rank - 1)) for _ in range(2))
    attributes = {"strides": strides, "dilations": dilations, "pads": data.draw(integers(0, 1, 2 * rank))}
    attributes["output_padding"] = [data.draw(st.integers(0, stride - 1)) for stride in strides]
    weights = {"w": normal(4, 3, *data.draw(integers(1, 3, rank))), "b": normal(3 * group)}
    samples = [{"x": normal(2, 4, *[3 + more] * rank)} | weights for more in range(1 + is_dynamic)]
    options = {"constants": weights, "dynamic": ["x"] * is_dynamic, "group": group}
    assert_equivalent(single_node("ConvTranspose", samples[0], **options, **attributes), rule, *samples, atol=1e-3)


@pytest.mark.parametrize("attributes", [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"output_shape": [11]}])
def test_padding_that_follows_from_the_output(attributes):
    sample = {"x": normal(1, 2, 5), "w": normal(2, 2, 3)}
    model = single_node("ConvTranspose", sample, constants=["w"], strides=[2], dilations=[2], **attributes)
    assert_equivalent(model, convolution.spread_transposed_kernel, sample)
    assert "auto_pad or output_shape" in assert_refused(model, convolution.spread_transposed_input)


@settings(max_examples=8)
@given(st.sampled_from(["Conv", "ConvTranspose"]), st.integers(1, 3), st.integers(1, 2))
def test_dynamic_channels(operator, rank, group):
    kernel = normal(*((4, 6 // group) if operator == "Conv" else (6, 2)), *[2] * rank)
    samples = [{"x": normal(batch, 6, *[2 + batch] * rank), "w": kernel} for batch in (1, 2)]
    model = single_node(operator, samples[0], constants=["w"], dynamic=["x"], group=group)
    rewritten = assert_equivalent(model, convolution.state_input_channels, *samples)
    assert "static number" in assert_refused(rewritten, convolution.state_input_channels)


@settings(max_examples=20)
@given(st.data(), st.integers(1, 3), st.sampled_from([None, "SAME_UPPER", "SAME_LOWER"]))
def test_output_shape(data, rank, auto_pad):
    sample, strides = {"x": normal(1, 2, *[4] * rank), "w": normal(2, 3, *[3] * rank)}, data.draw(integers(1, 2, rank))
    wanted = [3 * stride + 3 - data.draw(st.integers(0, 2)) for stride in strides]
    model = single_node("ConvTranspose", sample, strides=strides, output_shape=wanted, auto_pad=auto_pad)
    rewritten = assert_equivalent(model, convolution.output_shape_as_pads, sample)
    assert "no output_shape" in assert_refused(rewritten, convolution.output_shape_as_pads)


@settings(max_examples=16)
@given(
    st.sampled_from([convolution.add_bias_separately, convolution.split_groups]), st.integers(1, 3), st.integers(2, 3)
)
def test_bias_and_groups(rule, rank, group):
    weights = {"w": normal(6, 2, *[2] * rank), "b": normal(2 * group)}
    samples = [{"x": normal(batch, 6, *[3] * rank)} | weights for batch in (1, 2)]
    attributes = {"group": group, "strides": [3] * rank, "output_padding": [2] * rank}
    rewritten = assert_equivalent(single_node("ConvTranspose", samples[0], dynamic=["x"], **attributes), rule, *samples)
    assert_refused(rewritten, rule)
