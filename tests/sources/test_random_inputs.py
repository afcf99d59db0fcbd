"""Values for the inputs that hold lengths or scales, and the note that shows small inputs."""

import tracemalloc

import numpy as np
import pytest
from onnx import TensorProto

from trtmatrix.graph.files import save_samples
from trtmatrix.graph.input_hints import Input
from trtmatrix.sources import random_inputs
from trtmatrix.worker.draw import Draw


def values(choice, name):
    return [sample[name].tolist() for sample in choice.samples]


def passing(*inputs):
    """Return a graph that only copies these inputs."""
    outputs = [f"{each}_out" for each in inputs]
    body = " ".join(f"{name}_out = Identity({name})" for name in (each.split()[1] for each in inputs))
    return f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}"


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["float[batch,12] x", "int64[batch] x_lengths"], [[12], [12, 9]]),
        (["float[batch,t] src", "float[batch,5] tgt", "int32[batch] srcLen"], [[16], [24, 18]]),
        (["int64[?] length", "float[?,80,?] audio_signal"], [[16], [24, 18]]),
        (["float[time,n,3] feats", "int64[n,1] ilens"], None),
        (["float[1,40] x", "int64 num_frames"], [40]),
    ],
)
def test_lengths_reach_their_axis(choose, inputs, expected):
    choice = choose(passing(*inputs))
    name = next(each.split()[1] for each in inputs if each.startswith("int"))
    if expected is None:
        assert all(sample[name].max() == len(sample["feats"]) for sample in choice.samples)
    else:
        assert values(choice, name) == expected


def test_lengths_are_known_by_the_mask_that_is_made_of_them(choose):
    text = """g (float[1,50,30] x, int64[1] n) => (bool[1,30] y) { s = Shape(x)  t = Gather(s, two)
        r = Range(zero, t, one)  u = Unsqueeze(n, last)  y = Less(r, u) }"""
    weights = {"zero": np.array(0), "one": np.array(1), "two": np.array(2), "last": np.int64([1])}
    assert values(choose(text, weights), "n") == [[30]]


def test_lengths_are_known_by_the_node_that_takes_them(choose):
    text = "g (float[40,3] x, int64[3] n) => (float[40,3] y) { y = ReverseSequence(x, n) }"
    assert values(choose(text), "n") == [[40, 35, 30]]


def test_a_length_of_something_else_stays_small(choose):
    assert values(choose(passing("float[1,400] x", "int64 hop_length")), "hop_length")[0] <= 8


def test_scales_are_positive_and_other_floats_are_not(choose):
    (sample,) = choose(passing("float[40] scales", "float[20,2] scale_factor", "float[40] grayscale")).samples
    assert sample["scales"].min() > 0 and sample["scale_factor"].min() > 0 > sample["grayscale"].min()


def test_the_scales_of_a_resize_keep_the_batch_and_the_channels(choose):
    choice = choose("g (float[1,2,4,4] x, float[4] s) => (float[?,?,?,?] y) { y = Resize(x, , s) }")
    assert choice.expected[0]["y"].shape == (1, 2, 8, 8)


def test_only_small_inputs_that_we_chose_are_printed(choose, tmp_path):
    files = save_samples([{"secret": np.float32([7, 7])}], tmp_path / "real")
    text = passing("float[1,12] x", "int64[1] x_len", "float speed", "float[2] secret")
    assert choose(text, inputs=list(map(str, files))).notes == ["Chosen values (see --inputs): x_len [12]; speed 0.5."]


@pytest.mark.parametrize(
    ("kind", "shape"),
    [(TensorProto.FLOAT, (1, 3, 700, 700)), (TensorProto.FLOAT, (1, 1, 40, 30_000)), (TensorProto.UINT8, (5_000_000,))],
)
def test_a_large_input_takes_little_more_memory_than_itself(monkeypatch, kind, shape):
    monkeypatch.setattr(random_inputs, "_PIECE", 1 << 16)
    tracemalloc.start()
    try:
        drawn = random_inputs.random_values(Input("x", kind, None), shape, "varied", Draw(0))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * drawn.nbytes
    assert all(part.std() > 0 for part in np.array_split(drawn.ravel(), 100))
