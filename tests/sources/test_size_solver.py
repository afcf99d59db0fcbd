"""Sizes that a graph demands of axes that it declares as dynamic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.sources.size_solver import find_size


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("declared", "body", "weights", "shape"),
    [
        (
            "batch,mel,frames",
            "c = Conv <strides = [2], pads = [1,1]> (x, k)  t = Transpose <perm = [0,2,1]> (c)  y = Add(t, table)",
            {"k": ones(2, 5, 3), "table": ones(350, 2)},
            (1, 5, 700),
        ),
        (
            "batch,1,h,w",
            "p = MaxPool <kernel_shape = [14,14], strides = [14,14]> (x)  f = Flatten(p)  y = Gemm(f, w)",
            {"w": ones(37 * 37, 2)},
            (1, 1, 518, 518),
        ),
        ("batch,1,h,w", "f = Flatten(x)  y = Gemm(f, w)", {"w": ones(4800, 2)}, (1, 1, 32, 150)),
        ("?,?,?,?", "y = Mul(x, grid)", {"grid": ones(2, 45, 80)}, (1, 2, 45, 80)),
        ("batch,n", "y = Reshape(x, to)", {"to": np.int64([0, 7, 11, 3])}, (1, 231)),
        ("batch,n,d", "c = Concat <axis = 1> (x, x)  y = Add(c, table)", {"table": ones(90, 6)}, (1, 45, 6)),
        ("batch,n", "a, y = Split <axis = 1> (x, parts)", {"parts": np.int64([10, 41])}, (1, 51)),
        ("batch,n,4", 'y = Einsum <equation = "bnd,nm->bmd"> (x, w)', {"w": ones(19, 2)}, (1, 19, 4)),
        (
            "batch,1,samples",
            "c = Conv <strides = [160]> (x, k)  y = Add(c, table)",
            {"k": ones(1, 1, 400), "table": ones(298)},
            (1, 1, 48000),
        ),
        ("points,3", "y = Concat <axis = 1> (x, cloud)", {"cloud": ones(37, 3)}, (37, 3)),
    ],
)
def test_a_fixed_axis_is_worked_out(choose, declared, body, weights, shape):
    choice = choose(f"g (float[{declared}] x) => (float[] y) {{ {body} }}", weights)
    assert (choice.samples[0]["x"].shape, choice.failure) == (shape, None)
    assert choice.expected and choice.notes[1].startswith("Worked out from the graph")
    assert "less dynamic than it declares" in choice.notes[-1]


def test_an_axis_that_only_needs_a_multiple_stays_dynamic(choose):
    choice = choose("g (float[n] x) => (float[?,37] y) { y = Reshape(x, to) }", {"to": np.int64([-1, 37])})
    assert [sample["x"].shape for sample in choice.samples] == [(37,), (74,)]
    assert not any("Warning" in note for note in choice.notes)


def test_an_axis_that_must_match_one_that_was_given(choose):
    text = "g (float[n] a, float[m] b) => (float[?] y) { twice = Concat <axis = 0> (a, a)  y = Add(twice, b) }"
    choice = choose(text, shapes=[{"n": (21,)}, {"n": (5,)}])
    assert ([sample["b"].shape for sample in choice.samples], choice.failure) == ([(42,), (10,)], None)


def test_a_batch_that_is_fixed_at_an_unusual_size_fails(choose):
    choice = choose("g (float[n,3] x) => (float[?,6] y) { y = Concat <axis = 1> (x, w) }", {"w": ones(5, 3)})
    assert "works only at batch 5" in choice.failure.message


@given(st.integers(1, 3000), st.sampled_from([1, 2, 14, 32, 160]), st.integers(1, 2), st.integers(0, 5), st.booleans())
def test_the_multiple_of_the_stride_is_found(steps, stride, power, extra, is_padded):
    def measure(size):
        count = -(-size // stride) if is_padded else size // stride
        return count**power + extra if count else None  # Without padding, a small input fails earlier.

    assert find_size(measure, steps**power + extra, 224) == steps * stride


def test_a_size_is_found_where_earlier_nodes_need_a_multiple():
    assert find_size(lambda size: None if size % 32 else size * size // 64, 76 * 76, 224) == 608
    assert find_size(lambda size: 2 * size, 37, 16) is None
