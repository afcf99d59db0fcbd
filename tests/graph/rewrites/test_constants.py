import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, single_node
from support.tensors import normal, operators_of, shapes
from trtmatrix.graph.rewrites import constants


def parse(text, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> {text}')


@pytest.mark.parametrize(
    "attributes", [{"value_int": 3}, {"value_ints": [1, 2]}, {"value_float": 0.5}, {"value_floats": [1.5]}]
)
def test_a_constant_becomes_a_tensor(attributes):
    rewritten = assert_equivalent(single_node("Constant", {}, **attributes), constants.constant_as_tensor, {})
    assert [each.name for each in rewritten.graph.node[0].attribute] == ["value"]
    assert_refused(rewritten, constants.constant_as_tensor)


@settings(max_examples=15)
@given(shapes(0), st.sampled_from(["Neg", "NonZero", "ReduceSum", "Shape", "Size"]), st.sampled_from([9, 13, 21]))
def test_a_node_that_reads_constants_is_folded(shape, operator, opset):
    model = single_node(operator, {"x": normal(2, *shape).round()}, constants=["x"], opset=opset)
    rewritten = assert_equivalent(model, constants.fold_constants, {})
    assert not operators_of(rewritten)
    assert not rewritten.graph.initializer


@pytest.mark.parametrize("axis", [0, 1])
def test_only_the_static_part_of_a_shape_is_folded(axis):
    model = parse(f"""g (float[n, 6] x) => (float[?] y) <int64[1] axis = {{{axis}}}, int64[1] two = {{2}}> {{
        shape = Shape(x)
        size = Gather(shape, axis)
        twice = Mul(size, two)
        mean = ReduceMean<keepdims = 0>(x)
        y = Expand(mean, twice)
    }}""")
    if axis == 0:
        assert_refused(model, constants.fold_constants, operator="Expand")
    else:
        samples = ({"x": normal(size, 6)} for size in (1, 3))
        rewritten = assert_equivalent(model, constants.fold_constants, *samples, operator="Expand")
        assert operators_of(rewritten) == {"ReduceMean", "Expand"}


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        ("RandomNormalLike", {"x": normal(3)}),
        ("DequantizeLinear", {"x": np.int8([1]), "scale": np.float32(2)}),
        ("ConstantOfShape", {"shape": [1 << 20, 1 << 20]}),
    ],
)
def test_what_is_not_folded(operator, inputs):
    assert_refused(single_node(operator, inputs, constants=inputs), constants.fold_constants)
