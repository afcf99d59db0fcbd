import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from support.rewriting import assert_equivalent, assert_refused, rewrite, run, single_node
from support.tensors import normal
from trtmatrix.graph.queries import from_text
from trtmatrix.graph.rewrites import reshapes


def reshape(source, target, result):
    return from_text(
        f"""g (float[{source}] x) => (float[{result}] y) <int64[{target.count(",") + 1}] s = {{{target}}}>
        {{ t = Reshape(x, s) y = Relu(t) }}""",
        13,
    )


@settings(max_examples=25)
@given(array_shapes(min_dims=1, max_dims=5, max_side=3), st.data())
def test_a_frozen_size_follows_its_axis(shape, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    target = [int(np.prod(shape[:axis]))] * (axis > 0) + [shape[axis], int(np.prod(shape[axis + 1 :]))]
    source = ",".join("n" if each == axis else str(size) for each, size in enumerate(shape))
    model = reshape(source, ",".join(map(str, target)), ",".join("?" * len(target)))
    rewritten = assert_equivalent(model, reshapes.free_reshape_size, {"x": normal(*shape)})
    larger = normal(*shape[:axis], 5, *shape[axis + 1 :])
    np.testing.assert_array_equal(run(rewritten, {"x": larger})[0].ravel(), larger.clip(0).ravel())


@pytest.mark.parametrize(
    ("rule", "source", "target", "result"),
    [
        (reshapes.free_reshape_size, "n,4,2,2", "1,16", "n,16"),
        (reshapes.copy_batch_into_reshape, "n,4,2,2", "1,-1", "n,16"),
        (reshapes.copy_batch_into_reshape, "n,4,h,w", "1,4,4", "n,4,4"),
    ],
)
def test_a_batch_of_one_becomes_dynamic(rule, source, target, result):
    rewritten = assert_equivalent(reshape(source, target, result), rule, {"x": normal(1, 4, 2, 2)})
    assert run(rewritten, {"x": normal(3, 4, 2, 2)})[0].shape[0] == 3
    assert rewritten.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "n"


def test_a_reshape_that_joins_the_batch_is_kept():
    model = reshape("n,4", "1,-1", "1,m")
    assert "join the batch" in assert_refused(model, reshapes.copy_batch_into_reshape, {"x": normal(1, 4)})
    assert_refused(model, reshapes.free_reshape_size)


@pytest.mark.parametrize(("source", "target"), [((2, 3), [3, 2]), ((0, 3, 4), [3, 4, 0]), ((), [1])])
def test_allowzero(source, target):
    sample = {"x": normal(*source), "shape": np.array(target)}
    model = single_node("Reshape", sample, constants=["shape"], allowzero=1)
    assert_equivalent(model, reshapes.reshape_without_allowzero, sample)


def test_allowzero_stays_where_a_size_may_be_zero():
    model = single_node("Reshape", {"x": normal(2, 3), "shape": [3, 2]}, dynamic=["x"], allowzero=1)
    assert_refused(model, reshapes.reshape_without_allowzero)


@settings(max_examples=15)
@given(array_shapes(min_dims=0, max_dims=5, max_side=2), st.sampled_from([11, 13]))
def test_squeeze(shape, opset):
    sample = {"x": normal(*shape)}
    assert_equivalent(single_node("Squeeze", sample, opset=opset), reshapes.squeeze_with_axes, sample)


def test_squeeze_keeps_a_dynamic_axis_only_if_the_declared_rank_has_it():
    text = "g (float[n,1,3] x) => (float[{}] y) {{ t = Squeeze(x) y = Relu(t) }}"
    context, _ = rewrite(from_text(text.format("n,3"), 13), reshapes.squeeze_with_axes)
    assert run(ir.to_proto(context.model), {"x": normal(1, 1, 3)})[0].shape == (1, 3)
    assert "keeps a dynamic axis" in context.notes[0]
    assert_refused(from_text(text.format("3"), 13), reshapes.squeeze_with_axes)


@pytest.mark.parametrize(("operator", "result"), [("Squeeze", "2,3"), ("Unsqueeze", "2,1,1,3")])
def test_computed_axes(operator, result):
    model = from_text(f"g (float[2,1,3] x, int64[1] a) => (float[{result}] y) {{ y = {operator}(x, a) }}", 13)
    assert_equivalent(model, reshapes.reshape_to_declared_shape, {"x": normal(2, 1, 3), "a": np.array([1])})
