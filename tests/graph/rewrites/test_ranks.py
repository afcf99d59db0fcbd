import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.queries import from_text
from trtmatrix.graph.rewrites import ranks


@settings(max_examples=30)
@given(st.lists(st.sampled_from([2, 2, 2, 1, 3]), min_size=9, max_size=10), st.booleans(), st.data())
def test_no_tensor_keeps_more_than_8_axes(sizes, is_dynamic, data):
    order = list(data.draw(st.permutations(range(len(sizes)))))
    forms = [f"Transpose <perm = {order}> (high)", "ReduceMax <axes = [1, -2]> (high)", "Mul(high, high)"]
    node = data.draw(st.sampled_from([*forms, "Sub(high, mean)", "Expand(mean, wide)"]))
    size, shape = int(np.prod(sizes)), ", ".join(map(str, sizes))
    model = from_text(
        f"""g (float[{"n" if is_dynamic else 2},{size}] x) => (float[?] y)
        <int64[{len(sizes) + 1}] shape = {{0, {shape}}}, int64[{len(sizes)}] wide = {{{shape}}},
            int64[1] flat = {{-1}}> {{
            high = Reshape(x, shape) mean = ReduceMean <axes = [2, 3, -1]> (high)
            t = {node.replace(str(order), str([*order, len(sizes)]))} y = Reshape(t, flat)
        }}""",
        13,
    )
    sample = {"x": np.random.default_rng(0).normal(size=(2, size)).astype(np.float32)}
    rewritten = assert_equivalent(model, ranks.merge_axes, sample)
    assert max(len(each.type.tensor_type.shape.dim) for each in rewritten.graph.value_info) <= 8


def test_an_input_keeps_its_axes():
    assert "input" in assert_refused(single_node("Relu", {"x": np.zeros([1] * 9, np.float32)}), ranks.merge_axes)
