import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, single_node
from support.tensors import integers, normal, shapes
from trtmatrix.graph.rewrites import fused, fused_attention


def vendor_node(operator, sample, outputs=("y",), **options):
    """ONNX infers nothing for such a node, so its outputs have no type. An empty name leaves an output out."""
    model = single_node(operator, sample, domain="com.microsoft", **options)
    model.graph.node[0].output[:] = outputs
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name)
    return model


def assert_unfused(model, rule, *samples):
    assert {node.domain for node in assert_equivalent(model, rule, *samples, atol=1e-4).graph.node} == {""}


@settings(max_examples=15)
@given(st.booleans(), st.booleans(), st.sampled_from([13, 17]), st.sampled_from([(2, 3, 8), (1, 3, 8), (3, 8)]))
def test_skip_normalization(is_simplified, has_bias, opset, skip):
    sample = {"x": normal(2, 3, 8), "skip": normal(*skip, seed=1), "gamma": normal(8)}
    sample |= ({} if is_simplified else {"beta": normal(8, seed=1)}) | {"bias": normal(8, seed=2) if has_bias else None}
    operator = f"Skip{'Simplified' * is_simplified}LayerNormalization"
    model = vendor_node(operator, sample, ["y", "", "", "sum"], opset=opset, epsilon=0.1)
    assert_unfused(model, fused.unfuse_skip_normalization, sample)


def test_the_statistics_of_a_skip_normalization_are_refused():
    sample = {"x": normal(2, 3, 8), "skip": normal(2, 3, 8), "gamma": normal(8)}
    model = vendor_node("SkipLayerNormalization", sample, ["y", "mean"])
    assert "'mean' is used" in assert_refused(model, fused.unfuse_skip_normalization)


@settings(max_examples=12)
@given(st.booleans(), st.booleans(), st.sampled_from([None, (2, 3), (1, 3)]), st.sampled_from([12, 17]))
def test_embedding(has_segments, has_mask, places, opset):
    sample = {
        "tokens": integers(0, 8, 2, 3, dtype=np.int32),
        "segments": integers(0, 1, 2, 3, dtype=np.int32) if has_segments else None,
        "words": normal(9, 4),
        "places": normal(5, 4),
        "kinds": normal(2, 4) if has_segments else None,
        "gamma": normal(4),
        "beta": normal(4, seed=1),
        "mask": np.array([[1, 1, 1], [1, 0, 0]], np.int32) if has_mask else None,
        "indices": places and integers(0, 4, *places, dtype=np.int32),
    }
    model = vendor_node("EmbedLayerNormalization", sample, ["y", "lengths", "sum"], dynamic=["tokens"], opset=opset)
    assert_unfused(model, fused.unfuse_embedding, sample)


@settings(max_examples=12)
@given(shapes(), st.sampled_from([("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)]))
def test_gelu(shape, form):
    sample = {"x": normal(*shape, spread=3)} | ({"bias": normal(shape[-1], seed=1)} if form[1] else {})
    assert_unfused(vendor_node(form[0], sample), fused.unfuse_gelu, sample)


@settings(max_examples=15)
@given(
    st.integers(3, 4), st.dictionaries(st.sampled_from(["transA", "transB", "transBatchA", "transBatchB"]), st.just(1))
)
def test_matmul(rank, attributes):
    sample = {"a": normal(*[3] * rank), "b": normal(*[3] * rank, seed=1)}
    assert_unfused(vendor_node("FusedMatMul", sample, alpha=0.5, **attributes), fused.unfuse_matmul, sample)


ACTIVATIONS = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.3], "HardSigmoid": [0.3, 0.4]}


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "Elu", "ThresholdedRelu", "Softplus", "Softsign"])
def test_gemm(activation):
    sample = {"a": normal(2, 3), "b": normal(4, 3), "c": normal(4)}
    numbers = ACTIVATIONS.get(activation, [0.3] * ("Soft" not in activation))
    attributes = dict(zip(["activation_alpha", "activation_beta"], numbers, strict=False))
    model = vendor_node("FusedGemm", sample, activation=activation, transB=1, beta=2.0, **attributes)
    assert_unfused(model, fused.unfuse_gemm, sample)


@pytest.mark.parametrize(("activation", "numbers"), [*ACTIVATIONS.items(), ("Clip", [-0.5, 1.0])])
@pytest.mark.parametrize("has_summand", [False, True])
def test_convolution(activation, numbers, has_summand):
    sample = {"x": normal(1, 2, 4, 4), "w": normal(3, 2, 3, 3), "b": normal(3)}
    sample["z"] = normal(1, 3, 4, 4) if has_summand else None
    model = vendor_node("FusedConv", sample, activation=activation, activation_params=numbers or None, pads=[1] * 4)
    assert_unfused(model, fused.unfuse_convolution, sample)


