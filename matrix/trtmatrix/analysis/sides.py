"""Holds each side of a cell against the expectations by itself, for pages that show the two apart."""

from __future__ import annotations

from collections.abc import Sequence

from trtmatrix.analysis.expectations import Judgement, judge
from trtmatrix.catalog.expectation import Expectation
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.vocabulary import Outcome

#: An export that no expectation is about, and that leaves the target's side to speak for the cell.
_UNREMARKABLE = Attempt(outcome=Outcome.PASS)


def judge_exporter(result: Result, expectations: Sequence[Expectation]) -> Judgement:
    """Judge the export of a result that has one."""
    return judge(result.model_copy(update={"attempts": ()}), expectations)


def judge_sides(result: Result, expectations: Sequence[Expectation]) -> tuple[Judgement | None, Judgement | None]:
    """Return the judgements of the exporter and of the target. A side that was not tried has none."""
    if result.export is None:
        return None, judge(result, expectations)
    alone = result.model_copy(update={"export": result.export.model_copy(update={"verdict": _UNREMARKABLE})})
    return judge_exporter(result, expectations), judge(alone, expectations) if result.attempts else None
