import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.queries import from_text, operators
from trtmatrix.graph.rewrites import integer_operators, quantization

BYTES = st.sampled_from([np.uint8, np.int8])
IN_FLOAT = integer_operators.integer_operators_in_float


def floats(*shape):
    return np.random.default_rng(0).normal(0, 3, shape).astype(np.float32)


def integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape, dtype)


def scales(shape=()):
    """Powers of two leave no rounding error that could move a value across a boundary."""
    return np.asarray(2.0 ** np.random.default_rng(0).integers(-6, -3, shape), np.float32)


def pair(zero_point, between="t = Identity(q)"):
    return from_text(
        f"""g (float[n,1,4,4] x) => (float[?,?,?,?] y) <float s = {{0.03125}}, uint8 z = {{{zero_point}}}>
        {{ q = QuantizeLinear(x, s, z) {between} y = DequantizeLinear(t, s, z) }}""",
        13,
    )


@pytest.mark.parametrize("between", ["t = Transpose(q)", "t = MaxPool <kernel_shape = [2, 2]> (q)"])
@pytest.mark.parametrize("rule", [quantization.uint8_quantization_as_int8, quantization.quantization_as_arithmetic])
def test_no_uint8_remains(rule, between):
    rewritten = assert_equivalent(pair(128, between), rule, {"x": floats(2, 1, 4, 4)}, atol=0, rtol=0)
    assert onnx.TensorProto.UINT8 not in {each.type.tensor_type.elem_type for each in rewritten.graph.value_info}


def test_another_zero_point_has_no_int8_form():
    assert "128" in assert_refused(pair(3), quantization.uint8_quantization_as_int8)


