import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fake_contributions import H100, T4, cell, contribution, our_result
from support.fake_results import attempt
from trtmatrix.files import digest
from trtmatrix.knowledge.contributed import ContributedResults, agrees, independent_sources

VERDICTS = ["pass", "built", "ran", "fail parse no importer", "fail parse bad type", "crash build", "fail compare"]


def pool(words, source=0, **fields):
    return contribution({"pool/default": words}, source, **fields)


def statuses(*contributions, ours=()):
    found = ContributedResults({f"file-{number}": each for number, each in enumerate(contributions)}, ours)
    return [(result.status, len(result.disagreements)) for result in sorted(found, key=lambda each: each.origin)]


@pytest.mark.parametrize(
    ("theirs", "second", "gpu", "status", "disagreements"),
    [
        ("pass", "pass", T4, "confirmed", 0),
        ("pass", "built", T4, "unconfirmed", 0),
        ("built", "pass", T4, "unconfirmed", 0),
        ("pass", "fail compare", T4, "disputed", 1),
        ("fail compare", "built", T4, "unconfirmed", 0),
        ("fail parse no importer", "built", T4, "disputed", 1),
        ("fail parse no importer at a.cpp:7", "fail parse no importer at a.cpp:9", T4, "confirmed", 0),
        ("fail parse no importer", "fail parse bad type", T4, "disputed", 1),
        ("fail parse cannot load /usr/lib/a.so", "fail parse cannot load a.so", T4, "unconfirmed", 0),
        (f"fail parse {'long ' * 200}", f"fail parse {'long ' * 200}", T4, "confirmed", 0),
        ("pass", "pass", H100, "unconfirmed", 0),
        ("fail compare", "fail compare", H100, "confirmed", 0),
        ("fail compare", "pass", H100, "unconfirmed", 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_second_source_gives_the_status(theirs, second, gpu, status, disagreements):
    assert statuses(pool(theirs), ours=[our_result(second, gpu)]) == [(status, disagreements)]
    assert statuses(pool(theirs), pool(second, 1, gpu=gpu)) == [(status, disagreements)] * 2


@pytest.mark.parametrize("words", ["pass", "fail compare"])
@pytest.mark.parametrize(
    "other",
    [
        {"version": "10.8.0.44"},
        {"content": digest("another graph")},
        {"content": ""},
        {"case": "another"},
        {"frontend": "trtexec"},
        {"settings": {"optimization_level": 0}},
    ],
    ids=str,
)
def test_another_test_neither_confirms_nor_disputes(words, other):
    assert statuses(pool("pass"), ours=[our_result(words, **other)]) == [("unconfirmed", 0)]


def test_a_host_error_of_ours_says_nothing():
    assert statuses(pool("pass"), ours=[our_result("error build disk full")]) == [("unconfirmed", 0)]


def test_a_majority_does_not_hide_a_disagreement():
    assert statuses(pool("pass"), pool("pass", 1), pool("fail compare", 2)) == [("disputed", n) for n in (1, 1, 2)]


@pytest.mark.parametrize(
    "pair",
    [
        (pool("pass"), pool("pass")),
        (pool("pass"), pool("pass", second=9)),
        (pool("pass", name="Ada"), pool("pass", 1, name="ada")),
        (pool("pass"), pool("pass", 1, name="a copy with a new id", second=0)),
    ],
)
def test_one_source_cannot_confirm_itself(pair):
    assert statuses(*pair) == [("unconfirmed", 0)] * 2


def test_a_file_joins_the_sources_that_it_shares_something_with():
    files = {
        "a": pool("pass", name="ada"),
        "b": pool("pass", 1),
        "c": pool("pass", 1, name="ada"),
        "d": pool("pass", 2),
    }
    sources = independent_sources(files)
    assert sources["a"] == sources["b"] == sources["c"] != sources["d"]


def test_results_are_found_by_the_start_of_their_version():
    versions = ["10.10.0.31", "10.1.0", "8.6.0"]
    found = ContributedResults(
        {each: contribution({"onnx/test_abs/default": cell("pass")}, version=each) for each in versions}, ()
    )
    assert [version for _, version in found.releases()] == versions[::-1]
    (result,) = found.for_release("tensorrt", "10.1")
    assert (result.column.version, result.suite, result.title) == ("10.1.0", "onnx", "onnx/test_abs")
    assert found.for_release("tensorrt-rtx", "10.1") == found.for_release("tensorrt", "") == []


@given(st.sampled_from(VERDICTS), st.sampled_from(VERDICTS))
def test_agreement_is_symmetric_and_needs_the_same_verdict(one, other):
    answer = agrees(attempt(one), attempt(other))
    assert answer is agrees(attempt(other), attempt(one))
    assert (answer is True) == (one == other)


@given(
    st.lists(
        st.tuples(st.sampled_from(VERDICTS), st.integers(0, 2), st.sampled_from([T4, H100])), min_size=1, max_size=4
    )
)
def test_the_order_of_files_and_copies_of_them_change_no_status(entries):
    files = [pool(words, source, gpu=gpu) for words, source, gpu in entries]
    alone = [status for status, _ in statuses(*files)]
    assert [status for status, _ in statuses(*files, *files[::-1])] == alone + alone[::-1]
