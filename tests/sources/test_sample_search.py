"""Sizes, values and the reference that a user's model gets, from the real ONNX Runtime."""

import numpy as np
import onnx
import pytest

from support import networks
from trtmatrix.errors import InputError
from trtmatrix.graph.files import save_samples
from trtmatrix.sources.sample_search import choose_samples

KERNEL = np.full((4, 5, 3, 3), 0.1, np.float32)


def shapes(choice, name="x"):
    return [sample[name].shape for sample in choice.samples]


def relu(shape):
    return f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"


def test_an_image_with_no_size_at_all_is_never_1x1(choose):
    choice = choose("g (float[?,?,?,?] x) => (float[?,?,?,?] y) { y = Conv(x, w) }", {"w": KERNEL})
    assert shapes(choice) == [(1, 5, 224, 224), (2, 5, 256, 256)]
    assert "1x5x224x224 and 2x5x256x256" in choice.notes[0]
    assert (choice.profile["x"].min, choice.profile["x"].max) == ((1, 5, 224, 224), (2, 5, 256, 256))


def test_channels_last(choose):
    assert shapes(choose(relu("?,?,?,3")))[0] == (1, 224, 224, 3)


def test_axes_of_one_name_get_one_size(choose):
    text = 'g (float[n,past] a, float[n,now] b, float[n,"past + now"] c) => (float[n,?] y)'
    choice = choose(text + "{ j = Concat <axis = 1> (a, b) y = Add(j, c) }", shapes=[{"a": (3, 5)}])
    assert [shapes(choice, name) for name in "abc"] == [[(3, 5)], [(3, 16)], [(3, 21)]]
    assert choice.expected


def test_one_name_with_two_sizes_is_pointed_out(choose):
    text = "g (float[n] a, float[n] b) => (float[?] y) { y = Concat <axis = 0> (a, b) }"
    assert "requires them to be equal" in choose(text, shapes=[{"a": (3,), "b": (5,)}]).notes[-1]


def test_a_size_frozen_inside_is_found_and_reported(choose):
    text = "g (float[n,3,h,w] x) => (float[n,3,h,w] y) { y = Add(x, grid) }"
    choice = choose(text, {"grid": np.ones((320, 320), np.float32)})
    assert shapes(choice) == [(1, 3, 320, 320), (2, 3, 320, 320)]
    assert "less dynamic than it declares" in choice.notes[-1]


def test_sizes_that_cannot_be_guessed_are_not_given_to_a_target(choose):
    text, weights = "g (float[n] x) => (float[1] y) { y = Gather(x, far) }", {"far": np.int64([20000])}
    assert not choose(text, weights).is_usable
    assert choose(text, weights, shapes=[{"x": (20001,)}]).expected


def test_a_range_runs_at_all_three_sizes(choose):
    choice = choose(relu("n,4"), min_shapes={"x": (1, 4)}, opt_shapes={"x": (3, 4)}, max_shapes={"x": (8, 4)})
    assert shapes(choice) == [(3, 4), (1, 4), (8, 4)]


@pytest.mark.parametrize("least", [(0, 5, 8, 8), (1, 5, 1, 1)])
def test_a_min_size_that_cannot_run_stays_in_the_profile(choose, least):
    text = "g (float[n,5,h,w] x) => (float[?,?,?,?] y) { y = Conv(x, w) }"
    choice = choose(text, {"w": KERNEL}, min_shapes={"x": least}, max_shapes={"x": (2, 5, 8, 8)})
    assert (shapes(choice), choice.profile["x"].min) == ([(2, 5, 8, 8)], least)
    assert "x".join(map(str, least)) in (choice.failure.message if all(least) else choice.notes[-1])


def test_shape_options_give_a_shape_tensor_its_values(choose):
    text = "g (float[24] x, int64[2] size) => (float[?,?] y) { y = Reshape(x, size) }"
    assert choose(text, shapes=[{"size": (4, 6)}]).expected[0]["y"].shape == (4, 6)


