"""Compares a result with the expectations of its case."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

from trtmatrix.config.case import Expectation
from trtmatrix.enums import Outcome
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import in_range


class Status(StrEnum):
    """In order of priority: a cell has the status of whichever of its two sides comes first here."""

    UNEXPECTED_FAILURE = "unexpected-failure"
    UNEXPECTED_PASS = "unexpected-pass"
    KNOWN_FAILURE = "known-failure"
    #: `skipped` or `error`.
    UNTESTED = "untested"
    EXPECTED = "expected"

    @property
    def fails_run(self) -> bool:
        return self in (Status.UNEXPECTED_FAILURE, Status.UNEXPECTED_PASS)


class Judgement(NamedTuple):
    status: Status
    #: The expectation that the failure matches, or that an unexpected pass contradicts.
    expectation: Expectation | None = None
    #: For a failure: the verdict of the side that failed.
    attempt: Attempt | None = None


_PRIORITY = {status: position for position, status in enumerate(Status)}


def judge(result: Result, expectations: Sequence[Expectation]) -> Judgement:
    """Judge the exporter and the target separately, and return the judgement with the higher priority.

    A suite has no expectations, so its failures count as known. Only a regression makes them fail a run.
    """
    applying = [each for each in expectations if each.reproduces and applies(each, result)]
    sides = [(result.export.verdict, True)] if result.export else []
    sides += [(result.target_verdict, False)] if result.target_verdict else []
    judgements = [
        _judge_side(result, attempt, [each for each in applying if each.stage.is_exporter_stage == exporters])
        for attempt, exporters in sides
    ]
    return min(judgements, key=lambda judgement: _PRIORITY[judgement.status])


def _judge_side(result: Result, attempt: Attempt, expectations: list[Expectation]) -> Judgement:
    if attempt.outcome.is_failure:
        matched = next((each for each in expectations if describes(each, attempt)), None)
        return Judgement(
            Status.KNOWN_FAILURE if matched or result.suite else Status.UNEXPECTED_FAILURE, matched, attempt
        )
    if not attempt.outcome.is_conclusive:
        return Judgement(Status.UNTESTED)
    for each in expectations:
        if attempt.cleared(each.stage) and not result.trigger_absent:
            return Judgement(Status.UNEXPECTED_PASS, each)
    return Judgement(Status.EXPECTED)


def applies(expectation: Expectation, result: Result) -> bool:
    """Say whether the expectation covers the cell's release, variant, opset and other conditions."""
    export = result.export
    torch = export.versions.get("torch", "") if export else ""
    if expectation.product == "torch":
        version, opset = torch, result.opset
    elif expectation.product == result.observed.product:
        version, opset = result.observed.version, export.opset if export else None
    else:
        return False
    return (
        any(fnmatchcase(result.variant, glob) for glob in expectation.variants)
        and in_range(version, expectation.versions)
        and in_range(torch, expectation.torch)
        and in_range(str(opset or ""), expectation.opsets)
        and expectation.mode in (None, export.mode if export else None)
        and fnmatchcase(result.exporter or "", expectation.exporter)
        and expectation.precision in (None, result.precision)
        and expectation.frontend in (None, result.frontend)
        and fnmatchcase(result.gpu or "none", expectation.gpu)
    )


def describes(expectation: Expectation, attempt: Attempt) -> bool:
    """Say whether the attempt failed in the expected way."""
    band, error = expectation.error, attempt.error
    return (
        attempt.outcome == expectation.outcome
        and attempt.stage == expectation.stage
        and (expectation.message is None or re.search(expectation.message, attempt.message) is not None)
        and (band is None or (error is not None and band[0] <= error <= band[1]))
    )


#: An export verdict that no expectation matches, so that only the target's side is judged.
_NEUTRAL_EXPORT = Attempt(outcome=Outcome.PASS)


def judge_exporter(result: Result, expectations: Sequence[Expectation]) -> Judgement:
    """Judge the export of a result that has one."""
    return judge(result.model_copy(update={"attempts": ()}), expectations)


def judge_sides(result: Result, expectations: Sequence[Expectation]) -> tuple[Judgement | None, Judgement | None]:
    """Return the judgements of the exporter and of the target. A side that did not run has none."""
    if result.export is None:
        return None, judge(result, expectations)
    alone = result.model_copy(update={"export": result.export.model_copy(update={"verdict": _NEUTRAL_EXPORT})})
    return judge_exporter(result, expectations), judge(alone, expectations) if result.attempts else None
