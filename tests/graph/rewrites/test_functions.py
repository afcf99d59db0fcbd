import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, single_node
from support.tensors import integers, normal, operators_of, shapes
from trtmatrix.graph.rewrites import functions


def test_a_local_function_is_inlined_wherever_it_is_called():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17, "local": 1]>
        g (float[n] x) => (float[n] y) {
            half = local.Leaky<slope = 0.5>(x)
            y = local.Leaky<slope = 0.1>(half)
        }
        <domain: "local", opset_import: ["": 17]>
        Leaky <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")
    rewritten = assert_equivalent(model, functions.inline_function, {"x": normal(5)})
    assert operators_of(rewritten) == {"LeakyRelu"}
    assert not rewritten.functions
    assert_refused(model, functions.expand_function)
    assert_refused(rewritten, functions.inline_function)


@settings(max_examples=15)
@given(shapes(0), st.sampled_from(["Celu", "HardSwish", "Mish", "Selu", "Shrink", "Softsign"]), st.booleans())
def test_activations(shape, operator, is_dynamic):
    sample = {"x": normal(*shape, spread=3)}
    model = single_node(operator, sample, dynamic=["x"] * is_dynamic, opset=18)
    assert not {operator, "CastLike"} & operators_of(assert_equivalent(model, functions.expand_function, sample))


@settings(max_examples=25)
@given(
    st.sampled_from([("NegativeLogLikelihoodLoss", 1), ("SoftmaxCrossEntropyLoss", 1), ("SoftmaxCrossEntropyLoss", 2)]),
    shapes(0, 2),
    st.sampled_from([13, 18]),
    st.booleans(),
    st.booleans(),
    st.fixed_dictionaries(
        {"reduction": st.sampled_from(["none", "sum", "mean"]), "ignore_index": st.sampled_from([None, 1, -100])}
    ),
)
def test_losses(form, sizes, opset, has_weights, is_dynamic, attributes):
    labels = integers(0, 3, 3, *sizes)
    labels[0], labels[1] = attributes["ignore_index"] or 0, 2
    sample = {"x": normal(3, 4, *sizes, spread=5), "labels": labels}
    sample["weights"] = normal(4, mean=5) if has_weights else None
    options = {"dynamic": ["x", "labels"] * is_dynamic, "outputs": form[1], "opset": opset}
    model = single_node(form[0], sample, **options, **attributes)
    rewritten = assert_equivalent(model, functions.expand_function, sample, in_python=True)
    assert not {"LogSoftmax", "NegativeLogLikelihoodLoss"} & operators_of(rewritten)


@settings(max_examples=10)
@given(st.integers(0, 1), st.sampled_from([0, 4]), st.booleans(), st.booleans())
def test_rotary_embedding(interleaved, rotated, is_packed, is_dynamic):
    sample = {"x": normal(2, 3, 16) if is_packed else normal(2, 2, 3, 8)}
    sample |= {"cos": normal(9, (rotated or 8) // 2), "sin": normal(9, (rotated or 8) // 2, seed=1)}
    sample["positions"] = integers(0, 8, 2, 3)
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "num_heads": 2 if is_packed else None}
    model = single_node("RotaryEmbedding", sample, dynamic=["x", "positions"] * is_dynamic, opset=23, **attributes)
    assert_equivalent(model, functions.expand_function, sample)


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    ("operator", "sample", "options"),
    [
        ("LogCumSumExp", {"x": normal(2, 5, spread=50)}, {"axis": 1}),
        ("CausalConvWithState", {"x": normal(2, 3, 5), "w": normal(3, 1, 2)}, {"outputs": 2, "activation": "silu"}),
        ("GroupedMatMul", {"x": normal(4, 3), "w": normal(2, 3, 5), "groups": integers(0, 1, 4, 2)}, {}),
        ("SwiGLU", {"a": normal(2, 3), "b": normal(2, 3, seed=1)}, {"alpha": 0.5}),
        (
            "LinearAttention",
            {name: normal(2, 3, 4, seed=seed) for seed, name in enumerate("qkv")},
            {"outputs": 2, "q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"},
        ),
    ],
)
def test_new_operators(operator, sample, options, is_dynamic):
    model = single_node(operator, sample, dynamic=list(sample)[:1] * is_dynamic, opset=29, **options)
    rewritten = assert_equivalent(model, functions.expand_function, sample, in_python=True)
    assert not {operator, "Swish", "CastLike"} & operators_of(rewritten)


@pytest.mark.parametrize("operator", ["Softplus", "Bernoulli", "Abs"])
def test_operators_without_a_good_definition(operator):
    assert_refused(single_node(operator, {"x": normal(3)}, opset=18), functions.expand_function)
