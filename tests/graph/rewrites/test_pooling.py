import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal, operators
from support.rewriting import assert_equivalent, assert_refused, rewrite, single_node
from trtmatrix.graph.rewrites import pooling


@st.composite
def pools(draw, operator, dtypes=(np.float32,), outputs=1, **fixed):
    """Return a model and its samples. No window holds only padding."""
    rank = draw(st.integers(1, 3))
    kernel, dilations = draw(integers(2, 3, 1)) + draw(integers(1, 3, rank - 1)), draw(integers(1, 2, rank))
    attributes = {"kernel_shape": kernel, "strides": draw(integers(1, 3, rank)), "dilations": dilations}
    attributes |= {"ceil_mode": draw(st.integers(0, 1)), "pads": [draw(st.integers(0, k - 1)) for k in kernel * 2]}
    if "ceil_mode" not in fixed and draw(st.integers(0, 3)) == 3:
        auto_pad = draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        strides = list(map(min, attributes["strides"], kernel))
        attributes = {"kernel_shape": kernel, "strides": strides, "auto_pad": auto_pad}
    extra = {"AveragePool": ("count_include_pad", 0, 1), "LpPool": ("p", 1, 3), "MaxPool": ("storage_order", 0, 1)}
    attributes[extra[operator][0]] = draw(st.integers(*extra[operator][1:]))
    sizes, dtype, is_dynamic = draw(integers(5, 8, rank)), draw(st.sampled_from(dtypes)), draw(st.booleans())
    samples = [{"x": normal(2, 2, *(size + more for size in sizes), dtype=dtype)} for more in range(1 + 2 * is_dynamic)]
    dynamic = ["x"] * is_dynamic
    return single_node(operator, samples[0], dynamic=dynamic, outputs=outputs, opset=22, **attributes | fixed), samples


@settings(max_examples=30)
@given(pools("AveragePool"))
def test_average_pool(case):
    assert "AveragePool" not in operators(assert_equivalent(case[0], pooling.expand_average_pool, *case[1]))


@settings(max_examples=20)
@given(pools("MaxPool", (np.float32, np.float16, np.int8)))
def test_max_pool(case):
    assert "MaxPool" not in operators(assert_equivalent(case[0], pooling.expand_max_pool, *case[1], rtol=0, atol=0))


@settings(max_examples=15)
@given(pools("MaxPool", outputs=2))
def test_max_pool_indices_are_those_of_the_first_of_equal_elements(case):
    assert_equivalent(case[0], pooling.expand_max_pool, *({"x": each["x"].round()} for each in case[1]))


@settings(max_examples=15)
@given(pools("LpPool"))
def test_lp_pool(case):
    assert_equivalent(case[0], pooling.expand_lp_pool, *case[1])


@settings(max_examples=40)
@given(st.one_of([pools(operator, ceil_mode=1) for operator in ("AveragePool", "MaxPool", "LpPool")]))
def test_ceil_mode(case):
    assume(not rewrite(case[0], pooling.replace_ceil_mode)[1])
    rewritten = assert_equivalent(case[0], pooling.replace_ceil_mode, *case[1])
    assert "no ceil_mode" in assert_refused(rewritten, pooling.replace_ceil_mode)


@pytest.mark.parametrize("dynamic", [[], ["x"]])
@pytest.mark.parametrize(("opset", "stride", "dilation"), [(11, 1, 1), (19, 2, 2), (19, 20, 1)])
@pytest.mark.parametrize("rule", [pooling.expand_average_pool, pooling.expand_max_pool])
def test_long_windows(rule, opset, stride, dilation, dynamic):
    sample = {"x": normal(1, 2, 200, 3)}
    attributes = {"kernel_shape": [45, 2], "strides": [stride, 1], "pads": [7, 0, 30, 1]}
    attributes |= {"dilations": [dilation, 1]} if dilation > 1 else {}
    assert_equivalent(single_node(*rule.operators, sample, dynamic=dynamic, opset=opset, **attributes), rule, sample)


@pytest.mark.parametrize("opset", [9, 10])
def test_large_window_in_an_old_opset_and_half_precision(opset):
    sample = {"x": normal(1, 1, 640, 330, dtype=np.float16) + 300}
    model = single_node("AveragePool", sample, opset=opset, kernel_shape=[320, 320], strides=[320, 5])
    assert assert_equivalent(model, pooling.expand_average_pool, sample, rtol=2e-3).ByteSize() < 30_000


