"""`trtmatrix compare`, on outputs that were made with numpy."""

import tracemalloc

import numpy as np
import pytest

from reference.simulated_model import Engine, Model
from support import networks

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((8, 64), np.float32), RANDOM.standard_normal((64, 64), np.float32)


@pytest.fixture
def compare(project):
    def run(y, *options, body="y = MatMul(x, w)", x=X, **weights):
        networks.simple(project.folder / "m.onnx", body, shape="n,64", **weights or {"w": W})
        np.savez(project.folder / "in.npz", x=x)
        np.savez(project.folder / "out.npz", **y if isinstance(y, dict) else {"y": y})
        return project.with_json("compare", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npz", *options)

    return run


def test_outputs_are_judged_by_the_precision_that_is_named(compare):
    exact = compare(X @ W)
    assert (exact.code, exact.document["format"]) == (0, 1), exact.text
    assert [(each["name"], each["outcome"]) for each in exact.document["outputs"]] == [("y", "pass")]

    rounded = Engine("tf32").matmul(X, W)
    strict = compare(rounded)
    assert (strict.code, "add --precision tf32" in strict.text) == (1, True)
    assert compare(rounded, "--precision", "TF32").code == 0

    swapped = compare(rounded[::-1], "--precision", "fp16")
    assert (swapped.code, swapped.document["outputs"][0]["outcome"]) == (1, "fail")
    assert swapped.document["outputs"][0]["wrong"] > X.size / 2


def test_it_cannot_tell_where_the_model_is_too_sensitive(compare):
    gain = np.float32(1e7)
    done = compare(np.sin(X * gain), body="s = Mul(x, gain)  y = Sin(s)", gain=gain)
    assert (done.code, done.document["outcome"], "too sensitive" in done.text) == (3, "ran", True), done.text


@pytest.mark.parametrize(
    ("outputs", "options", "words"),
    [
        ({"Y": X}, (), "no output 'Y'"),
        ({"y": np.array(["text"])}, (), "does not hold numbers"),
        ({"y": X}, ("--precision", "fp61"), "fp16"),
        ({"y": X}, ("--outputs", "out.npz"), "not 2 for 1"),
    ],
)
def test_bad_input_is_named(compare, outputs, options, words):
    done = compare(outputs, *options)
    assert (done.code, words in done.text) == (2, True), done.text


def test_comparing_takes_little_memory_beside_the_outputs():
    model = Model("y = Tanh(x)", "fp32", {"x": RANDOM.standard_normal((4, 1 << 19), np.float32)})
    for y, outcome in ((model.y, "pass"), (-model.y, "fail")):
        tracemalloc.start()
        verdict = model.judge(y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (verdict.outcome, peak < 3 * y.nbytes) == (outcome, True), peak / y.nbytes
