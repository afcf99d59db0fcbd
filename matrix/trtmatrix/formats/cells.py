"""A cell with its judgement and changes, and the names that the output formats and the console share."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trtmatrix.enums import Outcome
from trtmatrix.knowledge.changes import Change, Kind
from trtmatrix.knowledge.expectations import Judgement, Status
from trtmatrix.store.records import CellId, Result
from trtmatrix.verdict.attempt import Attempt


class JudgedCell(NamedTuple):
    """A cell's result, how it compares with the expectations, and how it changed."""

    result: Result
    judgement: Judgement
    changes: list[Change]

    @property
    def regression(self) -> Change | None:
        return next((change for change in self.changes if change.kind is Kind.REGRESSED), None)

    @property
    def host_error(self) -> Attempt | None:
        """The verdict of the side whose outcome is `error`. An exporter's failure does not hide the target's error."""
        sides = (self.result.verdict, self.result.target_verdict)
        return next((side for side in sides if side and side.outcome is Outcome.ERROR), None)

    @property
    def judged_verdict(self) -> Attempt:
        """The verdict that the judgement is about."""
        target, verdict = self.result.target_verdict, self.result.verdict
        if self.judgement.status is Status.UNEXPECTED_PASS and target and self.judgement.expectation:
            return verdict if self.judgement.expectation.stage.is_exporter_stage else target
        return self.judgement.attempt or verdict


def rows(results: Sequence[Result], judgements: Sequence[Judgement], changes: Iterable[Change]) -> list[JudgedCell]:
    by_cell: dict[CellId, list[Change]] = defaultdict(list)
    for change in changes:
        by_cell[change.cell].append(change)
    return [
        JudgedCell(result, judged, by_cell[result.cell]) for result, judged in zip(results, judgements, strict=True)
    ]


def model_name(result: Result) -> str:
    """Such as ``big-pool/global (torch-2.14, opset 13, fp32)``. Unique within a column."""
    parts = [result.exporter, f"opset {result.opset}" if result.opset else None, result.precision]
    return f"{result.title} ({', '.join(filter(None, parts))})"


def column_name(result: Result) -> str:
    return f"{result.column} / {result.gpu}" if result.gpu else result.column


def cell_name(result: Result) -> str:
    return f"{model_name(result)} on {column_name(result)}"


def tally(changes: Iterable[Change]) -> str:
    """Such as ``2 regressed, 1 fixed``. It counts cells, so a cell counts once if both its sides changed."""
    counts = Counter(kind for kind, _ in {(change.kind, change.cell) for change in changes})
    return ", ".join(f"{counts[kind]} {kind.label}" for kind in Kind if counts[kind])