@pytest.mark.parametrize(
    ("operator", "sample"),
    [
        ("Trilu", {"x": normal(3, 4)}),
        ("GatherND", {"x": normal(3, 4), "indices": [[2], [0]]}),
        ("GridSample", {"x": normal(1, 2, 3, 3), "grid": normal(1, 2, 2, 2)}),
        ("QuantizeLinear", {"x": normal(3, 4), "scale": np.float32(0.1), "zero": np.int8(3)}),
        ("DequantizeLinear", {"x": np.int8([[1, -9]]), "scale": np.float32([0.1, 2]), "zero": np.int8([3, 0])}),
    ],
)
def test_a_standard_operator_in_the_wrong_domain(operator, sample):
    assert_unfused(vendor_node(operator, sample), fused.use_standard_domain, sample)
    assert_refused(vendor_node(operator, sample, opset=10), fused.use_standard_domain)


def masks(keys):
    visible = np.arange(keys) < np.array([[keys], [2]])
    by_query = (normal(2, 3, keys) > 0) | (np.arange(keys) == 0)
    return st.sampled_from([None, *map(np.int32, ([keys, 2], visible, by_query))])


OPTIONS = st.fixed_dictionaries(
    {"num_heads": st.integers(1, 2)},
    optional={"unidirectional": st.just(1), "scale": st.just(0.3), "mask_filter_value": st.just(-3.0)},
)


@settings(max_examples=40)
@given(st.data(), OPTIONS, st.booleans(), st.booleans(), st.booleans())
def test_attention(data, attributes, has_past, has_added, is_dynamic):
    heads, keys, widths = attributes["num_heads"], 3 + 2 * has_past, [4, 4, 4 if has_past else 6]
    starts = st.just(np.int32([keys, 3, 0, 1])) if "unidirectional" not in attributes else st.nothing()
    sample = {
        "x": normal(2, 3, 5),
        "weights": normal(5, sum(widths)),
        "bias": normal(sum(widths)),
        "mask": data.draw(masks(keys) | starts),
        "past": normal(2, 2, heads, 2, 4 // heads) if has_past else None,
        "added": normal(2, heads, 3, keys) if has_added and not has_past else None,
    }
    options = {"dynamic": ["x", "mask"] * is_dynamic, "qkv_hidden_sizes": None if has_past else widths}
    model = vendor_node("Attention", sample, ["y", "present"][: 1 + has_past], **options, **attributes)
    assert_unfused(model, fused_attention.unfuse_attention, sample)


@settings(max_examples=40)
@given(st.data(), OPTIONS, st.sampled_from(["self", "past", "cross", "heads"]), st.booleans(), st.booleans())
def test_multi_head_attention(data, attributes, form, has_bias, has_added):
    heads, tokens = attributes["num_heads"], 3 if form in ("self", "past") else 4
    keys, shape = tokens + 2 * (form == "past"), (2, heads, tokens, 4 // heads) if form == "heads" else (2, tokens, 4)
    sample = {
        "q": normal(2, 3, 4),
        "k": normal(*shape, seed=1),
        "v": normal(*shape, seed=2),
        "bias": normal(12) if has_bias else None,
        "mask": data.draw(masks(keys)),
        "added": normal(2, heads, 3, keys) if has_added else None,
    }
    if form == "past":
        sample |= {name: normal(2, heads, 2, 4 // heads, seed=seed) for seed, name in enumerate(["past_k", "past_v"])}
    model = vendor_node("MultiHeadAttention", sample, ["y", "k2", "v2"] if form == "past" else ["y"], **attributes)
    if tokens != 3 and "unidirectional" in attributes:
        assert_refused(model, fused_attention.unfuse_multi_head_attention)
    else:
        assert_unfused(model, fused_attention.unfuse_multi_head_attention, sample)


@settings(max_examples=15)
@given(st.integers(0, 1), st.sampled_from([0, 4, 8]), st.booleans(), st.booleans())
def test_rotary_embedding(interleaved, rotated, is_packed, is_offset):
    sample = {"x": normal(2, 3, 16) if is_packed else normal(2, 2, 3, 8)}
    sample["positions"] = [4] if is_offset else integers(0, 8, 2, 3)
    sample |= {"cos": normal(9, (rotated or 8) // 2), "sin": normal(9, (rotated or 8) // 2, seed=1)}
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "num_heads": 2 if rotated else None}
    model = vendor_node("RotaryEmbedding", sample, **attributes)
    assert_unfused(model, fused_attention.unfuse_rotary_embedding, sample)
