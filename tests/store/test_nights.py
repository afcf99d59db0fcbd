"""What a night is, and that `diff`, `clean`, the site and compat.json agree about it."""

import json

import pytest

from support.fake_results import add_run, attempt, cell
from support.project import ROOT
from trtmatrix.knowledge.changes import changes, group_by_cause
from trtmatrix.report.site import write_site
from trtmatrix.store.nights import nights
from trtmatrix.store.store import Store
from trtmatrix.workflows.diff import newest_night

MONDAY, TUESDAY, RERUN = "2026-01-05T01:00:00Z", "2026-01-06T01:00:00Z", "2026-01-06T03:00:00Z"
FUTURE = "2099-01-01T01:00:00Z"


@pytest.fixture
def out(project):
    return project.folder / "reports"


def store(out, **runs):
    for name, (started, *results) in runs.items():
        add_run(out, name, [cell(each) if isinstance(each, str) else each for each in results], started=started)


def kinds(out):
    """Return what `diff` finds, after checking that the front page has the same."""
    found = [change.kind for change in newest_night(out).changes()]
    news = write_site(Store(out), {}).read_text().partition("What changed")[2].partition("The matrix")[0].lower()
    for kind in ("regressed", "fixed", "case-edited"):
        assert (f">{kind.replace('-', ' ')}<" in news) == (kind in found), news
    return found


def edited(result, source):
    return result.model_copy(update={"export": result.export.model_copy(update={"source": source, "content": source})})


@pytest.mark.parametrize(
    ("monday", "tuesday", "rerun", "expected"),
    [
        ("pass", "fail parse", cell("pass", case="other"), ["regressed", "new"]),
        ("pass", "fail parse", "fail parse", ["regressed"]),
        ("pass", "fail parse", "error", ["regressed"]),
        ("pass", "fail compare", "built", ["regressed"]),
        ("pass", "fail parse", "pass", ["flaky"]),
        ("fail parse", "pass", "pass", ["fixed"]),
    ],
)
def test_a_rerun_neither_hides_a_regression_nor_invents_a_fix(out, monday, tuesday, rerun, expected):
    store(out, a=(MONDAY, monday), b=(TUESDAY, tuesday), c=(RERUN, rerun))
    assert [len(night) for night in nights(Store(out).runs())] == [1, 2]
    assert kinds(out) == expected


def test_a_night_that_tested_nothing_says_so_and_erases_nothing(out, project):
    store(out, a=(MONDAY, "fail compare"))
    ranges = json.loads((write_site(Store(out), {}).parent / "compat.json").read_text())["cases"]["pool"]["ranges"]
    store(out, b=(TUESDAY, "error"))
    index = write_site(Store(out), {})
    assert ranges and json.loads((index.parent / "compat.json").read_text())["cases"]["pool"]["ranges"] == ranges
    assert "tested nothing" in index.read_text()
    done = project.command("diff")
    assert (done.code, "tested nothing" in done.text) == (3, True)


def test_a_run_from_the_future_is_warned_of_and_makes_no_fix(out, project):
    store(out, a=(MONDAY, "pass"), b=(FUTURE, "pass"), c=(TUESDAY, "fail parse"))
    assert kinds(out) == ["regressed"]
    done = project.command("diff")
    assert (done.code, "run b is dated in the future" in done.text) == (1, True)


@pytest.mark.parametrize(("before", "after"), [("pass", "fail parse"), ("fail parse", "pass")])
def test_an_edited_case_is_neither_fixed_nor_regressed(out, before, after):
    store(out, a=(MONDAY, edited(cell(before), "one")), b=(TUESDAY, edited(cell(after), "two")))
    assert kinds(out) == ["case-edited"]


def test_the_edits_in_the_first_stored_runs_are_recognised():
    runs = [run for run in Store(ROOT / "reports").runs() if run.header.started < "2026-12-26"]
    assert len(nights(runs)) <= 2
    earlier, found = [], set()
    for run in runs:
        own = list(run.results())
        found |= {(change.kind, change.after.case) for change in changes(earlier, own) if change.before}
        earlier += own
    assert ("case-edited", "onnx/test_layer_normalization_2d_axis0") in found
    assert [case for kind, case in found if kind in ("fixed", "regressed")] == []


def test_wrong_numbers_and_crashes_are_grouped_by_operator():
    def about(operator, verdict, case):
        result = cell(verdict, case=case)
        return result.model_copy(update={"export": result.export.model_copy(update={"triggers": (operator,)})})

    wrong, crash = attempt("fail compare", silent=True), attempt("crash build", signal="SIGSEGV")
    rows = [("Pad", wrong), ("Pad", wrong), ("Clip", wrong), ("Pad", crash), ("Clip", crash)]
    night = [about(operator, verdict, f"case-{number}") for number, (operator, verdict) in enumerate(rows)]
    assert [len(group.changes) for group in group_by_cause(changes([], night))] == [2, 1, 1, 1]
