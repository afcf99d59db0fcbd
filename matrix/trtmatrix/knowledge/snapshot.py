"""A store after one pass over it: each cell's newest result and history, and each night's changes.

Logs are not kept, so the memory needed grows with the number of cells and not with the size of the store.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple, TypeVar

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.changes import Changes, Kind, baselines, changes
from trtmatrix.knowledge.expectations import Judgement, Status, judge
from trtmatrix.store.nights import future_ids, future_warnings, nights
from trtmatrix.store.records import CellId, Result, RunHeader
from trtmatrix.store.store import StoredRun, is_private
from trtmatrix.verdict.attempt import Attempt, Record
from trtmatrix.verdict.comparison import normalized
from trtmatrix.worker.log_parser import shortened

_Value = TypeVar("_Value")
_Record = TypeVar("_Record", bound=Record)

#: How many results of each cell, and how many nights of changes, are kept.
HISTORY = 60


class CellState(NamedTuple):
    """A verdict without its message and measurements."""

    outcome: Outcome
    stage: Stage | None
    silent: bool
    #: The `Reason`, if the model itself causes the failure.
    model_fault: str | None
    #: None if the verdict was not compared with expectations.
    status: Status | None
    trigger_absent: bool
    flaky: bool
    unconfirmed: bool


#: There are few distinct states, so all histories share them.
_shared_state = cache(CellState)


def cell_state(
    verdict: Attempt,
    status: Status | None = None,
    *,
    trigger_absent: bool = False,
    flaky: bool = False,
    unconfirmed: bool = False,
) -> CellState:
    fault = verdict.reason if verdict.is_models_fault else None
    return _shared_state(
        verdict.outcome, verdict.stage, verdict.silent, fault, status, trigger_absent, flaky, unconfirmed
    )


@dataclass(slots=True)
class CellSummary:
    key: CellId
    #: The newest conclusive result. The next three fields describe it.
    result: Result
    #: Whether it is of a user's model, from `trtmatrix check`.
    is_private: bool
    judgement: Judgement
    state: CellState
    #: The day and the state of each result, oldest first.
    history: tuple[tuple[str, CellState], ...] = ()
    #: The results that a later night may be compared with.
    baselines: Sequence[Result] = ()
    #: The result from before the cell's last change.
    before: Result | None = None
    #: A later `error` or `skipped`, which does not replace `result`.
    untested: Result | None = None

    @property
    def newest(self) -> Result:
        return self.untested or self.result


class NightChanges(NamedTuple):
    started: str
    changes: Changes


class Alert(NamedTuple):
    """Cells that need attention although their verdicts did not change."""

    kind: Literal["unexpected-pass", "error"]
    cells: list[CellSummary]


@dataclass
class Snapshot:
    warnings: list[str]
    #: The runs that have results, oldest first.
    runs: list[RunHeader] = field(default_factory=list)
    #: Whether any of those runs is private.
    is_private: bool = False
    #: The case files of the cases that have results.
    files: dict[str, CaseFile] = field(default_factory=dict)
    cells: dict[CellId, CellSummary] = field(default_factory=dict)
    #: Oldest first.
    nights: list[NightChanges] = field(default_factory=list)
    #: The cells that the newest night ran.
    tonight: set[CellId] = field(default_factory=set)

    @property
    def updated(self) -> str | None:
        """When the newest run with results started."""
        return self.runs[-1].started if self.runs else None

    def results(self) -> list[Result]:
        """Return the newest conclusive result of each cell."""
        return [cell.result for cell in self.cells.values()]

    def by_case(self) -> dict[str, list[CellSummary]]:
        """Return the cells of each case that is not part of a suite."""
        found = defaultdict(list)
        for cell in self.cells.values():
            if cell.result.suite is None:
                found[cell.key.case].append(cell)
        return dict(sorted(found.items()))

    def alerts(self) -> list[Alert]:
        """Return the newest night's unexpected passes that are not among its changes, then its host errors by cause."""
        changed = {change.cell for night in self.nights[-1:] for change in night.changes}
        passes: list[CellSummary] = []
        errors: dict[str, list[CellSummary]] = defaultdict(list)
        for cell in (cell for key, cell in self.cells.items() if key in self.tonight):
            if cell.newest.outcome is Outcome.ERROR:
                errors[normalized(cell.newest.message)].append(cell)
            elif cell.judgement.status is Status.UNEXPECTED_PASS and cell.key not in changed and not cell.untested:
                passes.append(cell)
        found = [Alert("unexpected-pass", passes)] if passes else []
        return found + [Alert("error", cells) for cells in sorted(errors.values(), key=len, reverse=True)]


