import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, rewrite, run, single_node
from support.tensors import axis_of, integers, normal, operators_of, shapes
from trtmatrix.graph.rewrites import reductions

SUMS = ["ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum"]


def axes_of(shape):
    return st.lists(axis_of(shape), min_size=1, unique_by=lambda axis: axis % len(shape))


@settings(max_examples=30)
@given(st.sampled_from(reductions.list_reduced_axes.operators), shapes(0), st.integers(0, 1), st.integers(0, 1))
def test_a_reduction_without_axes(operator, shape, keepdims, noop):
    sample = {"x": normal(*shape, mean=9 * (operator == "ReduceLogSum")), "axes": np.zeros(0, np.int64)}
    model = single_node(operator, sample, opset=18, keepdims=keepdims, noop_with_empty_axes=noop)
    assert_equivalent(model, reductions.list_reduced_axes, sample)


@settings(max_examples=30)
@given(st.data(), st.sampled_from([*SUMS, "ReduceLogSumExp"]), shapes(), st.integers(0, 1), st.booleans())
def test_reductions_as_sums(data, operator, shape, keepdims, is_dynamic):
    sample = {"x": normal(*shape, mean=200 * ("Log" in operator)), "axes": data.draw(axes_of(shape))}
    model = single_node(operator, sample, constants=["axes"], dynamic=["x"] * is_dynamic, opset=18, keepdims=keepdims)
    rule = reductions.reduce_by_sum if operator in SUMS else reductions.expand_log_sum_exp
    assert operator not in operators_of(assert_equivalent(model, rule, sample))


def test_log_sum_exp_of_infinities():
    sample = {"x": np.array([[-np.inf, -np.inf], [np.inf, 1], [-np.inf, 2]], np.float32)}
    context, _ = rewrite(single_node("ReduceLogSumExp", sample, axes=[1], keepdims=0), reductions.expand_log_sum_exp)
    assert run(ir.to_proto(context.model), sample)[0].tolist() == [-np.inf, np.inf, 2]


def test_computed_axes_are_refused():
    model = single_node("ReduceMean", {"x": normal(2, 3), "axes": [1]}, opset=18)
    assert "not a constant" in assert_refused(model, reductions.reduce_by_sum)
    assert "not a constant" in assert_refused(model, reductions.list_reduced_axes)


@settings(max_examples=15)
@given(st.data(), st.sampled_from(["ArgMax", "ArgMin"]), shapes(), st.integers(0, 1), st.booleans())
def test_the_last_index(data, operator, shape, keepdims, is_dynamic):
    sample, axis = {"x": integers(0, 1, *shape, dtype=np.int32)}, data.draw(axis_of(shape))
    model = single_node(operator, sample, dynamic=["x"] * is_dynamic, axis=axis, keepdims=keepdims, select_last_index=1)
    assert_equivalent(model, reductions.search_from_the_end, sample)


@settings(max_examples=30)
@given(
    st.data(),
    shapes(1, 3, 7),
    st.sampled_from([("CumSum", False), ("CumProd", False), ("CumProd", True)]),
    st.sampled_from([np.float32, np.int64]),
    st.fixed_dictionaries({"exclusive": st.integers(0, 1), "reverse": st.integers(0, 1)}),
)
def test_accumulations(data, shape, form, dtype, attributes):
    operator, is_dynamic = form
    sample = {"x": normal(*shape, spread=3, dtype=dtype), "axis": data.draw(axis_of(shape))}
    model = single_node(operator, sample, constants=["axis"], dynamic=["x"] * is_dynamic, opset=26, **attributes)
    assert_equivalent(model, reductions.accumulate_by_scan if is_dynamic else reductions.accumulate_by_doubling, sample)


@pytest.mark.parametrize("start", ["Mul", "ReduceSum"])
@pytest.mark.parametrize("rows", ["n", "m", "1"])
def test_a_product_moves_before_equal_reshapes(start, rows):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 13]>
        g (float[n, 6] a, float[{rows}, 6] b) => (float[?, 2] y)
        <int64[3] heads = {{-1, 2, 3}}, int64[1] last = {{2}}> {{
            first = Reshape(a, heads)
            second = Reshape(b, heads)
            product = Mul(first, second)
            y = ReduceSum<keepdims = 0>(product, last)
        }}""")
    if rows == "n":
        sample = {"a": normal(4, 6), "b": normal(4, 6, seed=1)}
        rewritten = assert_equivalent(model, reductions.multiply_before_reshape, sample, operator=start)
        assert [node.op_type for node in rewritten.graph.node] == ["Mul", "Reshape", "ReduceSum"]
    else:
        assert_refused(model, reductions.multiply_before_reshape, operator=start)


@settings(max_examples=8)
@given(st.sampled_from(["ArgMax", "ArgMin"]), st.integers(-1, 0), st.integers(0, 1), st.integers(0, 1))
def test_the_index_in_a_vector(operator, axis, keepdims, last):
    sample = {"x": normal(9).round()}
    model = single_node(operator, sample, axis=axis, keepdims=keepdims, select_last_index=last)
    assert_equivalent(model, reductions.search_in_a_matrix, sample)


@settings(max_examples=15)
@given(st.sampled_from(["GlobalAveragePool", "GlobalMaxPool"]), shapes(3, 5), st.sampled_from([11, 18]), st.booleans())
def test_global_pool(operator, shape, opset, is_dynamic):
    model = single_node(operator, {"x": normal(*shape)}, opset=opset, dynamic=["x"] * is_dynamic)
    assert_equivalent(model, reductions.global_pool_as_reduction, {"x": normal(*shape)})
