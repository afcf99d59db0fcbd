import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from support.rewriting import assert_equivalent, assert_refused
from trtmatrix.graph.queries import from_text, operators
from trtmatrix.graph.rewrites.masks import apply_mask_with_where

ASSIGN = "y = ScatterND(x, at, new)"


def masked(nodes, rank=1):
    """`picked` is x[x > 0], and `rows` is table[x > 0] for a table with a last axis of 3."""
    axes = ",".join("abc"[:rank])
    return from_text(
        f"""g (float[{axes}] x, float[{axes},3] table, float[27] source) => (y)
        <float zero = {{0}}, int64 i0 = {{0}}, int64 i1 = {{1}}, int64[1] v0 = {{0}}, int64[1] v1 = {{1}},
            int64[1] last = {{-1}}, int64[2] column = {{-1, 1}}, float[3] three = {{1, 2, 3}}> {{
            mask = Greater(x, zero) found = NonZero(mask) at = Transpose(found)
            picked = GatherND(x, at) rows = GatherND(table, at)
            shape = Shape(at) count = Gather(shape, i0) counts = Unsqueeze(count, v0)
            {nodes}
        }}""",
        13,
    )


def sample(shape, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-9, 2.9, shape)
    x.flat[0] = 1.5
    inputs = {"x": x, "table": random.normal(size=(*shape, 3)), "source": random.normal(size=27)}
    return {name: value.astype(np.float32) for name, value in inputs.items()}


@pytest.mark.parametrize(
    "nodes",
    [
        f"new = Log(picked) {ASSIGN}",
        f"flat = Reshape(picked, last) t = Sqrt(flat) new = Slice(t, v0, counts, v0) {ASSIGN}",
        f"new = Slice(source, v0, counts, v0) {ASSIGN}",
        f"new = Expand(zero, counts) {ASSIGN}",
        f"t = Softmax(rows) new = MatMul(t, three) {ASSIGN}",
        f"index = Cast <to = 7> (picked) new = Gather(three, index) {ASSIGN}",
        """own = Shape(x) wide = Expand(mask, own) again = NonZero(wide) to = Transpose(again)
            new = Neg(picked) y = ScatterND(x, to, new)""",
        "t = CumSum(rows, i1) y = ScatterND(table, at, t)",
        """numbers = Range(i0, count, i1) first = Reshape(numbers, column) sizes = Shape(first)
            second = Expand(v1, sizes) index = Concat <axis = -1> (first, second)
            t = ScatterND(rows, index, picked) y = ScatterND(table, at, t)""",
        "t = Log(picked) y = ReduceSum(t)",
        "y = ReduceMean <axes = [0]> (rows)",
        "y = ReduceMin <keepdims = 0> (picked)",
    ],
)
@settings(max_examples=3)
@given(array_shapes(min_dims=1, max_dims=3, min_side=2, max_side=3))
def test_independent_rows(nodes, shape):
    model = masked(nodes, len(shape))
    rewritten = assert_equivalent(model, apply_mask_with_where, sample(shape, 0), sample(shape[::-1], 1))
    assert "NonZero" not in operators(rewritten)


@settings(max_examples=3)
@given(st.integers(2, 6))
def test_positions_in_a_vector(size):
    model = masked("index = Squeeze(found, v0) t = Gather(table, index) y = ReduceSum(t, v0)")
    assert_equivalent(model, apply_mask_with_where, sample((size,), 0))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Relu(picked)",
        "y = Identity(count)",
        f"new = Softmax(picked) {ASSIGN}",
        f"new = CumSum(picked, i0) {ASSIGN}",
        f"new = Add(picked, three) {ASSIGN}",
        f"new = MatMul(picked, rows) {ASSIGN}",
        f"n = Cast <to = 1> (count) new = Div(picked, n) {ASSIGN}",
        f"numbers = Range(i0, count, i1) new = Cast <to = 1> (numbers) {ASSIGN}",
        f"flat = Reshape(rows, last) new = Slice(flat, v0, counts, v0) {ASSIGN}",
    ],
)
def test_rows_that_are_mixed_or_counted_stay(nodes):
    assert_refused(masked(nodes), apply_mask_with_where)
