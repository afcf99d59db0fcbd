import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from support.rewriting import assert_equivalent, assert_refused, rewrite, run, single_node
from trtmatrix.graph.queries import from_text
from trtmatrix.graph.rewrites import bitwise, casts, float_types, ports

PAIRS = mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3)
NARROW = ["uint8", "int8", "uint16", "int16", "uint32"]


def integers(shape, dtype, seed=0):
    """Return numbers from the type's whole range, with many at its ends."""
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    ends = random.choice(np.array([limits.min, limits.max, 1], dtype), shape)
    return np.where(random.random(shape) < 0.3, ends, random.integers(limits.min, limits.max, shape, dtype))


def assert_identical(model, rule, sample, in_python=False):
    """Floating-point tolerances would hide a wrong low bit of an int64."""
    rewritten = assert_equivalent(model, rule, sample, in_python=in_python)
    np.testing.assert_array_equal(run(rewritten, sample)[0], run(model, sample, in_python=in_python)[0], strict=True)
    return rewritten


def inner_types(model):
    return {ir.DataType(each.type.tensor_type.elem_type).name for each in model.graph.value_info}


@settings(max_examples=50)
@given(st.sampled_from(["Add", "Sub", "Mul", "Div", "Mod", "Max", "Less", "Equal"]), st.sampled_from(NARROW), PAIRS)
def test_narrow_operands(operator, dtype, shapes):
    a, b = (integers(shape, dtype, seed) for seed, shape in enumerate(shapes.input_shapes))
    sample = {"a": a, "b": np.where(b == 0, 1, b).astype(dtype)}
    with np.errstate(over="ignore"):
        rewritten = assert_identical(single_node(operator, sample, opset=19), casts.widen_integers, sample, True)
    assert dtype.upper() not in inner_types(rewritten)
    assert_refused(rewritten, casts.widen_integers)


@pytest.mark.parametrize(
    ("source", "nodes"),
    [
        ("uint8", "t = Transpose(x) u = Concat <axis = 0> (t, t) y = Cast <to = 1> (u)"),
        ("uint8", "t = Add(x, x) u = ReduceMax <axes = [0]> (t) y = Cast <to = 1> (u)"),
        ("int32", "t = Cast <to = 2> (x) y = Cast <to = 1> (t)"),
        ("int32", "t = Cast <to = 3> (x) u = Cast <to = 2> (t) y = Cast <to = 1> (u)"),
        ("int32", "b = Equal(x, x) t = Cast <to = 2> (b) y = Cast <to = 1> (t)"),
        ("int64", "t = Cast <to = 13> (x) u = Transpose(t) v = Cast <to = 7> (u) y = Cast <to = 1> (v)"),
    ],
)
def test_no_narrow_tensor_remains_between_nodes(source, nodes):
    model = from_text(f"g ({source}[n,4] x) => (float[?,?] y) {{ {nodes} }}", 14)
    rewritten = assert_identical(model, casts.widen_integers, {"x": integers((5, 4), source)})
    assert not inner_types(rewritten) & {"UINT8", "INT8", "UINT64"}


def test_uint64_is_not_compared_as_int64():
    assert_refused(single_node("Less", {"a": np.uint64(1), "b": np.uint64(2)}), casts.widen_integers)


@settings(max_examples=70)
@given(
    st.sampled_from(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "LEFT", "RIGHT"]),
    st.sampled_from([*NARROW, "uint64", "int32", "int64", "int64"]),
    st.sampled_from([(), (8,), (3, 8)]),
    st.booleans(),
)
def test_bitwise(operator, dtype, shape, is_constant):
    sample, attributes = {"a": integers((3, 8), dtype), "b": integers(shape, dtype, 1)}, {}
    if operator in ("LEFT", "RIGHT"):
        operator, attributes = "BitShift", {"direction": operator}
        sample["b"] = np.asarray(np.random.default_rng(0).integers(-2, np.iinfo(dtype).bits + 2, shape)).astype(dtype)
    elif operator == "BitwiseNot":
        del sample["b"]
    model = single_node(operator, sample, constants=["b"] * is_constant, opset=28, **attributes)
    rule = bitwise.bitwise_as_arithmetic if dtype in ("int32", "int64") else casts.widen_integers
    assert_identical(model, rule, sample, in_python=True)


@pytest.mark.parametrize("mask", [0, 1, 255, 254, 2**31 - 1])
def test_constant_mask(mask):
    sample = {"a": integers(20, np.int32), "b": np.int32(mask)}
    assert_identical(
        single_node("BitwiseAnd", sample, constants=["b"], opset=18), bitwise.bitwise_as_arithmetic, sample
    )


