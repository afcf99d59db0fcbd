import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused
from trtmatrix.graph.queries import from_text, operators
from trtmatrix.graph.rewrites import branches, loops, sequences


def floats(*shape):
    return {"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}


def loop(steps, condition, nodes="grown = Concat <axis = 0> (state, x)"):
    return from_text(
        f"""g (float[n,2] x) => (float[?,2] y, float[?] z)
        <int64 steps = {{{steps}}}, bool yes = {{1}}, int64 two = {{2}}, float zero = {{0}}> {{
            y, z = Loop(steps, yes, x) <body = b (int64 i, bool go, float[?,2] state)
                => (bool again, float[?,2] grown, float sum) <float half = {{0.5}}> {{
                {nodes}
                total = ReduceSum <keepdims = 0> (state)
                sum = Mul(total, half)
                again = {condition}
            }}>
        }}""",
        13,
    )


NESTED = """small = Less(i, two) grown = If(small) <
    then_branch = t () => (float[?,2] a) { a = Add(state, half) },
    else_branch = e () => (float[?,2] b) { b = Mul(state, x) }>"""


@settings(max_examples=12)
@given(st.integers(1, 5), st.sampled_from(["Identity(go)", "Less(i, two)"]), st.booleans())
def test_loop(steps, condition, is_nested):
    model = loop(steps, condition, *[NESTED] * is_nested)
    assert "Loop" not in operators(assert_equivalent(model, loops.unroll_loop, floats(1, 2), floats(3, 2)))


def test_a_loop_that_the_data_stops_stays():
    assert "condition" in assert_refused(loop(3, "Less(total, zero)"), loops.unroll_loop)


@settings(max_examples=15)
@given(st.sampled_from([0, 1, -1]), st.sampled_from([0, 1, -1]), st.integers(0, 1), st.integers(0, 1))
def test_scan(input_axis, output_axis, input_direction, output_direction):
    model = from_text(
        f"""g (float[3,3] x) => (float[3] y, float[3,3] z) <float[3] start = {{1, 2, 3}}> {{
            y, z = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [{input_axis}],
                scan_output_axes = [{output_axis}], scan_input_directions = [{input_direction}],
                scan_output_directions = [{output_direction}],
                body = b (float[3] state, float[3] item) => (float[3] next, float[3] out)
                    {{ next = Add(state, item) out = Mul(state, item) }}>
        }}""",
        13,
    )
    assert_equivalent(model, loops.unroll_scan, floats(3, 3))


def choice(condition, first, second, source="n,2", result="?,?"):
    return from_text(
        f"""g (float[{source}] x) => (float[{result}] y)
        <int64[1] one = {{1}}, int64[1] two = {{2}}, float zero = {{0}}> {{
            shape = Shape(x) size = Gather(shape, one) total = ReduceSum <keepdims = 0> (x) flag = {condition}
            t = If(flag) <
                then_branch = p () => (float[] a) {{ axes = Constant <value_ints = [1]> () a = {first} }},
                else_branch = q () => (float[] b) {{ b = {second} }}>
            y = Relu(t)
        }}""",
        13,
    )


@pytest.mark.parametrize("size", ["one", "two"])
def test_constant_condition(size):
    model = choice(f"Equal(size, {size})", "Neg(x)", "Transpose(x)")
    assert "If" not in operators(assert_equivalent(model, branches.take_constant_branch, floats(3, 2)))


@pytest.mark.parametrize(("result", "size"), [("n,3", 1), ("n,m,3", 2)])
def test_the_declared_rank_picks_the_branch(result, size):
    model = choice("Equal(size, one)", "Squeeze(x, axes)", "Identity(x)", "n,m,3", result)
    assert_equivalent(model, branches.take_declared_branch, floats(2, size, 3))
    assert_refused(model, branches.take_constant_branch)


@settings(max_examples=8)
@given(st.sampled_from(["Neg(x)", "Softmax(x)", "Add(x, total)"]), st.integers(1, 3))
def test_both_branches(first, rows):
    x = np.abs(floats(rows, 2)["x"])
    model = choice("Less(total, zero)", first, "Identity(x)")
    assert_equivalent(model, branches.select_between_branches, {"x": x}, {"x": -x})


@pytest.mark.parametrize("first", ["Transpose(x)", "Gather(x, size)"])
def test_branches_that_differ_or_may_fail_stay(first):
    assert_refused(choice("Less(total, zero)", first, "Identity(x)"), branches.select_between_branches)


@settings(max_examples=30)
@given(
    st.sampled_from(
        [
            "SplitToSequence <axis = 1> (x)",
            "SplitToSequence <axis = -1, keepdims = 0> (x)",
            "SplitToSequence <axis = 1> (x, two)",
            "SplitToSequence <axis = 1> (x, parts)",
            "SequenceConstruct(x, x)",
        ]
    ),
    st.sampled_from(
        [
            "Identity(s)",
            "SequenceErase(s)",
            "SequenceErase(s, at)",
            "SequenceInsert(s, extra)",
            "SequenceInsert(s, extra, at)",
            "SequenceMap(s) <body = b (float[] a) => (float[] r) { r = Exp(a) }>",
        ]
    ),
    st.integers(-1, 0),
)
def test_sequence(made, changed, position):
    model = from_text(
        f"""g (float[n,5] x) => (y, z, length)
        <int64 two = {{2}}, int64[2] parts = {{1, 4}}, int64 at = {{{position}}}> {{
            s = {made} item = SequenceAt(s, at) extra = Neg(item) t = {changed}
            y = SequenceAt(t, at) z = ConcatFromSequence <axis = -1> (t) length = SequenceLength(t)
        }}""",
        17,
    )
    rewritten = assert_equivalent(model, sequences.sequence_as_tensors, floats(2, 5))
    assert not any("Sequence" in name for name in operators(rewritten))


def test_a_sequence_of_unknown_length_stays():
    text = "g (float[n] x) => (float[n] y) { s = SplitToSequence(x) y = ConcatFromSequence <axis = 0> (s) }"
    assert "dynamic" in assert_refused(from_text(text, 13), sequences.sequence_as_tensors)


@pytest.mark.parametrize("source", ["Optional(x)", "Identity(x)"])
def test_optional(source):
    text = (
        f"g (float[2] x) => (bool y, float[2] z) {{ o = {source} y = OptionalHasElement(o) z = OptionalGetElement(o) }}"
    )
    assert_equivalent(from_text(text, 18), sequences.resolve_optional, floats(2))


@settings(max_examples=12)
@given(st.integers(0, 6), st.booleans(), st.sampled_from([0.1, 1.0, 20.0]))
def test_loop_that_stops_by_its_count_or_by_its_data(steps, starts, scale):
    text = f"""g (float[3] x) => (float[3] y)
    <int64 steps = {{{steps}}}, bool go = {{{starts:d}}}, float top = {{10}}> {{
        y = Loop(steps, go, x) <body = b (int64 i, bool going, float[3] before) => (bool again, float[3] after) {{
            after = Add(before, before)
            total = ReduceL1 <keepdims = 0> (after)
            again = Less(total, top)
        }}>
    }}"""
    rewritten = assert_equivalent(from_text(text, 17), loops.count_in_condition, {"x": floats(3)["x"] * scale})
    assert "both" in assert_refused(rewritten, loops.count_in_condition)
    assert "scan outputs" in assert_refused(loop(3, "Identity(go)"), loops.count_in_condition)


@settings(max_examples=8)
@given(st.integers(0, 4), st.sampled_from(["Identity(going)", "Less(i, one)"]), st.sampled_from([(), (1,)]))
def test_loop_whose_first_condition_is_an_input(steps, again, shape):
    text = f"""g (float[3] x, bool{"[1]" * len(shape)} go) => (float[3] y)
    <int64 steps = {{{steps}}}, int64 one = {{1}}> {{
        y = Loop(steps, go, x) <body = b (int64 i, bool[] going, float[3] before) => (bool[] again, float[3] after) {{
            after = Add(before, before)
            again = {again}
        }}>
    }}"""
    samples = [floats(3) | {"go": np.full(shape, go)} for go in (False, True)]
    rewritten = assert_equivalent(from_text(text, 17), loops.first_condition_in_count, *samples)
    assert "constant" in assert_refused(rewritten, loops.first_condition_in_count)


@given(st.integers(-2, 1), st.integers(-2, -1))
def test_scan_with_negative_axes(reads, writes):
    text = f"""g (float[3] start, float[3,3] x) => (float[3] last, float[3,3] y) {{
        last, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [{reads}], scan_output_axes = [{writes}],
            body = b (float[3] sum, float[3] row) => (float[3] more, float[3] out) {{
                more = Add(sum, row) out = Neg(more)
            }}>
    }}"""
    sample = floats(3, 3) | {"start": floats(3)["x"]}
    rewritten = assert_equivalent(from_text(text, 16), loops.count_scan_axes_from_start, sample)
    assert "no negative axis" in assert_refused(rewritten, loops.count_scan_axes_from_start)
