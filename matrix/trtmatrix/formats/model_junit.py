"""The ``--junit`` files of `check` and `upgrade`. Only a `pass` passes, and a run that was stopped has an error."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from trtmatrix.enums import Outcome
from trtmatrix.formats.cells import column_name, model_name, rows
from trtmatrix.formats.diagnosis_text import diagnosis_lines
from trtmatrix.formats.junit import attempt_text, case_element, cell_case, failure_details, junit_text, verdict_element
from trtmatrix.knowledge.changes import describe
from trtmatrix.knowledge.upgrade import Effect, Pair
from trtmatrix.logs import printable
from trtmatrix.store.records import Result
from trtmatrix.workflows.check import CheckResult, PortabilityGrid, is_portability_failure
from trtmatrix.workflows.upgrade import UpgradeResult


def check_junit(result: CheckResult) -> str:
    """A test case for each cell. What changed since the store's last run does not count."""
    cells = (
        _with_diagnosis(cell_case(row), row.result, result)
        for row in rows(result.summary.results, result.summary.judgements, ())
    )
    loads = (case for grid in result.grids for case in _portability_cases(grid))
    return junit_text([*cells, *loads, *_run_errors(result)])


def upgrade_junit(result: UpgradeResult) -> str:
    """A test case for each model. Only a regression is a failure."""
    cases = [
        case_element(
            f"{result.old.column} to {column_name(pair.after)}",
            model_name(pair.after),
            _pair_verdict(pair),
            (*pair.before.attempts, *pair.after.attempts),
            [f"{pair.effect}: {pair.transition}"],
        )
        for pair in result.pairs
    ]
    cases = [_with_diagnosis(case, pair.after, result.checked) for case, pair in zip(cases, result.pairs, strict=True)]
    return junit_text([*cases, *_run_errors(result.checked)])


def _with_diagnosis(case: Element, cell: Result, result: CheckResult) -> Element:
    """Put the nodes at fault before the log of a failure."""
    lines = diagnosis_lines(result.diagnoses.of(cell), cell.target_verdict or cell.verdict)
    for failure in case.findall("failure") if lines else ():
        failure.text = printable("\n".join([*lines, "", failure.text or ""]))
    return case


def _pair_verdict(pair: Pair) -> Element | None:
    if pair.effect is Effect.BREAKS:
        return verdict_element("failure", "regressed", pair.transition, pair.new.message, failure_details(pair.after))
    if error := next((side for side in (pair.new, pair.old) if side.outcome is Outcome.ERROR), None):
        return verdict_element("error", "host", "error", error.message, attempt_text(error))
    if pair.new.outcome is Outcome.PASS and pair.effect is not Effect.UNKNOWN:
        return None
    summary = f"{pair.effect.heading}: {pair.transition}"
    return verdict_element("skipped", pair.effect, summary, pair.new.message or pair.old.message)


def _portability_cases(grid: PortabilityGrid) -> Iterator[Element]:
    suite = f"portability of {'version-compatible' if grid.version_compatible else 'plain'} engines"
    for (builder, loader), verdict in sorted(grid.verdicts.items()):
        if builder == loader:
            continue
        is_failure = is_portability_failure(verdict)
        tag = "failure" if is_failure else "error" if verdict.outcome is Outcome.ERROR else "skipped"
        element = verdict_element(tag, verdict.outcome, describe(verdict), verdict.message)
        name = f"{grid.case}, built on {builder} and loaded on {loader}"
        yield case_element(suite, name, None if verdict.outcome is Outcome.PASS else element, [verdict])


def _run_errors(result: CheckResult) -> Iterator[Element]:
    """Without these, a file that lacks cells would look like a success."""
    if result.summary.undone or result.has_unfinished_grids:
        error = verdict_element("error", "stopped", "The run was stopped before every cell had a result", "")
        yield case_element("trtmatrix", "the run is complete", error)
    if result.problems:
        error = verdict_element("error", "catalogue", "The catalogue has mistakes", " ".join(result.problems))
        yield case_element("trtmatrix", "the catalogue is valid", error)
