import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.fake_results import any_cell, attempt, cell, timed
from trtmatrix.knowledge.changes import baselines, changes, group_by_cause
from trtmatrix.knowledge.latency import slowdowns
from trtmatrix.store.records import newest_conclusive

thorough = settings(max_examples=150)


def kinds(before, after):
    return [str(change.kind) for change in changes(before, [after])]


@pytest.mark.parametrize(
    ("history", "tonight", "expected"),
    [
        (["pass"], "pass", []),
        (["pass"], "fail parse no importer", ["regressed"]),
        (["pass"], "timeout build", ["regressed"]),
        (["built"], "crash build", ["regressed"]),
        (["fail compare"], "pass", ["fixed"]),
        (["fail parse no importer"], "built", ["fixed"]),
        (["fail parse no importer"], "fail parse bad axis", ["changed-cause"]),
        (["fail build oops"], "crash build oops", ["changed-cause"]),
        (["fail parse builder.cpp:12 size 320"], "fail parse builder.cpp:99 size 640", []),
        ([], "pass", ["new"]),
        ([], "fail parse", ["new"]),
        # A host error is not a change, and does not hide a change.
        (["pass"], "error", []),
        (["pass"], "skipped", []),
        (["fail parse"], "error", []),
        ([], "error", []),
        (["error"], "pass", ["new"]),
        (["pass", "error", "skipped"], "fail run", ["regressed"]),
        (["fail run", "error"], "fail run", []),
        # A stage that was not reached is untested.
        (["fail compare"], "built", []),
        (["fail compare"], "ran", []),
        (["fail compare"], "ran compare", []),
        (["pass"], "built", []),
        (["built"], "pass", []),
        (["built"], "fail compare", ["new"]),
        (["ran"], "fail compare", ["new"]),
        (["pass", "built"], "fail compare", ["regressed"]),
        (["fail compare", "built"], "fail compare", []),
        (["fail compare", "built"], "pass", ["fixed"]),
        (["fail parse", "built"], "pass", []),
        (["fail parse", "built"], "fail compare", ["new"]),
    ],
)
def test_tonight_is_compared_with_the_history(history, tonight, expected):
    assert kinds([cell(each) for each in history], cell(tonight)) == expected


def test_an_export_without_the_trigger_is_not_a_fix_and_does_not_hide_one():
    broken, without_trigger = cell("fail parse"), cell("pass", absent=True)
    assert kinds([broken], without_trigger) == []
    assert kinds([broken, without_trigger], cell("pass")) == ["fixed"]


def test_the_two_sides_change_separately():
    found = changes([cell("fail build")], [cell("pass", export="fail verify wrong numbers")])
    assert [(change.kind, change.side) for change in found] == [("regressed", "exporter"), ("fixed", "target")]


def test_a_failed_export_neither_fixes_nor_forgets_the_target():
    no_file = cell(export="fail export no symbolic")
    assert kinds([cell("fail build")], no_file) == ["regressed"]
    found = changes([cell("pass"), no_file], [cell("fail build")])
    assert [(change.kind, change.side) for change in found] == [("regressed", "target"), ("fixed", "exporter")]


def test_a_flaky_night_is_flaky_and_hides_no_regression():
    flaky = cell("crash run", "pass", run="b")
    (change,) = changes([cell("pass")], [flaky])
    assert (change.kind, change.transition) == ("flaky", "crash at run, then pass")
    assert kinds([cell("pass"), flaky], cell("crash run")) == ["regressed"]
    assert kinds([flaky], cell("crash run", "pass", run="c")) == ["flaky"]
    assert kinds([flaky], cell("crash run", "pass", run="c", reused=True)) == []


@pytest.mark.parametrize("other", [{"gpu": "L4"}, {"frontend": "trtexec"}, {"settings": {"optimization_level": 0}}])
def test_another_gpu_or_column_is_another_cell(other):
    assert kinds([cell("pass")], cell("fail build", **other)) == ["new"]


def test_one_cause_is_one_group():
    messages = {"a": "node_3 has 5 axes", "b": "no kernel", "c": "node_71 has 6 axes"}
    before = [cell("pass", case=case) for case in messages]
    after = [cell(f"fail parse {message}", case=case) for case, message in messages.items()]
    groups = group_by_cause(changes(before, after))
    assert [[change.after.case for change in group.changes] for group in groups] == [["a", "c"], ["b"]]


@pytest.mark.parametrize(
    ("old", "new", "slower"),
    [
        (timed(1.0), timed(1.3), True),
        (timed(1.3), timed(1.0), False),
        (timed(1.0), timed(1.05), False),
        (timed(1.0), timed(1.3, spread=0.4), False),
        (timed(1.0, spread=0.4), timed(1.3), False),
        (timed(0.01, spread=0.001), timed(0.02, spread=0.001), False),
        (timed(1.0), timed(2.0, samples=2), False),
    ],
)
def test_a_slowdown_must_exceed_the_noise(old, new, slower):
    assert kinds([old, cell("pass")], new) == (["slower"] if slower else [])


def test_slowdowns_compare_neighbouring_releases_on_one_gpu():
    results = [
        timed(2.0, target="c", version="10.10"),
        timed(1.0, target="a", version="8.6"),
        timed(1.0, target="b", version="10.9"),
        timed(9.0, target="d", version="11.0", gpu="T4"),
        timed(9.0, target="d", version="11.0", frontend="trtexec"),
        cell(attempt("fail compare", latency=timed(9.0).verdict.latency), target="d", version="11.0"),
    ]
    assert [(each.older.target, each.newer.target, each.ratio) for each in slowdowns(results)] == [("b", "c", 2.0)]


@thorough
@given(st.lists(any_cell(), min_size=1, max_size=5))
def test_results_do_not_differ_from_themselves(history):
    assert changes(history, newest_conclusive(history).values()) == []


@thorough
@given(st.lists(any_cell(), max_size=5), any_cell(), st.integers(0, 5))
def test_a_night_of_host_errors_makes_no_difference(history, tonight, place):
    host_error = cell(export="error")
    assert changes([*history[:place], host_error, *history[place:]], [tonight]) == changes(history, [tonight])
    assert changes(history, [host_error]) == []


@thorough
@given(st.lists(any_cell(), max_size=6), any_cell())
def test_the_baselines_alone_give_the_same_changes(history, tonight):
    history = [result.model_copy(update={"run": str(night)}) for night, result in enumerate(history)]
    needed = {result.run for result in baselines(history)}
    assert changes([result for result in history if result.run in needed], [tonight]) == changes(history, [tonight])
