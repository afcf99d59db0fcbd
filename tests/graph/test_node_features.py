import onnx
import pytest

from trtmatrix.graph import queries
from trtmatrix.graph.node_features import features_of_nodes


def nodes(body, opset=18, inputs="float[2,3,9,9] x", constants=""):
    text = f"g ({inputs}) => (float[] y) {f'<{constants}>' if constants else ''} {{ {body} }}"
    return {each.name: each for each in features_of_nodes(queries.from_text(text, opset))}


def features(*arguments, **keys):
    return nodes(*arguments, **keys)["y"].features


@pytest.mark.parametrize(
    ("body", "constants", "kind"),
    [
        ("y = ReduceMean(x, axes)", "int64[1] axes = {-1}", "constant"),
        ("axes = Constant <value_ints = [-1]> ()  y = ReduceMean(x, axes)", "", "constant"),
        ("a = Constant <value = int64[1] {-1}> ()  axes = Identity(a)  y = ReduceMean(x, axes)", "", "constant"),
        ("axes = Shape <start = 0, end = 1> (x)  y = ReduceMean(x, axes)", "", "not known"),
        (
            "m = ArgMax <keepdims = 0> (v)  axes = Unsqueeze(m, zero)  y = ReduceMean(x, axes)",
            "int64[1] zero = {0}",
            "a run-time input",
        ),
        ("y = ReduceMean(x)", "", "omitted"),
    ],
)
def test_an_input_is_a_constant_a_run_time_input_or_not_known(body, constants, kind):
    found = features(body, inputs="float[2,3,9,9] x, float[4] v", constants=constants)
    assert found.get("`axes`") == kind
    assert found.get("the sign of `axes`") == ("negative" if kind == "constant" else None)


def test_the_opset_is_that_of_the_operators_version():
    assert [features("y = Relu(x)", opset)["the opset"] for opset in (9, 13, 17, 23)] == [7, 13, 14, 14]


def test_an_omitted_attribute_has_its_default_value():
    omitted, given = features("y = Trilu(x)"), features("y = Trilu <upper = 1> (x)")
    assert omitted | {"`upper`": "given"} == given
    assert omitted["the value of `upper`"] == 1


@pytest.mark.parametrize(
    ("attributes", "state"),
    [
        ("kernel_shape = [4, 4], strides = [2, 2]", "whole"),
        ("kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1", "whole"),
        ("kernel_shape = [4, 4], strides = [2, 2], ceil_mode = 1", "cut short"),
        ("kernel_shape = [1, 1], strides = [3, 3], ceil_mode = 1", "past the input"),
    ],
)
def test_the_last_window_of_a_pool(attributes, state):
    assert features(f"y = AveragePool <{attributes}> (x)")["the last window"] == state


def test_what_depends_on_a_dynamic_size_is_left_out():
    found = features("y = MaxPool <kernel_shape = [2, 2], ceil_mode = 1> (x)", inputs="float[2,3,h,w] x")
    assert (found["the shape"], found["the rank"], "the last window" in found) == ("dynamic", 4, False)


def test_the_nodes_of_subgraphs_and_local_functions_are_found():
    branches = "then_branch = a () => (float[] t) { t = Erf(x) }, else_branch = b () => (float[] e) { e = Neg(x) }"
    found = nodes(f"y = If <{branches}> (c)", inputs="float[2] x, bool c")
    assert {name: each.features["the type"] for name, each in found.items()} == {
        "y": "bool",
        "t": "float",
        "e": "float",
    }
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "mine" : 1]> g (float[2] x) => (float[2] y) { y = mine.Twice(x) }
        <domain: "mine", opset_import: ["" : 17]> Twice (a) => (b) { b = Add(a, a) }
    """)
    assert [(each.operator, "the type" in each.features) for each in features_of_nodes(model)] == [
        ("mine.Twice", False),
        ("Add", True),
    ]


@pytest.mark.parametrize(("source", "kind"), [("x", "dynamic"), ("padded", None)])
def test_an_axis_that_shape_inference_gave_up_on_is_not_called_dynamic(source, kind):
    body = f"pads = Abs(amounts)  padded = Pad(x, pads)  y = Conv({source}, w)"
    found = features(body, inputs="float[1,c,5] x, float[1,2,1] w", constants="int64[6] amounts = {0, 0, 1, 0, 0, 1}")
    assert (found["the rank"], found.get("the channel axis")) == (3, kind)


def test_the_rank_is_known_after_a_reshape_to_a_computed_shape():
    body = "s = Shape(x)  sizes = Concat <axis = 0> (s, one)  r = Reshape(x, sizes)  y = Relu(r)"
    assert features(body, inputs="float[n,4] x", constants="int64[1] one = {1}", opset=11)["the rank"] == 3
