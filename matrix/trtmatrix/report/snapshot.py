"""Reads the store once, and keeps what the pages need in bounded memory."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

from trtmatrix.config.case import CaseFile
from trtmatrix.knowledge.changes import Changes, Kind, baselines, changes
from trtmatrix.knowledge.expectations import Judgement, Status, judge
from trtmatrix.report.cell_style import Look, look_of
from trtmatrix.report.log_store import Logbook
from trtmatrix.report.output import short_hash
from trtmatrix.store.nights import future_ids, future_warnings, nights
from trtmatrix.store.records import CellId, Result, RunHeader
from trtmatrix.store.store import StoredRun

Shared = TypeVar("Shared")

#: How many of a cell's results its history shows, and for how many nights the changes are kept.
HISTORY = 60
_MESSAGE_LIMIT = 2000


@dataclass(slots=True)
class Cell:
    key: CellId
    #: Stays the same from one site to the next, so that links last.
    id: str
    #: The newest conclusive one, with tickets of the logbook in place of its logs.
    result: Result
    run: RunHeader
    judgement: Judgement
    look: Look
    #: The day and the look of each result, oldest first.
    history: tuple[tuple[str, Look], ...]
    #: The results that a later night may be compared with.
    past: Sequence[Result] = ()
    #: The result from before its last change.
    before: Result | None = None
    #: A later `error` or `skipped`, which leaves `result` as it is.
    untested: Result | None = None

    @property
    def href(self) -> str:
        return f"cell.html?id={self.id}"

    @property
    def is_users(self) -> bool:
        """Whether it is a model that was given to `check`."""
        return self.run.profile == "check"


class NightChanges(NamedTuple):
    started: str
    changes: Changes


@dataclass
class Snapshot:
    #: Those that have results.
    runs: list[RunHeader]
    warnings: list[str]
    #: Of the cases that have results.
    files: dict[str, CaseFile] = field(default_factory=dict)
    cells: dict[CellId, Cell] = field(default_factory=dict)
    #: Oldest first.
    nights: list[NightChanges] = field(default_factory=list)
    #: The cells that the newest night tried.
    tonight: set[CellId] = field(default_factory=set)

    @property
    def updated(self) -> str | None:
        """When the newest run with results started."""
        return self.runs[-1].started if self.runs else None

    def cell_of(self, result: Result) -> Cell:
        return self.cells[result.cell]

    def by_case(self) -> dict[str, list[Cell]]:
        """Return the cells of each case that is not part of a suite."""
        found = defaultdict(list)
        for cell in self.cells.values():
            if cell.result.suite is None:
                found[cell.key.case].append(cell)
        return dict(sorted(found.items()))


def take_snapshot(runs: Sequence[StoredRun], cases: Mapping[str, CaseFile], logbook: Logbook) -> Snapshot:
    snapshot = Snapshot([], future_warnings(runs))
    slimmer, future = _Slimmer(logbook), future_ids(runs)

    @cache
    def stored_files() -> dict[str, CaseFile]:
        """Costs a second pass over the store, so it waits until a case is missing from `cases`."""
        return {name: file for run in runs for name, file in run.cases().items()}

    for night in nights(runs):
        tonight: dict[CellId, list[Result]] = defaultdict(list)
        for run in night:
            for result in run.results():
                # A user's model has no case file, even if it shares its name with a case of the corpus.
                is_case = run.header.profile != "check" and not result.suite
                if is_case and (file := cases.get(result.case) or stored_files().get(result.case)):
                    snapshot.files[result.case] = file
                tonight[_add(snapshot, run.header, slimmer.slim(result))].append(result)
                if not snapshot.runs or snapshot.runs[-1] is not run.header:
                    snapshot.runs.append(run.header)
        found = Changes()
        for key, results in tonight.items():
            _end_night(snapshot.cells[key], results, future, found)
        snapshot.nights = [*snapshot.nights[1 - HISTORY :], NightChanges(night[-1].header.started, found)]
        snapshot.tonight = set(tonight)
    return snapshot


def _add(snapshot: Snapshot, run: RunHeader, result: Result) -> CellId:
    key, is_users = result.cell, run.profile == "check"
    file = None if is_users else snapshot.files.get(result.case)
    judgement = judge(result, file.expect if file else ())
    status = None if is_users else judgement.status
    once = result.unconfirmed and result.verdict is result.target_verdict
    look = look_of(result.verdict, status, absent=result.trigger_absent, flaky=result.flaky, once=once)
    cell = snapshot.cells.get(key)
    if cell is None:
        cell = snapshot.cells[key] = Cell(key, _cell_id(key), result, run, judgement, look, ())
    elif result.supersedes(cell.result):
        cell.result, cell.run, cell.judgement, cell.look, cell.untested = result, run, judgement, look, None
    else:
        cell.untested = result
    cell.history = (*cell.history[1 - HISTORY :], (sys.intern(run.started[:10]), look))
    return cell.key


def _end_night(cell: Cell, results: list[Result], future: Collection[str], found: Changes) -> None:
    """Add the cell's changes to `found`. First findings are left out unless they are failures that nobody expected."""
    is_surprise = not cell.is_users and cell.judgement.status is Status.UNEXPECTED_FAILURE
    if not (cell.past or len(results) > 1 or is_surprise or results[0].flaky):  # As for most cells of a large store.
        found.tested += results[0].is_conclusive
        cell.past = results
        return
    own = changes(cell.past, results, future)
    found += [change for change in own if change.kind is not Kind.NEW or is_surprise]
    found.tested += own.tested
    found.compared += own.compared
    cell.before = next((change.before for change in own if change.before), cell.before)
    cell.past = baselines([*cell.past, *results])


def _cell_id(key: CellId) -> str:
    """The first four digits are the case's, which keeps its cells in one data file."""
    return short_hash(key.case)[:4] + short_hash(*key)[:10]


class _Slimmer:
    """Moves logs to the logbook, and lets results share the parts that they have in common.

    It changes frozen records in place. They have just been read and nobody else holds them, and copies would be slow.
    """

    def __init__(self, logbook: Logbook) -> None:
        self._logbook = logbook
        self._seen: dict[object, object] = {}

    def slim(self, result: Result) -> Result:
        export = result.export
        for attempt in (*result.attempts, export.verdict) if export else result.attempts:
            ticket = attempt.log and self._logbook.keep(attempt.log)
            vars(attempt).update(log=ticket, message=attempt.message[:_MESSAGE_LIMIT])
            attempt.model_fields_set.clear()
        result.model_fields_set.clear()  # These sets would be a fifth of the memory.
        vars(result).update(
            export=export and self._share((result.case, result.variant, result.opset, result.exporter), export),
            observed=self._share((result.target, result.gpu), result.observed),
            settings=self._share(result.target, result.settings),
            key="" if export and export.source else result.key,  # Only the first release's results tell an edit by it.
        )
        return result

    def _share(self, key: object, value: Shared) -> Shared:
        seen = self._seen.get(key)
        if isinstance(seen, type(value)) and seen == value:
            return seen
        self._seen[key] = value
        return value
