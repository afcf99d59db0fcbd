import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from support.rewriting import assert_equivalent, single_node
from support.tensors import axis_of
from trtmatrix.graph.queries import from_text
from trtmatrix.graph.rewrites import indexing

SHAPES = array_shapes(min_dims=1, max_dims=4, max_side=3)
TYPES = st.sampled_from([np.float32, np.int32, np.int64])


def numbers(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)


@settings(max_examples=20)
@given(SHAPES, st.integers(-6, 6), st.none() | st.integers(-6, 6))
def test_shape(shape, start, end):
    sample = {"x": numbers(shape)}
    model = single_node("Shape", sample, dynamic=["x"], start=start, end=end)
    assert_equivalent(model, indexing.slice_the_shape, sample)


@settings(max_examples=15)
@given(st.sampled_from([(7, 4), (6, 3), (5, 2), (8, 3), (4, 1)]), st.sampled_from([1, -1]), st.booleans())
def test_split(sizes, axis, is_dynamic):
    parts, sample = sizes[1], {"x": numbers((2, sizes[0]))}
    model = single_node(
        "Split", sample, dynamic=["x"] * is_dynamic, outputs=parts, opset=18, axis=axis, num_outputs=parts
    )
    assert_equivalent(model, indexing.split_with_sizes, sample)


@settings(max_examples=15)
@given(array_shapes(min_dims=2, max_dims=2), TYPES, st.integers(-3, 3), st.sampled_from([None, 1, 7]), st.booleans())
def test_eye(shape, dtype, k, result_type, is_dynamic):
    sample = {"x": numbers(shape, dtype)}
    model = single_node("EyeLike", sample, dynamic=["x"] * is_dynamic, k=k, dtype=result_type)
    assert_equivalent(model, indexing.eye_as_comparison, sample)


@settings(max_examples=10)
@given(st.sampled_from(["float", "int32"]), st.integers(-4, 4), st.sampled_from([-2, 1, 3]), st.integers(1, 5))
def test_range(name, start, delta, length):
    model = from_text(f"g ({name} a, {name} b, {name} c) => ({name}[{length}] y) {{ y = Range(a, b, c) }}", 13)
    values = np.array([start, start + delta * length, delta], np.float32 if name == "float" else np.int32)
    assert_equivalent(model, indexing.range_from_counter, dict(zip("abc", values, strict=True)))


@settings(max_examples=15)
@given(SHAPES, TYPES, st.booleans(), st.data())
def test_tile(shape, dtype, is_dynamic, data):
    sample = {"x": numbers(shape, dtype), "repeats": [data.draw(st.integers(1, 3)) for _ in shape]}
    model = single_node("Tile", sample, constants=["repeats"], dynamic=["x"] * is_dynamic)
    assert_equivalent(model, indexing.tile_as_gather, sample)


@settings(max_examples=20)
@given(SHAPES, TYPES, st.booleans(), st.data())
def test_compress(shape, dtype, is_constant, data):
    axis = data.draw(st.none() | axis_of(shape))
    sample = {
        "x": numbers(shape, dtype),
        "keep": data.draw(st.lists(st.booleans(), min_size=1, max_size=shape[axis or 0])),
    }
    model = single_node("Compress", sample, constants=["keep"] * is_constant, axis=axis)
    assert_equivalent(model, indexing.compress_as_gather, sample)