@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool"])
@pytest.mark.parametrize(("shape", "kernel"), [((5,), [5]), ((4, 7), [4, 5]), ((3, 3, 2), [2, 3, 2])])
def test_single_window(operator, shape, kernel):
    sample = {"x": normal(2, 3, *shape)}
    model = single_node(operator, sample, opset=9, kernel_shape=kernel, strides=kernel)
    assert f"Global{operator}" in operators(assert_equivalent(model, pooling.pool_globally, sample))


@pytest.mark.parametrize(("shape", "p"), [((4,), 1), ((3, 4), 2), ((2, 3, 2), 3)])
def test_global_lp_pool(shape, p):
    sample = {"x": normal(2, 3, *shape)}
    assert_equivalent(single_node("GlobalLpPool", sample, dynamic=["x"], p=p), pooling.expand_lp_pool, sample)


@settings(max_examples=15)
@given(st.integers(1, 3), st.booleans(), st.booleans(), st.sampled_from([9, 11, 22]))
def test_max_unpool(rank, has_shape, is_dynamic, opset):
    x = normal(2, 2, *[3] * rank)
    indices = np.random.default_rng(0).permutation(4 * 6**rank)[: x.size].reshape(x.shape)
    sample = {
        "x": x,
        "indices": indices,
    } | ({"shape": [2, 2, *[7] * rank]} if has_shape else {})
    attributes = {"kernel_shape": [3] * rank, "strides": [2] * rank, "pads": [1] * rank + [0] * rank}
    dynamic = ["x", "indices"] * is_dynamic
    model = single_node("MaxUnpool", sample, constants=["shape"], dynamic=dynamic, opset=opset, **attributes)
    assert_equivalent(model, pooling.expand_max_unpool, sample)


def test_indices_are_dropped_only_if_nothing_reads_them():
    sample = {"x": normal(1, 2, 4)}
    model = single_node("MaxPool", sample, outputs=2, kernel_shape=[2])
    assert "is used" in assert_refused(model, pooling.drop_max_pool_indices)
    model.graph.output.pop()
    rewritten = assert_equivalent(model, pooling.drop_max_pool_indices, sample)
    assert "no indices" in assert_refused(rewritten, pooling.drop_max_pool_indices)


def test_pool_in_a_branch():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        g (bool c, float[n,2,w] x) => (float[n,2,v] y) {
            y = If(c) <
                then_branch = a () => (float[n,2,v] p) { p = MaxPool <kernel_shape = [2], dilations = [2]> (x) },
                else_branch = b () => (float[n,2,v] q) { q = MaxPool <kernel_shape = [3], pads = [1, 0]> (x) }
            >
        }
    """)
    assert_equivalent(model, pooling.expand_max_pool, *({"c": c, "x": normal(1, 2, 5 + c)} for c in (False, True)))


@pytest.mark.parametrize(
    ("rule", "attributes", "reason"),
    [
        (pooling.pool_globally, {"kernel_shape": [3]}, "several windows"),
        (pooling.pool_globally, {"kernel_shape": [5], "pads": [0, 1]}, "padding"),
        (pooling.expand_average_pool, {"kernel_shape": [5]}, "larger than its padded input"),
        (pooling.expand_average_pool, {"kernel_shape": [1]}, "one element"),
        (pooling.expand_average_pool, {"kernel_shape": [2], "dilations": [5], "pads": [1, 1]}, "only padding"),
        (pooling.expand_max_pool, {"kernel_shape": [2], "dilations": [5], "pads": [1, 1]}, "only padding"),
        (pooling.expand_max_pool, {"kernel_shape": [1], "strides": [4], "auto_pad": "SAME_UPPER"}, "negative padding"),
        (pooling.expand_max_pool, {"kernel_shape": [3], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1}, "ceil"),
        (
            pooling.replace_ceil_mode,
            {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1, "count_include_pad": 1},
            "a part of the padding",
        ),
    ],
)
def test_refusals(rule, attributes, reason):
    assert reason in assert_refused(
        single_node(rule.operators[0], {"x": normal(1, 1, 4)}, opset=22, **attributes), rule
    )


@pytest.mark.parametrize("rule", [pooling.replace_ceil_mode, pooling.expand_max_pool])
def test_sizes_that_count_a_dropped_window_are_corrected(rule):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        g (float[n,2,4] x) => (float[n,2,3] y) {
            pooled = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)
            y = Relu(pooled)
        }
    """)
    rewritten = assert_equivalent(model, rule, {"x": normal(1, 2, 4)})
    assert [each.dim_param or each.dim_value for each in rewritten.graph.output[0].type.tensor_type.shape.dim] == [
        "n",
        2,
        2,
    ]
