import numpy as np
import onnx
import pytest

from support.rewriting import assert_equivalent, assert_refused, rewrite, single_node
from support.tensors import normal
from trtmatrix.graph.rewrites import opsets

X = normal(2, 3, 4, 5)
#: The operator, its opsets, its constant inputs and its options.
NEW = [
    ("ReduceMax", (18, 23), {"axes": [1, -1]}, {"keepdims": 0}),
    ("ReduceProd", (18, 23), {"axes": None}, {"noop_with_empty_axes": 1}),
    ("Split", (18, 23), {}, {"outputs": 3, "num_outputs": 3, "axis": 3}),
    ("Pad", (18, 23), {"pads": [0, 0, 1, 2] * 2}, {"mode": "edge"}),
    ("Resize", (18, 23), {"roi": None, "scales": np.float32([1, 1, 2, 1.5])}, {"mode": "linear"}),
    ("GridSample", (20, 23), {"grid": normal(2, 2, 2, 2)}, {"mode": "cubic"}),
    ("Gelu", (20, 23), {}, {}),
    ("Mish", (18, 23), {}, {}),
    ("RMSNormalization", (23, 24), {"scale": normal(5)}, {}),
    ("GroupNormalization", (21, 23), {"scale": normal(3), "bias": normal(3)}, {"num_groups": 1}),
    ("Attention", (23, 24), {"k": X, "v": X}, {"is_causal": 1}),
]
OLD = [
    ("ReduceSum", (7, 12), {}, {"axes": [1]}),
    ("Unsqueeze", (7, 12), {}, {"axes": [0, 2]}),
    ("Split", (7, 12), {}, {"outputs": 2, "split": [1, 2], "axis": 1}),
    ("Slice", (7, 9), {}, {"starts": [1], "ends": [3], "axes": [2]}),
    ("Pad", (7, 10), {}, {"pads": [0, 0, 1, 2] * 2, "value": 2.0}),
    ("Clip", (7, 10), {}, {"max": 0.5}),
    ("TopK", (7, 9), {}, {"outputs": 2, "k": 2}),
    ("Softmax", (7, 12), {}, {"axis": 3}),
    ("LogSoftmax", (11, 12), {}, {"axis": 1}),
    ("Upsample", (7, 8), {}, {"scales": [1.0, 1.0, 2.0, 3.0]}),
    ("Resize", (10, 10), {"scales": np.float32([1, 1, 2, 1.5])}, {"mode": "linear"}),
]


@pytest.mark.parametrize("case", [*NEW, *OLD], ids=lambda case: f"{case[0]}-{case[1][0]}")
@pytest.mark.parametrize("end", [0, 1])
def test_conversion_to_opset_17(case, end):
    operator, versions, weights, options = case
    model = single_node(operator, {"x": X} | weights, constants=weights, opset=versions[end], **options)
    rewritten = assert_equivalent(model, opsets.lower_opset if versions[0] > 17 else opsets.raise_opset, {"x": X})
    assert [each.version for each in rewritten.opset_import] == [17]
    onnx.checker.check_model(rewritten, full_check=True)


def test_subgraphs_and_functions_are_converted():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "local": 1]>
        g (float[n, 3] x, bool c) => (float[n, 1] y) <int64[1] axes = {1}> {
            y = If<
                then_branch = a () => (float[n, 1] high) { high = ReduceMax(x, axes) },
                else_branch = b () => (float[n, 1] low) { low = local.Least(x) }
            >(c)
        }
        <domain: "local", opset_import: ["": 18]>
        Least (a) => (b) {
            last = Constant<value_ints = [-1]>()
            b = ReduceMin(a, last)
        }""")
    samples = ({"x": normal(2, 3), "c": choice} for choice in (True, False))
    onnx.checker.check_model(assert_equivalent(model, opsets.lower_opset, *samples), full_check=True)


@pytest.mark.parametrize(
    ("operator", "inputs", "opset"),
    [("ReduceMax", {"x": X, "axes": [1]}, 18), ("StringConcat", {"a": ["a"], "b": ["b"]}, 20), ("Relu", {"x": X}, 17)],
)
def test_a_model_that_cannot_be_lowered_keeps_its_opset(operator, inputs, opset):
    model = single_node(operator, inputs, opset=opset)
    assert_refused(model, opsets.lower_opset)
    assert rewrite(model, opsets.lower_opset)[0].opset == opset
