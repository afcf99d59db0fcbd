"""What the site shows of a store: each cell's newest result and history, and the changes of the last nights.

Only those results are read, and their logs are not kept. So the time and the memory grow with the number of cells, and
not with the size of the store.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from pydantic_core import to_json

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import Outcome
from trtmatrix.knowledge.cell_states import HISTORY, CellState, cell_histories, cell_state, judged_state
from trtmatrix.knowledge.changes import Changes, Kind, changes
from trtmatrix.knowledge.expectations import Judgement, Status
from trtmatrix.knowledge.history import CellRecord, History
from trtmatrix.store.nights import future_ids, future_warnings
from trtmatrix.store.records import CellId, Result, RunHeader, gc_paused
from trtmatrix.store.store import StoredRun, is_private
from trtmatrix.verdict.attempt import Record
from trtmatrix.verdict.comparison import normalized
from trtmatrix.worker.log_parser import shortened

__all__ = ["HISTORY", "Alert", "CellState", "CellSummary", "NightChanges", "Snapshot", "cell_state", "take_snapshot"]

_Value = TypeVar("_Value")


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
    #: The result from before the cell's last change.
    before: Result | None = None
    #: A later `error` or `skipped`, which does not replace `result`.
    untested: Result | None = None
    #: Identifies the stored lines of `result`, `before` and `untested`.
    origin: str = ""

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

    def fingerprint(self, cells: Collection[CellSummary]) -> str:
        """Return a value that changes whenever anything about these cells or their case files changes."""
        files = [self.files[name] for name in sorted({cell.key.case for cell in cells} & self.files.keys())]
        facts = to_json([files, [(cell.origin, cell.history) for cell in cells]])
        return hashlib.sha256(facts).hexdigest()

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
    with History(runs) as history, gc_paused():
        stored, records = history.stored, history.records()
        used = [run for position, run in enumerate(runs) if stored.numbers(position)]
        snapshot = Snapshot(future_warnings(runs), [run.header for run in used], any(map(is_private, used)))
        files = {**stored.cases({cell.case for cell in history.cells} - cases.keys()), **cases}
        reader = _Reader(history, files, save_log)
        reader.load(number for each in records for number in (each.current, each.newest, each.before))
        for key, record in zip(history.cells, records, strict=True):
            cell = snapshot.cells[key] = reader.summary(key, record)
            if key.case in files and not (cell.is_private or cell.result.suite):
                snapshot.files[key.case] = files[key.case]
        known = {record.current: cell.state for record, cell in zip(records, snapshot.cells.values(), strict=True)}
        for cell, own in zip(snapshot.cells.values(), cell_histories(history, files, known), strict=True):
            cell.history = own
        snapshot.nights = [reader.night_changes(night) for night in history.nights[-HISTORY:]]
        tonight = history.numbers(history.nights[-1]) if runs else ()
        snapshot.tonight = {history.cells[history.cell_of[number]] for number in tonight}
    return snapshot


class _Reader:
    """Reads each result once, and makes it small: it has no logs, and shares the parts that it has in common."""

    def __init__(self, history: History, files: Mapping[str, CaseFile], save_log: Callable[[str], str]) -> None:
        self._history, self._files, self._save_log = history, files, save_log
        self._future = future_ids(history.stored.runs)
        self._run_fingerprints = list(map(history.stored.fingerprint, range(len(history.stored.runs))))
        self._results: dict[int, Result] = {}
        self._judged: dict[int, tuple[Judgement, CellState]] = {}
        self._shared: defaultdict[object, list[object]] = defaultdict(list)

    def load(self, numbers: Iterable[int | None]) -> None:
        for number in sorted({each for each in numbers if each is not None and each not in self._results}):
            self._results[number] = self._compact(self._history.stored.result(number))

    def summary(self, key: CellId, record: CellRecord) -> CellSummary:
        return CellSummary(
            key,
            self._results[record.current],
            self._is_private(record.current),
            *self._judge(record.current),
            before=None if record.before is None else self._results[record.before],
            untested=None if record.newest == record.current else self._results[record.newest],
            origin=" ".join(map(self._place, (record.current, record.newest, record.before))),
        )

    def night_changes(self, night: range) -> NightChanges:
        """A cell's first result counts as a change only if it is an unexpected failure."""
        history, found = self._history, Changes()
        newest = {history.cell_of[number]: number for number in history.numbers(night)}
        records = list(map(history.record_at, newest.values()))
        found.tested, found.compared = sum(each.tested for each in records), sum(each.compared for each in records)
        changed = [each for each in records if each.may_have_changed]
        self.load(number for each in changed for number in (each.current, *each.earlier, *each.night))
        for record in changed:
            results = [self._results[number] for number in record.night]
            _, state = self._judge(record.current)
            is_unexpected = state.status is Status.UNEXPECTED_FAILURE
            if record.earlier or len(results) > 1 or is_unexpected or results[0].flaky:  # Else it can only be new.
                own = changes([self._results[number] for number in record.earlier], results, self._future)
                found += [change for change in own if change.kind is not Kind.NEW or is_unexpected]
        return NightChanges(history.stored.runs[night[-1]].header.started, found)

    def _is_private(self, number: int) -> bool:
        return is_private(self._history.stored.run_of(number))

    def _judge(self, number: int) -> tuple[Judgement, CellState]:
        if number not in self._judged:
            self._judged[number] = judged_state(self._results[number], self._files, private=self._is_private(number))
        return self._judged[number]

    def _place(self, number: int | None) -> str:
        if number is None:
            return "-"
        position = self._history.stored.position_of(number)
        return f"{self._run_fingerprints[position][:16]}:{number - self._history.stored.numbers(position).start}"

    def _compact(self, result: Result) -> Result:
        export = result.export
        for attempt in (*result.attempts, *([export.verdict] if export else [])):
            _change(attempt, log=attempt.log and self._save_log(attempt.log), message=shortened(attempt.message))
        label = export and (result.case, result.variant, result.opset, result.exporter, export.verdict.date)
        _change(
            result,
            export=export and self._share(label, export),
            observed=self._share((result.target, result.gpu), result.observed),
            settings=self._share(result.target, result.settings),
            key="" if export and export.source else result.key,  # `is_edited` reads it only where `source` is empty.
        )
        return result

    def _share(self, key: object, value: _Value) -> _Value:
        known = self._shared[key]
        for each in reversed(known):
            if isinstance(each, type(value)) and each == value:
                return each
        known.append(value)
        return value


def _change(record: Record, **fields: object) -> None:
    """Change a frozen record that was just parsed. Nothing else has it yet, and a copy would be slow."""
    vars(record).update(fields)
    record.model_fields_set.clear()  # pydantic's record of which fields were given would be a fifth of the memory.