@settings(max_examples=10)
@given(*[st.sampled_from([np.float32, np.float16, np.int64, np.bool_])] * 2)
def test_cast_like(source, target):
    sample = {"x": np.arange(-3, 3).astype(source), "like": np.zeros(1, target)}
    assert_identical(single_node("CastLike", sample), casts.cast_like_as_cast, sample)


@settings(max_examples=15)
@given(
    st.sampled_from([("Concat", 2, {"axis": 0}), ("Transpose", 1, {}), ("Equal", 2, {}), ("Where", 3, {})]),
    st.integers(1, 3),
)
def test_booleans(form, rank):
    operator, count, attributes = form
    sample = {name: integers((3,) * rank, np.int8, seed) > 1 for seed, name in enumerate("abc"[:count])}
    assert_identical(
        single_node(operator, sample, opset=19, **attributes), casts.move_booleans_as_integers, sample, True
    )


@settings(max_examples=10)
@given(st.sampled_from([("MatMul", 2), ("ArgMax", 1), ("Pow", 2), ("Sign", 1)]), st.sampled_from([np.int32, np.int64]))
def test_small_integers_in_float(form, dtype):
    sample = dict.fromkeys("ab"[: form[1]], np.arange(4, dtype=dtype).reshape(2, 2) + 2)
    assert_identical(single_node(form[0], sample), casts.compute_integers_in_float, sample)


@pytest.mark.parametrize(
    ("name", "number", "rule"),
    [("double", 11, float_types.float64_as_float32), ("bfloat16", 16, float_types.bfloat16_as_float32)],
)
def test_float32_keeps_the_interface(name, number, rule):
    text = (
        f"g ({name}[n] x, float[n] f) => ({name}[n] y) {{ c = Cast <to = {number}> (f) t = Mul(x, w) y = Add(t, c) }}"
    )
    model, dtype = from_text(text, 14), onnx.helper.tensor_dtype_to_np_dtype(number)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(2, dtype), "w"))
    sample = {"x": np.arange(3).astype(dtype), "f": np.ones(3, np.float32)}
    rewritten = assert_equivalent(model, rule, sample, in_python=True)
    assert inner_types(rewritten) == {"FLOAT"}
    assert_refused(rewritten, rule)


@pytest.mark.parametrize("dtype", NARROW)
def test_wider_interface(dtype):
    sample = {"a": integers(9, dtype), "b": integers(9, dtype, 1)}
    rule = ports.widen_uint8_inputs_and_outputs if dtype == "uint8" else ports.widen_inputs_and_outputs
    context, _ = rewrite(single_node("Add", sample), rule)
    rewritten, wide = ir.to_proto(context.model), np.int64 if dtype == "uint32" else np.int32
    (result,) = run(rewritten, {name: value.astype(wide) for name, value in sample.items()})
    np.testing.assert_array_equal(result, (sample["a"] + sample["b"]).astype(wide), strict=True)
    assert dtype.upper() not in inner_types(rewritten)
    assert len(context.notes) == 3


def test_an_input_that_is_an_output_gets_a_copy():
    model = from_text("g (float[2] x) => (float[2] y, float[2] x) { y = Relu(x) }", 13)
    rewritten = ir.to_proto(rewrite(model, ports.copy_input_to_output)[0].model)
    assert [each.name for each in rewritten.graph.output] == ["y", "x_out_0"]
    assert run(rewritten, {"x": np.float32([-1, 1])})[1].tolist() == [-1, 1]


@pytest.mark.parametrize(
    "nodes", ["y = Gather(names, i)", "t = Gather(names, i) b = Equal(i, i) y = Where(b, t, other)"]
)
def test_labels_become_indices(nodes):
    weights = 'string[3] names = {"cat", "dog", "cat"}, string other = {"none"}'
    model, sample = from_text(f"g (int64[4] i) => (string[4] y) <{weights}> {{ {nodes} }}", 16), {"i": [1, -1, 0, 2]}
    context, _ = rewrite(model, ports.strings_as_indices)
    (indices,) = run(ir.to_proto(context.model), sample)
    assert context.lookup_tables["y"][indices].tolist() == run(model, sample)[0].tolist()


def test_strings_that_are_computed_stay():
    assert_refused(from_text("g (float[2] x) => (string[2] y) { y = Cast <to = 8> (x) }", 13), ports.strings_as_indices)


@settings(max_examples=10)
@given(st.integers(-5, 5), st.integers(-5, 5), st.sampled_from([1, 2, -1]))
def test_slice_with_int32_bounds(start, end, step):
    bounds = {"starts": np.int32([start]), "ends": np.int32([end]), "axes": None, "steps": np.int32([step])}
    sample = {"x": np.arange(8.0).reshape(4, 2)} | bounds
    rewritten = assert_equivalent(
        single_node("Slice", sample, constants=["starts"]), casts.slice_bounds_as_int64, sample
    )
    assert "not int32" in assert_refused(rewritten, casts.slice_bounds_as_int64)