def take_snapshot(
    runs: Sequence[StoredRun], cases: Mapping[str, CaseFile], save_log: Callable[[str], str] = lambda _: ""
) -> Snapshot:
    """Read `runs`, given in the store's order. `cases` replace the stored case files of the same names.

    `save_log` is called with each log. In the snapshot's results, the key that it returns replaces the log.
    """
    snapshot = Snapshot(future_warnings(runs))
    compactor, future = _Compactor(save_log), future_ids(runs)

    @cache
    def stored_files() -> dict[str, CaseFile]:
        """This needs a second pass over the store, so it is called only if a case is missing from `cases`."""
        return {name: file for run in runs for name, file in run.cases().items()}

    for night in nights(runs):
        tonight: dict[CellId, list[Result]] = defaultdict(list)
        for run in night:
            # A user's model has no case file, even if it shares its name with a case of the corpus.
            private = is_private(run)
            for result in map(compactor.compact, run.results()):
                is_case = not (private or result.suite)
                if is_case and (file := cases.get(result.case) or stored_files().get(result.case)):
                    snapshot.files[result.case] = file
                tonight[_add_result(snapshot, result, run.header, private)].append(result)
                if not snapshot.runs or snapshot.runs[-1] is not run.header:
                    snapshot.runs.append(run.header)
                    snapshot.is_private |= private
        found = Changes()
        for key, results in tonight.items():
            _add_changes(found, snapshot.cells[key], results, future)
        snapshot.nights = [*snapshot.nights[1 - HISTORY :], NightChanges(night[-1].header.started, found)]
        snapshot.tonight = set(tonight)
    return snapshot


def _add_result(snapshot: Snapshot, result: Result, run: RunHeader, private: bool) -> CellId:
    key, file = result.cell, None if private else snapshot.files.get(result.case)
    judgement = judge(result, file.expect if file else ())
    state = cell_state(
        result.verdict,
        None if private else judgement.status,
        trigger_absent=result.trigger_absent,
        flaky=result.flaky,
        unconfirmed=result.unconfirmed and result.verdict is result.target_verdict,
    )
    cell = snapshot.cells.get(key)
    if cell is None:
        cell = snapshot.cells[key] = CellSummary(key, result, private, judgement, state)
    elif result.supersedes(cell.result):
        cell.result, cell.is_private, cell.judgement, cell.state = result, private, judgement, state
        cell.untested = None
    else:
        cell.untested = result
    cell.history = (*cell.history[1 - HISTORY :], (sys.intern(run.started[:10]), state))
    return cell.key


def _add_changes(found: Changes, cell: CellSummary, night: list[Result], future: Collection[str]) -> None:
    """Add a cell's changes in one night to `found`. A first result counts only if it is an unexpected failure."""
    is_unexpected = not cell.is_private and cell.judgement.status is Status.UNEXPECTED_FAILURE
    if not (cell.baselines or len(night) > 1 or is_unexpected or night[0].flaky):  # A shortcut for most cells.
        found.tested += night[0].is_conclusive
        cell.baselines = night
        return
    own = changes(cell.baselines, night, future)
    found += [change for change in own if change.kind is not Kind.NEW or is_unexpected]
    found.tested += own.tested
    found.compared += own.compared
    cell.before = next((change.before for change in own if change.before), cell.before)
    cell.baselines = baselines([*cell.baselines, *night])


class _Compactor:
    """Makes small copies of results: they have no logs, and share the parts that they have in common."""

    def __init__(self, save_log: Callable[[str], str]) -> None:
        self._save_log = save_log
        self._shared: dict[object, object] = {}

    def compact(self, result: Result) -> Result:
        export = result.export and _copy(result.export, verdict=self._attempt(result.export.verdict))
        return _copy(
            result,
            attempts=tuple(map(self._attempt, result.attempts)),
            export=export and self._share((result.case, result.variant, result.opset, result.exporter), export),
            observed=self._share((result.target, result.gpu), result.observed),
            settings=self._share(result.target, result.settings),
            key="" if export and export.source else result.key,  # `is_edited` reads it only where `source` is empty.
        )

    def _attempt(self, attempt: Attempt) -> Attempt:
        return _copy(attempt, log=attempt.log and self._save_log(attempt.log), message=shortened(attempt.message))

    def _share(self, key: object, value: _Value) -> _Value:
        shared = self._shared.get(key)
        if isinstance(shared, type(value)) and shared == value:
            return shared
        self._shared[key] = value
        return value


def _copy(record: _Record, **fields: object) -> _Record:
    copy = record.model_copy(update=fields)
    copy.model_fields_set.clear()  # pydantic's record of which fields were given would be a fifth of the memory.
    return copy
