"""JUnit XML: one test suite for each column, one test case for each cell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from trtmatrix.enums import Outcome
from trtmatrix.files import write_atomically
from trtmatrix.formats.cells import JudgedCell, column_name, model_name
from trtmatrix.knowledge.changes import describe
from trtmatrix.knowledge.expectations import Status
from trtmatrix.logs import one_line, printable
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt

#: Characters kept of a log's end. CI servers refuse large files, and the store has the whole log.
LOG_LIMIT = 8000


def write_junit(path: Path, cells: Sequence[JudgedCell]) -> None:
    """Write `failure` for unexpected results and regressions, and `error` for host errors. Only `pass` passes."""
    write_atomically(path, junit_text(map(cell_case, cells)))


def junit_text(test_cases: Iterable[Element]) -> str:
    """Make a test suite of each class name."""
    columns: dict[str, list[Element]] = defaultdict(list)
    for case in test_cases:
        columns[case.attrib["classname"]].append(case)
    root = _element("testsuites", name="trtmatrix", **_totals([case for cases in columns.values() for case in cases]))
    for name, cases in columns.items():
        root.append(_element("testsuite", name=name, **_totals(cases)))
        root[-1].extend(cases)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def case_element(
    suite: str, name: str, verdict: Element | None, attempts: Iterable[Attempt] = (), output: Sequence[str] = ()
) -> Element:
    """A test case passes if it has no `verdict`."""
    seconds = sum(sum(attempt.seconds.values()) for attempt in attempts)
    case = _element("testcase", classname=suite, name=name, time=f"{seconds:.3f}")
    if verdict is not None:
        case.append(verdict)
    if output:
        SubElement(case, "system-out").text = printable("\n".join(output))
    return case


def cell_case(row: JudgedCell) -> Element:
    lines = [f"{change.kind.label} ({change.side}): {change.transition}" for change in row.changes]
    return case_element(column_name(row.result), model_name(row.result), _verdict(row), row.result.attempts, lines)


def _verdict(row: JudgedCell) -> Element | None:
    result, status = row.result, row.judgement.status
    if regression := row.regression:
        return verdict_element(
            "failure", "regressed", regression.transition, regression.new.message, failure_details(result)
        )
    if status is Status.UNEXPECTED_PASS:
        stage = row.judgement.expectation.stage if row.judgement.expectation else None
        summary = f"{describe(row.judged_verdict)}, but a failure{f' at {stage}' if stage else ''} was expected"
        return verdict_element("failure", status, summary, "", "Narrow or remove the expectation in the case's file.")
    if status.fails_run:
        return verdict_element(
            "failure", status, describe(row.judged_verdict), row.judged_verdict.message, failure_details(result)
        )
    if host_error := row.host_error:
        return verdict_element("error", "host", "error", host_error.message, attempt_text(host_error))
    if status is Status.KNOWN_FAILURE:
        return verdict_element("skipped", status, f"known: {describe(result.verdict)}", result.message)
    if result.outcome is not Outcome.PASS:  # JUnit has no state for `built` or `ran`, which are not passes.
        reason = "the numbers were not compared" if result.outcome.is_success else result.message
        return verdict_element("skipped", result.outcome, result.outcome, reason)
    return None


def failure_details(result: Result) -> str:
    """Describe every attempt that failed, the exporter's included."""
    sides = ([result.export.verdict] if result.export else []) + list(result.attempts)
    return "\n\n".join(attempt_text(attempt) for attempt in sides if attempt.outcome.is_failure)


def attempt_text(attempt: Attempt) -> str:
    log = attempt.log if len(attempt.log) <= LOG_LIMIT else "[...]" + attempt.log[-LOG_LIMIT:]
    return "\n".join(filter(None, [f"{describe(attempt)}: {attempt.message}", attempt.advice, log]))


def verdict_element(tag: str, kind: str, summary: str, message: str, text: str = "") -> Element:
    element = _element(tag, type=kind, message=one_line(f"{summary}: {message}" if message else summary, 1000))
    element.text = printable(text) or None
    return element


def _totals(cases: list[Element]) -> dict[str, str]:
    tags = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {name: str(sum(case.find(tag) is not None for case in cases)) for name, tag in tags.items()}
    return {"tests": str(len(cases)), **counts, "time": f"{sum(float(case.attrib['time']) for case in cases):.3f}"}


def _element(tag: str, **attributes: str) -> Element:
    """ElementTree escapes markup, but writes the characters that XML forbids as they are."""
    return Element(tag, {name: printable(value) for name, value in attributes.items()})
