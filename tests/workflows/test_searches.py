"""The search logic, against cheap judges."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.store.records import ExportInfo, Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.bisect.history import History, Step, blame
from trtmatrix.workflows.bisect.search import binary_search
from trtmatrix.workflows.ddmin import ddmin

VERDICTS = {
    "P": Attempt(outcome="pass", stage="compare"),
    "B": Attempt(outcome="built", stage="build"),
    "x": Attempt(outcome="fail", stage="parse"),
    "w": Attempt(outcome="fail", stage="compare", silent=True),
    "-": Attempt(outcome="error"),
}


def bisected(letters, **options):
    history = History("tensorrt", [str(position) for position in range(len(letters))])

    def probe(positions):
        for position in positions:
            assert position not in history.steps
            verdict = VERDICTS[letters[position]]
            history.steps[position] = Step(str(position), "", verdict, Result(case="c", target="t", attempts=[verdict]))
        return history.states

    binary_search(len(letters), probe, **options)
    return history


def turns(history):
    return [(turn.kind, int(turn.before.name), int(turn.after.name)) for turn in history.transitions]


@given(st.integers(1, 40), st.integers(1, 40))
def test_one_change_is_found_in_few_builds(good, bad):
    history = bisected("P" * good + "x" * bad)
    assert turns(history) == [("broke", good - 1, good)]
    assert len(history.steps) <= 4 + (good + bad).bit_length()


@given(st.text("PBxw-", min_size=1, max_size=30))
def test_any_history_has_its_ends_checked_and_no_untried_release_inside_a_turn(letters):
    history = bisected(letters)
    assert {0, len(letters) - 1} <= set(history.steps)
    for _, before, after in turns(history):
        assert letters[before] != letters[after]
        assert set(range(before, after)) <= set(history.steps)


def test_releases_that_cannot_be_tested_are_stepped_round():
    history = bisected("-xx--PP-")
    assert turns(history) == [("fixed", 2, 5)]
    assert "may lie in 3, 4" in history.sentences[0]


@pytest.mark.parametrize("letters", ["PPPxxxPPP", "xxPPPxxxxPPPPPPPP"])
def test_a_fault_that_came_and_went(letters):
    history = bisected(letters)
    assert not history.is_monotonic
    assert "not monotonic" in history.sentences[0]


def test_all_releases_can_be_tried():
    assert len(turns(bisected("P" * 17 + "x" + "P" * 30, thorough=True))) == 2


def test_built_is_never_good_where_the_fault_is_in_the_numbers():
    assert turns(bisected("wwBB")) == []
    assert turns(bisected("wBBP")) == [("fixed", 0, 3)]
    assert not bisected("BBB").is_conclusive


def test_built_clears_a_rejection_and_says_no_more():
    assert "First that builds it: 1, where the numbers were not checked" in bisected("xB").sentences[0]


def cells(*rows):
    """A row for each exporter, and a letter for each target. A row that starts with ! was exported wrongly."""
    return [
        Result(
            case="c",
            exporter=f"torch-{number}",
            target=f"trt-{position}",
            export=ExportInfo(verdict=Attempt(outcome="fail" if row[0] == "!" else "pass", stage="verify")),
            attempts=[VERDICTS[letter]],
        )
        for number, row in enumerate(rows)
        for position, letter in enumerate(row.lstrip("!"))
    ]


@pytest.mark.parametrize(
    ("rows", "sides", "words"),
    [
        (["Px", "Px"], ["target"], "fails on trt-1"),
        (["PP", "xx"], ["exporter"], "file from torch-1"),
        (["PP", "!PP"], ["exporter"], "torch-1 (fail at verify)"),
        (["Px", "!PP"], ["exporter", "target"], "before any target"),
        (["PP", "Px"], [None], "needs both"),
        (["xx", "xx"], [None], "cannot tell"),
        (["P-", "-x"], [None], "cannot tell"),
        (["Bw"], [None], "cannot tell"),
        (["PP"], [None], "nothing to blame"),
    ],
)
def test_blame(rows, sides, words):
    found = blame(cells(*rows))
    assert [each.side for each in found] == sides
    assert words in found[0].sentence


def shrunk(count, culprits, **options):
    tests = []

    def fails(nodes):
        tests.append(culprits <= set(nodes))
        return tests[-1]

    return ddmin(tuple(range(count)), fails, **options), tests


@given(
    st.integers(1, 200).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1, max_size=4)))
)
def test_shrinking_leaves_exactly_the_culprits(problem):
    for is_expensive in (False, True):
        assert set(shrunk(*problem, is_expensive=is_expensive)[0]) == problem[1]


@given(st.integers(0, 198))
def test_two_neighbours_are_found_in_few_builds_and_fewer_crashes(first):
    assert len(shrunk(200, {first, first + 1})[1]) <= 40
    assert sum(shrunk(200, {first, first + 1}, is_expensive=True)[1]) <= 2


def test_a_right_hint_costs_one_build_and_a_wrong_one_does_no_harm():
    assert shrunk(200, {77}, hints=[(77,)]) == ((77,), [True])
    assert shrunk(200, {77}, hints=[(), (5,)])[0] == (77,)
