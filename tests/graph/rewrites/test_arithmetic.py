import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, single_node
from support.tensors import integers, normal, shapes
from trtmatrix.graph.rewrites import arithmetic


@settings(max_examples=15)
@given(shapes(0, 3), st.sampled_from([np.int8, np.uint8, np.int32, np.int64]), st.integers(0, 1))
def test_mod_of_integers(shape, dtype, fmod):
    divisors = np.array([1, 2, 7, -3, -8]).astype(dtype)
    sample = {"a": integers(-100, 100, *shape, 1).astype(dtype), "b": divisors}
    assert_equivalent(single_node("Mod", sample, opset=13, fmod=fmod), arithmetic.expand_mod, sample)


def test_mod_of_floats():
    numbers = np.array([0, 1, 2.5, 5, 1e9, np.inf, np.nan], np.float32)
    sample = {"a": np.concatenate([numbers, -numbers])[:, None], "b": np.concatenate([numbers, -numbers])}
    with np.errstate(all="ignore"):
        assert_equivalent(single_node("Mod", sample, opset=28), arithmetic.expand_mod, sample, in_python=True)
    assert_refused(single_node("Mod", sample, fmod=1), arithmetic.expand_mod)


@settings(max_examples=10)
@given(shapes(0), st.sampled_from([np.int32, np.int64, np.float16]), st.booleans())
def test_an_exponent_of_another_type(shape, dtype, is_constant):
    sample = {"x": normal(*shape, spread=3), "e": integers(-3, 5, *shape[1:]).astype(dtype)}
    assert_equivalent(single_node("Pow", sample, constants=["e"] * is_constant), arithmetic.cast_exponent, sample)


@settings(max_examples=8)
@given(st.sampled_from([np.int32, np.int64]), st.sampled_from([np.int32, np.int64]), st.integers(0, 9), st.booleans())
def test_powers_of_integers(dtype, exponent_type, largest, is_constant):
    for bases, exponents in (
        (range(-9, 10), range(largest + 1)),
        ([-1, 1], [-3, -2, 30, 31, 1000, 1001]),
        ([-2, 2], [-1, 30]),
        (range(-9, 10), largest),
    ):
        sample = {"x": np.array(bases, dtype)[:, None], "e": np.array(exponents, exponent_type)}
        model = single_node("Pow", sample, constants=["e"] * is_constant)
        assert_equivalent(model, arithmetic.power_by_squaring, sample, rtol=0)


def test_a_root_of_an_integer_is_refused():
    model = single_node("Pow", {"x": [4, 9], "e": np.float32(0.5)}, constants=["e"])
    assert_refused(model, arithmetic.power_by_squaring)
    assert_refused(model, arithmetic.cast_exponent)


@settings(max_examples=10)
@given(st.sampled_from([np.float16, np.float32, np.float64]), st.integers(0, 1), st.integers(0, 1))
def test_infinities(dtype, positive, negative):
    largest = np.finfo(dtype).max
    sample = {"x": np.array([0, largest, -largest, np.inf, -np.inf, np.nan], dtype)}
    model = single_node("IsInf", sample, opset=20, detect_positive=positive, detect_negative=negative)
    assert_equivalent(model, arithmetic.compare_with_infinity, sample)


@settings(max_examples=12)
@given(shapes(0, 3), st.integers(1, 3), st.sampled_from([np.float32, np.float16]))
def test_mean(shape, count, dtype):
    sample = {f"x{at}": normal(*shape[at:], dtype=dtype, seed=at) for at in range(count)}
    assert_equivalent(single_node("Mean", sample), arithmetic.expand_mean, sample, rtol=4e-3, atol=2e-3)
