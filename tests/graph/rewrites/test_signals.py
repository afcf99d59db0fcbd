from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, single_node
from support.tensors import axis_of, normal, shapes
from trtmatrix.graph.rewrites import signals


@settings(max_examples=40)
@given(
    st.data(),
    shapes(1, 3, 6),
    st.sampled_from([(1, 0, 0), (2, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 0), (2, 1, 1)]),
    st.none() | st.integers(1, 9),
    st.sampled_from([17, 20]),
)
def test_dft(data, shape, form, length, opset):
    parts, inverse, onesided = form
    shape = [size + 1 for size in shape]
    axis = data.draw(axis_of(shape))
    axis -= axis < 0
    sample = {"x": normal(*shape, parts), "length": length} | ({"axis": axis} if opset == 20 else {})
    attributes = {"inverse": inverse, "onesided": onesided} | ({"axis": axis} if opset == 17 else {})
    model = single_node("DFT", sample, constants=["length", "axis"], opset=opset, **attributes)
    assert_equivalent(model, signals.dft_as_matmul, sample, in_python=True)


@settings(max_examples=15)
@given(st.integers(1, 8), st.integers(1, 4), st.sampled_from([(1, 1), (1, 0), (2, 0)]), st.booleans())
def test_stft(points, step, form, has_window):
    parts, onesided = form
    common = {"step": step, "window": normal(points) if has_window else None, "length": points}
    samples = [{"x": normal(batch, length, parts)} | common for batch, length in ((1, 17), (3, 8))]
    model = single_node("STFT", samples[0], constants=["step", "length"], dynamic=["x"], onesided=onesided)
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = parts
    assert_equivalent(model, signals.stft_as_convolution, *samples, in_python=True)


def test_a_long_or_dynamic_transform_is_refused():
    sample = {"x": normal(1, 8192, 1)}
    assert "too large" in assert_refused(single_node("DFT", sample), signals.dft_as_matmul)
    assert "dynamic" in assert_refused(single_node("DFT", sample, dynamic=["x"]), signals.dft_as_matmul)
