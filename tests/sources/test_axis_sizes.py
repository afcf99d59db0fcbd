"""Sizes by axis name, axes that follow from others, and a decoder's step of one token."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.errors import InputError
from trtmatrix.graph.axis_formulas import evaluate, terms_of
from trtmatrix.sources.check_options import parse_shapes

PAIR = "g (float[n,s] a, float[n,s,4] b) => (float[n,s] y, float[n,s,4] z) { y = Relu(a) z = Relu(b) }"
DECODER = """g (int64[b,{tokens}] ids, float[b,{total}] mask, float[b,{past},4] {cache})
    => (float[b,?,?] y, float[b,?,4] out)
    {{ e = Gather(table, ids)  out = Concat <axis = 1> ({cache}, e)  k = Transpose <perm = [0,2,1]> (out)
       scores = MatMul(e, k)  m = Unsqueeze(mask, one)  y = Add(scores, m) }}"""
WEIGHTS = {"table": np.ones((9, 4), np.float32), "one": np.int64([1])}


def decoder(tokens="seq", total='"past + seq"', past="past", cache="past_key"):
    return DECODER.format(tokens=tokens, total=total, past=past, cache=cache)


def options(**texts):
    parsed = {key: parse_shapes(text) for key, text in texts.items()}
    return {key: [shapes] if key == "shapes" else shapes for key, shapes in parsed.items()}


def sizes(choice, *names):
    return [tuple(sample[name].shape[1] for name in names) for sample in choice.samples]


@pytest.mark.parametrize(
    ("texts", "shapes"),
    [
        ({"shapes": "n=3,s=5"}, [(3, 5)]),
        ({"shapes": "s = 5"}, [(1, 5)]),
        ({"shapes": "a:3x5,n=3"}, [(3, 5)]),
        ({"min_shapes": "n=1,s=2", "max_shapes": "n=4,s=9"}, [(4, 9), (1, 2)]),
        ({"min_shapes": "n=1", "opt_shapes": "a:2x5,b:2x5x4", "max_shapes": "n=4"}, [(2, 5), (1, 5), (4, 5)]),
        ({"min_shapes": "a:1x2", "opt_shapes": "n=2,s=5", "max_shapes": "s=7"}, [(2, 5), (1, 2), (2, 7)]),
    ],
)
def test_sizes_by_axis_name_reach_every_input(choose, texts, shapes):
    choice = choose(PAIR, **options(**texts))
    assert [(each["a"].shape, each["b"].shape[:2]) for each in choice.samples] == [(each, each) for each in shapes]
    assert (choice.profile["a"].min, choice.profile["a"].max) == (min(shapes), max(shapes))


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ({"shapes": "nn=3"}, "no such dynamic axis. Did you mean 'n'"),
        ({"shapes": "n=3x4"}, "takes one size"),
        ({"shapes": "a:2x5,n=3"}, "'n' two sizes, 3 and 2"),
        ({"shapes": "n=99999999999"}, "the limit is 4 GiB"),
        ({"min_shapes": "n=4", "max_shapes": "n=2"}, "does not lie in the range"),
        ({"shapes": "a:9x5", "min_shapes": "n=1", "max_shapes": "n=2"}, "does not lie in the range"),
    ],
)
def test_axis_sizes_that_do_not_fit(choose, texts, words):
    with pytest.raises(InputError, match=words):
        choose(PAIR, **options(**texts))


def test_an_input_that_holds_the_size_of_its_namesake(choose):
    text = "g (float[n] x, int64[1] n) => (float[?] y) { y = Reshape(x, n) }"
    for choice, size in ((choose(text), 16), (choose(text, **options(shapes="n=5")), 5)):
        assert (choice.samples[0]["x"].shape, choice.samples[0]["n"].tolist()) == ((size,), [size])


def test_an_axis_size_that_the_model_cannot_run_is_a_failure(choose):
    text, weights = "g (float[batch,s] x) => (float[?,?] y) { y = Add(x, w) }", {"w": np.ones(37, np.float32)}
    assert "asked for: at x:1x5" in choose(text, weights, **options(shapes="s=5")).failure.message


def test_naming_another_axis_does_not_excuse_a_fixed_batch(choose):
    text, weights = "g (float[batch,s] x) => (float[?,?] y) { y = Reshape(x, to) }", {"to": np.int64([1, 6])}
    assert "works only at batch 1" in choose(text, weights, **options(shapes="s=6")).failure.message
    assert choose(text, weights, **options(shapes="batch=1,s=6")).failure is None


@pytest.mark.parametrize(
    "names",
    [
        {},
        {"total": "total_sequence_length"},
        {"total": '"past + 1"'},
        {"tokens": "s0", "total": '"s1 + s0"', "past": "s1", "cache": "state"},
        {"tokens": "?", "total": "?", "past": "?", "cache": "state"},
    ],
)
def test_a_decoder_is_also_tried_at_one_token(choose, names):
    choice = choose(decoder(**names), WEIGHTS)
    assert sizes(choice, "ids", "mask") == [(16, 32), (24, 48), (1, 17)]
    assert choice.expected and not any("Warning" in note for note in choice.notes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b=1,past=8", [(16, 8, 24), (1, 8, 9)]),
        ("seq=3,past=0", [(3, 0, 3)]),
        ("ids:1x3", [(3, 16, 19)]),
        ("past+seq=10,past=8", [(2, 8, 10)]),
    ],
)
def test_a_decoders_other_axes_follow_from_those_given(choose, text, expected):
    assert sizes(choose(decoder(), WEIGHTS, **options(shapes=text)), "ids", "past_key", "mask") == expected


@pytest.mark.parametrize(("least", "expected"), [(1, [(4, 12), (8, 24), (1, 9)]), (2, [(4, 12), (8, 24)])])
def test_a_range_is_tried_at_one_token_if_it_holds_that(choose, least, expected):
    texts = {"min_shapes": f"b=1,seq={least},past=0", "opt_shapes": "seq=4,past=8", "max_shapes": "seq=8,past=16"}
    assert sizes(choose(decoder(), WEIGHTS, **options(**texts)), "ids", "mask") == expected


def test_a_decoder_that_declares_one_token(choose):
    assert sizes(choose(decoder(tokens=1, total="total"), WEIGHTS), "ids", "mask") == [(1, 17), (1, 25)]


def test_a_decoder_that_only_works_at_one_token(choose):
    text = decoder().replace("y = Add(scores, m)", "s = Squeeze(scores, one) t = Add(s, mask) y = Unsqueeze(t, one)")
    choice = choose(text, WEIGHTS)
    assert (sizes(choice, "ids", "mask"), choice.failure) == ([(1, 17), (1, 25)], None)
    assert "less dynamic" in choice.notes[-1]


def test_a_sum_adds_up_at_both_ends_of_the_profile(choose):
    choice = choose(decoder(), WEIGHTS, shapes=[parse_shapes("seq=8,past=2"), parse_shapes("seq=1,past=20")])
    assert (choice.profile["mask"].min, choice.profile["mask"].max) == ((1, 3), (1, 28))


def test_an_encoder_is_not_tried_at_one_token(choose):
    assert sizes(choose(PAIR), "a") == [(16,), (24,)]


@pytest.mark.parametrize(
    ("name", "terms"),
    [("batch-size", ()), ("a", ()), ("2*a", ("a",)), ("32*h", ()), ("x + 1", ("x",)), ("floor(a/2) - b", ("a", "b"))],
)
def test_which_names_are_formulas(name, terms):
    assert terms_of(name, {"a", "b"}) == terms


@given(st.text("ab12+-*/%(), .'", max_size=12), st.integers(0, 99))
def test_any_name_gives_a_size_or_none(name, size):
    value = evaluate(name, lambda term: size)
    assert value is None or (isinstance(value, int) and value >= 0)
