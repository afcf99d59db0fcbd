"""What becomes of a verdict when one thing is swapped: the release, or the model for its workaround."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum

from trtmatrix.analysis.latency import MIN_SHARE, is_slower, latency_of
from trtmatrix.store.records import Attempt, CellId, Latency, Result
from trtmatrix.vocabulary import Outcome, Stage


class Shift(StrEnum):
    BREAKS = "breaks"
    FIXED = "fixed"
    FAILS_ON_BOTH = "fails-on-both"
    #: Both passed.
    HOLDS = "holds"
    #: Neither failed, but the numbers of at least one were never checked.
    UNCHECKED = "unchecked"
    #: One failed at a stage that the other never reached, or one says nothing at all.
    UNKNOWN = "unknown"


def shift(old: Attempt, new: Attempt) -> Shift:
    """Compare two verdicts by their outcomes and stages. A stage that was not reached is untested."""
    if not (old.outcome.is_finding and new.outcome.is_finding):
        return Shift.UNKNOWN
    if old.outcome.is_failure and new.outcome.is_failure:
        return Shift.FAILS_ON_BOTH
    if new.outcome.is_failure:
        return Shift.BREAKS if _clears(old, new.stage) else Shift.UNKNOWN
    if old.outcome.is_failure:
        return Shift.FIXED if _clears(new, old.stage) else Shift.UNKNOWN
    return Shift.HOLDS if old.outcome is new.outcome is Outcome.PASS else Shift.UNCHECKED


def _clears(success: Attempt, stage: Stage | None) -> bool:
    if stage is Stage.COMPARE:  # `ran` had no numbers to hold its own against.
        return success.outcome is Outcome.PASS
    return stage is not None and success.cleared(stage)


def slower_columns(results: Iterable[Result]) -> dict[CellId, list[str]]:
    """Return, for each timed cell, the columns where the same file on the same kind of GPU is slower."""
    timed: dict[CellId, list[tuple[Latency, CellId]]] = defaultdict(list)
    for result in results:
        if latency := latency_of(result):
            cell = result.cell
            timed[cell._replace(column="")].append((latency, cell))
    found: dict[CellId, list[str]] = {}
    for cells in timed.values():
        cells.sort(key=lambda each: each[0].median)
        medians = [latency.median for latency, _ in cells]
        for old, cell in cells:
            candidates = cells[bisect_left(medians, old.median * (1 + MIN_SHARE)) :]  # Most pairs need no closer look.
            if slower := [other.column for new, other in candidates if is_slower(old, new)]:
                found[cell] = slower
    return found


def workaround_shifts(own: Iterable[Result], workaround: Iterable[Result]) -> list[tuple[Result, Result | None, Shift]]:
    """For each failure of a case's own form, return its workaround's result in the same place and how that went."""
    tried: dict[tuple[object, ...], list[Result]] = defaultdict(list)
    for result in workaround:
        tried[result.exporter, result.column, result.gpu].append(result)
    found: list[tuple[Result, Result | None, Shift]] = []
    for failed in own:
        if failed.outcome.is_failure:
            others = tried[failed.exporter, failed.column, failed.gpu]
            other = next((each for each in others if each.opset == failed.opset), others[0] if others else None)
            found.append((failed, other, _workaround_shift(failed.verdict, other) if other else Shift.UNKNOWN))
    return found


def _workaround_shift(failure: Attempt, other: Result) -> Shift:
    if other.export and failure.stage is not None and failure.stage.is_exporters:
        verdict = other.export.verdict
        unverified = failure.stage is Stage.VERIFY and verdict.outcome is Outcome.RAN
        return Shift.UNKNOWN if unverified else shift(failure, verdict)
    return shift(failure, other.verdict)
