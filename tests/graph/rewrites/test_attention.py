import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, single_node
from support.tensors import normal, operators_of
from trtmatrix.graph.rewrites import attention


@settings(max_examples=30)
@given(
    st.sampled_from([(1, 1), (2, 2), (4, 2), (3, 1)]),
    st.sampled_from(["none", "past", "lengths"]),
    st.sampled_from([None, "bool", "float", "short"]),
    st.booleans(),
    st.booleans(),
    st.fixed_dictionaries(
        {},
        optional={
            "is_causal": st.just(1),
            "scale": st.just(0.3),
            "softcap": st.just(1.5),
            "qk_matmul_output_mode": st.integers(0, 3),
            "left_window_size": st.integers(0, 2),
            "right_window_size": st.integers(0, 2),
        },
    ),
)
def test_attention(heads, cache, mask, is_packed, is_dynamic, attributes):
    def projection(count, tokens, width, seed):
        return normal(*((2, tokens, count * width) if is_packed else (2, count, tokens, width)), seed=seed)

    (queries, groups), keys = heads, 4 + 2 * (cache == "past")
    masks = {"bool": normal(2, 1, 3, keys) > 0.3, "float": normal(3, keys), "short": normal(3, keys - 1)}
    sample = {
        "q": projection(queries, 3, 4, 0),
        "k": projection(groups, 4, 4, 1),
        "v": projection(groups, 4, 5, 2),
        "mask": masks.get(mask),
        "past_k": normal(2, groups, 2, 4) if cache == "past" else None,
        "past_v": normal(2, groups, 2, 5) if cache == "past" else None,
        "lengths": [3, 2] if cache == "lengths" else None,
    }
    attributes = attributes | ({"q_num_heads": queries, "kv_num_heads": groups} if is_packed else {})
    if "softcap" in attributes:  # In mode 0 onnx.reference returns the capped products, against the specification.
        attributes["qk_matmul_output_mode"] = attributes.get("qk_matmul_output_mode") or 1
    model = single_node("Attention", sample, dynamic=list(sample) * is_dynamic, outputs=4, opset=25, **attributes)
    with np.errstate(all="ignore"):
        rewritten = assert_equivalent(model, attention.expand_attention, sample, in_python=True)
    assert "Attention" not in operators_of(rewritten)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_attention_agrees_with_onnx_runtime(dtype):
    samples = [
        {name: normal(batch, 2, tokens, 8, dtype=dtype, seed=seed) for seed, name in enumerate("qkv")}
        for batch, tokens in ((1, 5), (3, 1))
    ]
    model = single_node("Attention", samples[0], dynamic="qkv", opset=23, is_causal=1)
    assert_equivalent(model, attention.expand_attention, *samples, atol=5e-3)