@pytest.mark.parametrize(
    ("check_options", "words"),
    [
        ({"shapes": [{"xx": (1, 4)}]}, "no input 'xx'. Did you mean 'x'"),
        ({"shapes": [{"x": (1, 5)}]}, r"is \[n, 4\], so 1x5 does not fit"),
        ({"shapes": [{"x": (10**10, 4)}]}, "the limit is 4 GiB"),
        ({"min_shapes": {"x": (4, 4)}, "max_shapes": {"x": (2, 4)}}, "does not lie in the range"),
        ({"shapes": [{"x": (9, 4)}], "min_shapes": {"x": (1, 4)}, "max_shapes": {"x": (2, 4)}}, "does not lie in"),
        ({"inputs": ["m.onnx"]}, "is not a .npz"),
        ({"inputs": ["gone.npz"]}, "cannot be read"),
    ],
)
def test_check_options_that_do_not_fit(choose, check_options, words):
    with pytest.raises(InputError, match=words):
        choose(relu("n,4"), **check_options)


def test_indices_stay_in_range_and_other_types_vary(choose):
    text = """g (int64[2,50] ids, uint8[200] pixels, bool[50] keep) => (float[100,4] y, uint8[200] p, bool[50] k)
        { flat = Reshape(ids, line) y = Gather(table, flat) p = Identity(pixels) k = Not(keep) }"""
    choice = choose(text, {"table": np.ones((5, 4), np.float32), "line": np.array([-1])})
    sample = choice.samples[0]
    assert set(sample["ids"].flat) == {0, 1, 2, 3, 4}
    assert sample["pixels"].max() > 200 and set(sample["keep"]) == {True, False}
    assert choice.expected


def test_initializers_listed_as_inputs_are_not_fed(choose):
    text = "g (float[4] x, float[4] w) => (float[4] y) { y = Add(x, w) }"
    assert list(choose(text, {"w": np.ones(4, np.float32)}).samples[0]) == ["x"]


def test_real_inputs_are_used_as_they_are(choose, tmp_path):
    values = [np.arange(8.0).reshape(2, 4), np.arange(12.0).reshape(3, 4)]
    files = save_samples([{"file": each} for each in values], tmp_path / "real")
    choice = choose(relu("n,4").replace("x", "file"), inputs=list(map(str, files)))
    assert [outputs["y"].tolist() for outputs in choice.expected] == [each.tolist() for each in values]


def test_real_inputs_that_would_lose_their_values(choose, tmp_path):
    np.savez(tmp_path / "real.npz", x=np.full(4, 0.5))
    with pytest.raises(InputError, match="cannot hold"):
        choose("g (int64[4] x) => (int64[4] y) { y = Abs(x) }", inputs=["real.npz"])


def test_a_pickle_among_the_inputs_is_not_loaded(choose, tmp_path):
    np.savez(tmp_path / "real.npz", x=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="arrays of numbers"):
        choose(relu("n"), inputs=["real.npz"])


def test_raw_inputs_made_for_tensorrt_8(choose, tmp_path):
    np.array([-1, 2, -3, 4], np.int32).tofile(tmp_path / "x.bin")
    choice = choose("g (int64[4] x) => (int64[4] y) { y = Abs(x) }", raw_inputs={"x": "x.bin"})
    assert choice.expected[0]["y"].tolist() == [1, 2, 3, 4]


def test_an_ir_version_from_the_future(tmp_path):
    model = onnx.load(networks.simple(tmp_path / "m.onnx"))
    model.ir_version = 99
    onnx.save(model, tmp_path / "m.onnx")
    assert choose_samples(tmp_path / "m.onnx").runtime == "onnxruntime"


def test_values_that_give_nan_are_replaced(choose):
    choice = choose("g (float[64] x) => (float[64] y) { y = Log(x) }")
    assert np.isfinite(choice.expected[0]["y"]).all()


@pytest.mark.parametrize(
    ("output", "body", "words"),
    [
        ("float[8,64]", "a = Abs(x) n = Neg(a) y = Sqrt(n)", "NaN"),
        ("float[8,64]", "r = RandomNormalLike <seed = 1.0> (x) y = Add(x, r)", "random numbers"),
        ("float[8,64]", "y = NoSuchOperator(x)", "cannot run it"),
    ],
)
def test_a_reference_that_cannot_be_repeated_is_no_reference(choose, output, body, words):
    choice = choose(f"g (float[8,64] x) => ({output} y) {{ {body} }}")
    assert choice.samples and choice.expected is None
    assert words in choice.problem


def test_a_ranking_with_no_tie_keeps_its_reference(choose):
    assert choose("g (float[8,64] x) => (int64[8,1] y) { y = ArgMax <axis = 1> (x) }").expected