@settings(max_examples=40)
@given(
    st.booleans(),
    array_shapes(min_dims=1, max_dims=4, min_side=2, max_side=5),
    st.sampled_from([np.uint8, np.int8, np.uint16, np.int16]),
    st.sampled_from(["tensor", "axis", "block"]),
    st.sets(st.sampled_from(["scale", "zero"])),
    st.data(),
)
def test_quantization_as_arithmetic(is_quantize, shape, dtype, form, constants, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    blocks = [-(-size // 2) if each == axis % len(shape) else size for each, size in enumerate(shape)]
    sizes = {"tensor": (), "axis": shape[axis], "block": blocks}[form]
    sample = {"x": floats(*shape) if is_quantize else integers(shape, dtype), "scale": scales(sizes)}
    sample["zero"] = integers(sizes, dtype, 1)
    operator, block = "QuantizeLinear" if is_quantize else "DequantizeLinear", 2 if form == "block" else None
    model = single_node(operator, sample, constants=constants, dynamic=["x"], opset=21, axis=axis, block_size=block)
    assert_equivalent(model, quantization.quantization_as_arithmetic, sample, atol=0, rtol=0, in_python=True)


@settings(max_examples=10)
@given(array_shapes(min_dims=1), st.sampled_from([(1, 0), (1, 20), (1, -20), (0, 0)]))
def test_dynamic_quantization(shape, change):
    sample = {"x": floats(*shape) * change[0] + change[1]}
    assert_equivalent(single_node("DynamicQuantizeLinear", sample, outputs=3, opset=11), IN_FLOAT, sample)


@settings(max_examples=15)
@given(st.sampled_from([(3, 4), (2, 3, 4), (4,)]), BYTES, st.sampled_from([(), (5,)]), st.booleans())
def test_products(shape, dtype, per_column, is_linear):
    a, b = {"a": integers(shape, np.uint8)}, {"b": integers((4, 5), dtype)}
    zeros = {"az": np.uint8(7)}, {"bz": integers(per_column, dtype, 1)}
    sample = a | b | zeros[0] | zeros[1]
    if is_linear:
        sample = a | {"as": scales()} | zeros[0] | b | {"bs": scales(per_column)} | zeros[1]
        sample |= {"ys": np.float32(0.25), "yz": np.uint8(100)}
    model = single_node("QLinearMatMul" if is_linear else "MatMulInteger", sample, constants=list(sample)[1:])
    assert_equivalent(model, IN_FLOAT, sample, atol=0, rtol=0)


@settings(max_examples=15)
@given(st.integers(1, 2), st.sampled_from([1, 2]), st.integers(0, 1), st.booleans())
def test_convolutions(spatial, group, padding, is_linear):
    x, w = integers((1, 2, *[4] * spatial), np.uint8), integers((4, 2 // group, *[2] * spatial), np.uint8)
    sample = {"x": x, "w": w, "xz": np.uint8(9), "wz": np.uint8(60)}
    if is_linear:
        sample = {"x": x, "xs": scales(), "xz": np.uint8(9), "w": w, "ws": scales(4), "wz": np.full(4, 60, np.uint8)}
        sample |= {"ys": np.float32(0.25), "yz": np.uint8(100), "bias": np.int32([-900, 0, 50, 700])}
    attributes = {"group": group, "pads": [padding] * 2 * spatial}
    model = single_node("QLinearConv" if is_linear else "ConvInteger", sample, constants=list(sample)[1:], **attributes)
    assert_equivalent(model, IN_FLOAT, sample, atol=0, rtol=0)


@pytest.mark.parametrize(
    "nodes",
    [
        "t = com.microsoft.QLinearAdd(q, s, z, q, r, z, r, z)",
        """u = com.microsoft.QLinearMul(q, s, z, q, s, z, r, z) v = Transpose(u)
            t = com.microsoft.QLinearSigmoid(v, r, z, s, z)""",
        "t = com.microsoft.QLinearLeakyRelu <alpha = 0.25> (q, s, z, r, z)",
        "t = com.microsoft.QLinearConcat <axis = 1> (r, z, q, s, z, q, r, z)",
        "u = Reshape(q, image) v = com.microsoft.QLinearGlobalAveragePool(u, s, z, s, z) t = Flatten(v)",
        "t = com.microsoft.QGemm <transB = 1, alpha = 0.5> (q, s, z, w, s, z, bias, r, z)",
        "u = com.microsoft.DynamicQuantizeMatMul(x, w, s, z) t = QuantizeLinear(u, r, z)",
        "u = com.microsoft.MatMulIntegerToFloat(q, w, s, s, z, z) t = QuantizeLinear(u, r, z)",
    ],
)
def test_operators_of_onnx_runtime(nodes):
    weights = "float s = {0.0625}, float r = {0.125}, uint8 z = {100}, uint8[2,2] w = {90, 120, 101, 70}"
    text = f"""g (float[6,2] x) => (float[?,?] y)
        <{weights}, int32[2] bias = {{300, -200}}, int64[4] image = {{1, 2, 3, 2}}>
        {{ q = QuantizeLinear(x, s, z) {nodes} y = DequantizeLinear(t, r, z) }}"""
    model = from_text(text, 13)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    rewritten = assert_equivalent(model, IN_FLOAT, {"x": floats(6, 2)}, atol=0.125)  # One step of the grid.
    assert not any(node.domain for node in rewritten.graph.node)


def test_a_dynamically_quantized_layer_has_no_integer_operator_left():
    model = from_text(
        """g (float[n,2] x) => (float[n,2] y) <int8[2,2] w = {5, -7, 100, 3}> {
            q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z) f = Cast <to = 1> (p) y = Mul(f, s)
        }""",
        11,
    )
    rewritten = assert_equivalent(model, IN_FLOAT, {"x": floats(5, 2)}, operator="MatMulInteger")
    assert not {"DynamicQuantizeLinear", "MatMulInteger"} & {*operators(rewritten)}


@settings(max_examples=10)
@given(st.sampled_from([4, 8]), st.sampled_from([16, 40, 64]), st.booleans())
def test_packed_weights(bits, rows, has_zero_points):
    blocks = -(-rows // 16)
    sample = {"x": floats(2, rows), "w": integers((3, blocks, 2 * bits), np.uint8) * 2, "s": scales((3, blocks))}
    sample["z"] = integers((3, -(-blocks * bits // 8)), np.uint8) if has_zero_points else None
    attributes = {"K": rows, "N": 3, "bits": bits, "block_size": 16}
    model = single_node("MatMulNBits", sample, constants="wsz", domain="com.microsoft", **attributes)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    assert_equivalent(model, integer_operators.unpack_matmul_weights, sample, atol=1e-3)
