"""What becomes of a verdict when one thing is swapped: the release, or the model for its workaround."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from trtmatrix.knowledge.latency import MIN_SHARE, is_slower, latency_of
from trtmatrix.store.records import CellId, Result
from trtmatrix.verdict.attempt import Attempt, Latency
from trtmatrix.verdict.comparison import Shift, shift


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
    is_exporters = failure.stage is not None and failure.stage.is_exporters
    return shift(failure, other.export.verdict if other.export and is_exporters else other.verdict)
