import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from trtmatrix.config.case import CompareOptions
from trtmatrix.graph.arrays import to_array, to_tensor
from trtmatrix.reference.comparison import compare
from trtmatrix.worker.tensors import POISON

shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)
seeds = st.integers(0, 2**31)


def problem(actual, expected, precision="fp32", **rules):
    wrap = lambda value: value if isinstance(value, dict) else {"y": np.asarray(value)}  # noqa: E731
    return compare([wrap(actual)], [wrap(expected)], precision, CompareOptions(**rules)).problem


def yolo(rng):
    boxes, scores = rng.uniform(0, 640, (1, 4, 300)), rng.uniform(0, 1, (1, 80, 300))
    return np.concatenate([boxes, scores], axis=1).astype(np.float32)


@given(arrays.arrays(st.sampled_from([np.float32, np.float16, np.int64, np.uint8, np.bool_]), shapes))
def test_anything_matches_itself(array):
    assert problem(array.copy(), array) == ""


@given(shapes, seeds, st.integers(-6, 6))
def test_rounding_noise_passes_at_any_scale(shape, seed, exponent):
    rng = np.random.default_rng(seed)
    expected = np.asarray(rng.standard_normal(shape) * 10.0**exponent, np.float32)
    noise = rng.uniform(-2e-6, 2e-6, shape) * np.abs(expected).max(initial=0)
    assert problem((expected + noise).astype(np.float32), expected) == ""


@given(shapes.filter(lambda shape: 0 not in shape), seeds, st.integers(-8, 6), st.sampled_from(["fp32", "fp16"]))
def test_zeros_never_pass_however_small_the_reference(shape, seed, exponent, precision):
    expected = np.asarray(np.random.default_rng(seed).standard_normal(shape) * 10.0**exponent, np.float32)
    assert "is wrong" in problem(np.zeros_like(expected), expected, precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("layout", [(0, 1, 2), (0, 2, 1)])
def test_zeroed_scores_are_seen_beside_pixel_coordinates(precision, layout):
    expected = yolo(np.random.default_rng(0))
    actual = expected.copy()
    actual[:, 4:] = 0
    assert "is wrong by" in problem(actual.transpose(layout), expected.transpose(layout), precision)


def test_half_precision_rounding_passes_as_fp16_and_fails_as_fp32():
    expected = yolo(np.random.default_rng(0))
    actual = (expected * 1.003).astype(np.float16)
    assert problem(actual, expected, "fp16") == ""
    assert problem(actual, expected, "fp32") != ""


def test_a_channel_that_relu_nearly_emptied_is_not_scaled_by_its_own_tiny_peak():
    expected = np.abs(np.random.default_rng(0).standard_normal((1, 4, 64))).astype(np.float32) * 50
    expected[0, 2] = 0
    expected[0, 2, 5] = 1e-4
    assert problem(expected + np.float32(1e-4), expected) == ""


@pytest.mark.parametrize(("found", "wanted"), [(np.nan, 1), (1, np.nan), (np.inf, 1), (1, np.inf), (-np.inf, np.inf)])
def test_nan_and_infinity_must_be_where_the_reference_has_them(found, wanted):
    assert "NaN or infinity" in problem(np.float32([2, found]), np.float32([2, wanted]))


def test_integers_are_exact_even_where_floats_could_not_tell():
    assert problem(np.int64([2**60]), np.int64([2**60 + 1])) != ""
    assert problem(np.int32([7]), np.int64([7])) == ""


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.bool_])
def test_an_output_that_was_never_written_cannot_pass(dtype):
    poisoned = np.frombuffer(bytes([POISON]) * 4 * np.dtype(dtype).itemsize, dtype)
    assert "never written" in problem(poisoned, np.ones(4, dtype))


def test_shapes_must_be_equal_and_not_merely_broadcast():
    assert problem(np.ones((1, 3)), np.ones((2, 3))) == "output 'y' has shape [1, 3], expected [2, 3]"


@given(seeds, st.integers(2, 12))
def test_detections_match_in_any_order_but_stay_whole(seed, count):
    rng = np.random.default_rng(seed)
    expected = {"boxes": rng.uniform(0, 640, (count, 4)), "labels": np.arange(count)}
    order = rng.permutation(count)
    shuffled = {name: values[order] for name, values in expected.items()}
    assert problem(shuffled, expected, sets=[["boxes", "labels"]]) == ""
    assert problem(shuffled | {"labels": np.roll(shuffled["labels"], 1)}, expected, sets=[["boxes", "labels"]]) != ""


def test_one_detection_cannot_match_two():
    assert problem(np.float32([[1, 2], [1, 2]]), np.float32([[1, 2], [3, 4]]), sets=[["y"]]) != ""


def test_padding_is_ignored_and_rows_stay_in_their_image():
    rules = {"sets": [["scores"]], "counts": {"scores": "count"}}
    expected = {"count": np.int32([[2], [1]]), "scores": np.float32([[0.9, 0.5, 0], [0.7, 0, 0]])}
    assert problem(expected | {"scores": np.float32([[0.5, 0.9, 8], [0.7, 8, 8]])}, expected, **rules) == ""
    assert problem(expected | {"scores": np.float32([[0.7, 0.9, 0], [0.5, 0, 0]])}, expected, **rules) != ""
    assert problem(expected | {"count": np.int32([[2], [2]])}, expected, **rules) != ""


def test_the_worst_sample_is_the_one_reported():
    expected = [{"y": np.float32([1, 2])}] * 3
    actual = [{"y": np.float32([1, value])} for value in (2.1, 3, 2)]
    difference = compare(actual, expected, "fp32", CompareOptions())
    assert difference.problem.endswith("in sample 2")
    assert difference.worst.error == pytest.approx(0.5, rel=0.01)


@given(st.sampled_from([ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e4m3fn, np.float32]), shapes, seeds)
def test_every_type_survives_conversion_to_raw_bytes(dtype, shape, seed):
    array = np.asarray(np.random.default_rng(seed).integers(-7, 7, shape)).astype(dtype)
    back = to_array(to_tensor(array))
    assert (back.dtype, back.shape, back.tolist()) == (array.dtype, array.shape, array.tolist())
