"""What the results of one case say: which cell represents each variant, and whether its workarounds work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import DEFAULT_VARIANT, Outcome
from trtmatrix.knowledge.snapshot import CellSummary
from trtmatrix.store.records import Result
from trtmatrix.verdict.comparison import Shift, shift
from trtmatrix.versions import release


def by_variant(cells: Sequence[CellSummary], file: CaseFile | None) -> dict[str, list[CellSummary]]:
    """Group a case's cells by variant, in the order of its file. Each list starts with its most representative cell."""
    found: dict[str, list[CellSummary]] = {name: [] for name in (DEFAULT_VARIANT, *(file.variants if file else ()))}
    for cell in cells:
        found.setdefault(cell.key.variant, []).append(cell)
    for name, members in found.items():
        opset = file.form(name if name in file.variants else DEFAULT_VARIANT).opset if file else None
        members.sort(key=lambda cell: _representativeness(cell.result, opset), reverse=True)
    return {name: members for name, members in found.items() if members}


def _representativeness(result: Result, default_opset: int | None) -> tuple[object, ...]:
    """It never depends on whether the cell failed, so that the choice favours no release."""
    export, verdict = result.export, result.verdict
    return (
        verdict.outcome.is_conclusive,
        result.opset == default_opset,
        not result.trigger_absent,
        result.gpu is not None,
        export is not None and export.mode != "dynamo",
        release(export.versions.get("torch", "")) if export else (),
        verdict.date,
    )


def newest_exports(cells: Sequence[CellSummary]) -> list[CellSummary]:
    """Of the cells of one variant, return one for each export: the cell with its newest conclusive verdict."""
    found: dict[tuple[object, ...], tuple[tuple[bool, str], CellSummary]] = {}
    for cell in cells:
        if export := cell.result.export:
            key = cell.key.exporter, cell.key.opset, cell.key.precision
            rank = export.verdict.outcome.is_conclusive, export.verdict.date
            if key not in found or rank > found[key][0]:
                found[key] = rank, cell
    return [cell for _, cell in found.values()]


class WorkaroundStatus(Enum):
    #: Its own output is wrong, with no error.
    WRONG = auto()
    WORKS = auto()
    #: The failure is the exporter's, and the workaround's export is correct.
    EXPORTS = auto()
    #: It passes the stage that failed, but its outputs were not compared.
    UNCHECKED = auto()
    FAILS = auto()
    UNTESTED = auto()


class WorkaroundResult(NamedTuple):
    #: A failure of the default variant, or one that only the workaround has.
    failed: Result
    #: The workaround's result with the same exporter, column and GPU.
    result: Result | None
    status: WorkaroundStatus


def workaround_results(default: Iterable[Result], workaround: Iterable[Result]) -> list[WorkaroundResult]:
    """Say for each failure of a case's default variant whether a workaround variant avoids it.

    The workaround's own failures on targets are added. One that repairs an export may fail on a target for that reason.
    """
    own = list(workaround)
    found = [WorkaroundResult(each, *workaround_for(each, own)) for each in default if each.outcome.is_failure]
    told = {id(each.result) for each in found if each.failed.blame != "torch"}
    more = (each for each in own if each.outcome.is_failure and each.blame != "torch" and id(each) not in told)
    return found + [WorkaroundResult(each, each, failure_status(each)) for each in more] if found else []


def workaround_for(failed: Result, workaround: Sequence[Result]) -> tuple[Result | None, WorkaroundStatus]:
    """Return a workaround's result on the same target, with the same settings and opset if it has such a result."""
    alike = (
        each
        for each in workaround
        if (each.exporter, each.target, each.gpu) == (failed.exporter, failed.target, failed.gpu)
    )
    best = max(alike, key=lambda each: (each.column == failed.column, each.opset == failed.opset), default=None)
    return best, _status(failed, best)


def failure_status(workaround: Result) -> WorkaroundStatus:
    return WorkaroundStatus.WRONG if workaround.verdict.silent else WorkaroundStatus.FAILS


def _status(failed: Result, workaround: Result | None) -> WorkaroundStatus:
    if workaround is None:
        return WorkaroundStatus.UNTESTED
    is_exporter_stage = failed.stage is not None and failed.stage.is_exporter_stage
    verdict = workaround.export.verdict if is_exporter_stage and workaround.export else workaround.verdict
    change = shift(failed.verdict, verdict)
    if change is not Shift.FIXED:
        return failure_status(workaround) if change is Shift.FAILS_ON_BOTH else WorkaroundStatus.UNTESTED
    if failed.blame == "torch":
        return WorkaroundStatus.EXPORTS if verdict.outcome is Outcome.PASS else WorkaroundStatus.UNCHECKED
    return WorkaroundStatus.WORKS if workaround.outcome is Outcome.PASS else WorkaroundStatus.UNCHECKED


def workarounds_by_status(
    found: Iterable[WorkaroundResult], target_name: Callable[[Result], str]
) -> dict[WorkaroundStatus, dict[str, Result | None]]:
    """Return, for each status that occurs, the exporters and targets that have it, each with one workaround result.

    An exporter or target counts as untested only if it has no other status, and as unchecked only if no GPU checked it.
    """
    groups: dict[WorkaroundStatus, dict[str, Result | None]] = {status: {} for status in WorkaroundStatus}
    for failed, result, status in found:
        name = (failed.exporter if failed.blame == "torch" else None) or target_name(result or failed)
        groups[status].setdefault(name, result)
    checked = {*groups[WorkaroundStatus.WORKS], *groups[WorkaroundStatus.WRONG]}
    unchecked = groups[WorkaroundStatus.UNCHECKED].items()
    groups[WorkaroundStatus.UNCHECKED] = {name: result for name, result in unchecked if name not in checked}
    untested = groups.pop(WorkaroundStatus.UNTESTED)
    tested = {name for members in groups.values() for name in members}
    groups[WorkaroundStatus.UNTESTED] = {name: result for name, result in untested.items() if name not in tested}
    return {status: members for status, members in groups.items() if members}
