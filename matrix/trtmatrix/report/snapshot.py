"""Reads the store once, and keeps what the pages need in bounded memory."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from trtmatrix.analysis.changes import Change, Kind, baselines, changes
from trtmatrix.analysis.expectations import Judgement, Status, judge
from trtmatrix.catalog.case import CaseFile
from trtmatrix.report.logbook import Logbook
from trtmatrix.report.looks import Look, look_of
from trtmatrix.report.output import short_hash
from trtmatrix.store.records import CellId, Result, RunHeader
from trtmatrix.store.store import StoredRun

Shared = TypeVar("Shared")

#: How many of a cell's results its history shows, and for how many runs the changes are kept.
HISTORY = 60
_MESSAGE_LIMIT = 2000


@dataclass(slots=True)
class Cell:
    key: CellId
    #: Stays the same from one site to the next, so that links last.
    id: str
    #: The newest, with tickets of the logbook in place of its logs.
    result: Result
    run: RunHeader
    judgement: Judgement
    look: Look
    #: The day and the look of each result, oldest first.
    history: tuple[tuple[str, Look], ...]
    #: The earlier results that the next one may be held against.
    past: Sequence[Result] = ()
    #: The result from before its last change.
    before: Result | None = None

    @property
    def href(self) -> str:
        return f"cell.html?id={self.id}"

    @property
    def is_users(self) -> bool:
        """Whether it is a model that was given to `check`."""
        return self.run.profile == "check"


@dataclass
class Snapshot:
    runs: list[RunHeader]
    #: Of the cases that have results.
    files: dict[str, CaseFile] = field(default_factory=dict)
    cells: dict[CellId, Cell] = field(default_factory=dict)
    #: By run, oldest first. First findings are left out unless they are failures that nobody expected.
    changes: dict[str, list[Change]] = field(default_factory=dict)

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
    snapshot = Snapshot([run.header for run in runs])
    slimmer = _Slimmer(logbook)

    @cache
    def stored_files() -> dict[str, CaseFile]:
        """Costs a second pass over the store, so it waits until a case is missing from `cases`."""
        return {name: file for run in runs for name, file in run.cases().items()}

    for run in runs:
        found = []
        for result in run.results():
            # A user's model has no case file, even if it shares its name with a case of the corpus.
            is_case = run.header.profile != "check" and not result.suite
            if is_case and (file := cases.get(result.case) or stored_files().get(result.case)):
                snapshot.files[result.case] = file
            found += _add(snapshot, run.header, slimmer.slim(result))
        if found:
            snapshot.changes[run.id] = found
        if len(snapshot.changes) > HISTORY:
            del snapshot.changes[next(iter(snapshot.changes))]
    return snapshot


def _add(snapshot: Snapshot, run: RunHeader, result: Result) -> list[Change]:
    key, is_users = result.cell, run.profile == "check"
    file = None if is_users else snapshot.files.get(result.case)
    judgement = judge(result, file.expect if file else ())
    status = None if is_users else judgement.status
    once = result.unconfirmed and result.verdict is result.target_verdict
    look = look_of(result.verdict, status, absent=result.trigger_absent, flaky=result.flaky, once=once)
    old = snapshot.cells.get(key)
    history = (*(old.history[1 - HISTORY :] if old else ()), (sys.intern(run.started[:10]), look))
    cell = snapshot.cells[key] = Cell(key, old.id if old else _cell_id(key), result, run, judgement, look, history)
    is_surprise = status is Status.UNEXPECTED_FAILURE
    if old:
        cell.past = [*old.past, old.result]
        cell.before = old.before
    elif not (is_surprise or result.flaky):
        return []
    found = [change for change in changes(cell.past, [result]) if change.kind is not Kind.NEW or is_surprise]
    cell.before = next((change.before for change in found if change.before), cell.before)
    if old:
        needed = set(map(id, baselines([*cell.past, result])))
        cell.past = [each for each in cell.past if id(each) in needed]
    return found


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
            key="",
        )
        return result

    def _share(self, key: object, value: Shared) -> Shared:
        seen = self._seen.get(key)
        if isinstance(seen, type(value)) and seen == value:
            return seen
        self._seen[key] = value
        return value
