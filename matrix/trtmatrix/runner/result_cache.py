"""Finds the stored results that a run can reuse, and writes the run's new results to the store."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import Outcome
from trtmatrix.knowledge.changes import Change, Kind, changes
from trtmatrix.knowledge.history import CellRecord, History
from trtmatrix.runner.executor import Attempts
from trtmatrix.store.indexed_runs import StoreChangedError
from trtmatrix.store.nights import future_ids, future_warnings, joins, nights
from trtmatrix.store.records import CellId, Result
from trtmatrix.store.store import Store, StoredRun
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike

_Value = TypeVar("_Value")

#: Returns the value of `Result.arguments`.
ArgumentsOf = Callable[[Result], tuple[str, ...] | None]


class ResultCache:
    def __init__(
        self,
        store: Store,
        columns: Collection[str],
        cases: Mapping[str, CaseFile],
        *,
        reuse: bool,
        selection: str,
        profile: str | None = None,
        shard: str | None = None,
        arguments_of: ArgumentsOf = lambda result: None,
    ) -> None:
        """Without `reuse`, only an interrupted run of the same `selection` is reused."""
        runs = store.runs()
        resumed = self._resumed = _interrupted(runs, selection)
        self._unwritten_cases, self._arguments_of = dict(cases), arguments_of
        self._store, self._columns, self._reuse = store, columns, reuse
        self._history = History(runs)
        resumes = resumed[0] if resumed else None
        self._writer = store.begin(profile=profile, shard=shard, selection=selection, resumes=resumes)
        last = nights(runs)[-1] if runs else []
        self._this_night = last if last and joins(self._writer.header, last) else []
        self._earlier = runs[: len(runs) - len(self._this_night)]
        self.warnings = future_warnings(runs)

    @property
    def run_id(self) -> str:
        return self._writer.header.id

    def reusable(self, key: str) -> Attempts | None:
        return self._read(lambda history: self._reusable(history, key)) if key else None

    def last_conclusive(self, cell: CellId) -> Attempt | None:
        """Return the target's last conclusive verdict for this cell."""
        result = self._stored(cell, lambda record: record.target)
        return result.target_verdict if result else None

    def changes(self, results: Sequence[Result]) -> list[Change]:
        """Return the night's changes in the cells of this run's `results`, as `diff` and the site report them."""
        tonight = {self.run_id, *(run.id for run in self._this_night)}
        cells = {result.cell for result in results if result.run in tonight}
        if not cells:
            return []
        self._reload()  # Another run of this night may have added results.
        before, stored = self._read(lambda history: self._compared(history, cells))
        self._history.close()
        own = [result for result in results if result.run == self.run_id]
        found = changes(before, [*stored, *own], future_ids(self._earlier))
        # An earlier run of this night has already reported its cells as new, unless this one resumes it.
        told = {result.cell for result in stored if result.is_conclusive and result.run not in self._resumed}
        return [change for change in found if change.kind is not Kind.NEW or change.cell not in told]

    def record(self, result: Result) -> Result:
        """Store a result, unless it is the cell's newest already. Return it as it is to be shown."""
        newest = self._stored(result.cell, lambda record: record.newest)
        result = result.model_copy(update={"arguments": self._arguments_of(result)})
        if newest is not None and (result.reused or not result.attempts) and _is_same_result(result, newest):
            return newest.model_copy(update={"reused": True})
        repair = newest.repair if newest is not None and _has_same_failure(result, newest) else None
        result = result.model_copy(update={"run": self.run_id, "repair": repair})
        if case := self._unwritten_cases.pop(result.case, None):
            self._writer.add_case(result.case, case)
        self._writer.add(result)
        return result

    def finish(self, undone: int) -> None:
        self._writer.finish(undone=undone)
        self._history.close()

    def _reusable(self, history: History, key: str) -> Attempts | None:
        runs = history.stored.runs
        start = next((at for at, run in enumerate(runs) if self._reuse or run.id in self._resumed), None)
        for run, result in () if start is None else history.with_key(key, start):
            verdict = result.target_verdict
            if verdict is None or result.column not in self._columns:
                continue
            if verdict.outcome is Outcome.TIMEOUT:
                return None  # The earlier verdict may no longer hold.
            if verdict.outcome.is_reusable and (self._reuse or run.id in self._resumed):
                return Attempts(result.attempts, result.chosen, result.flaky)
        return None

    def _stored(self, cell: CellId, choose: Callable[[CellRecord], int | None]) -> Result | None:
        def find(history: History) -> Result | None:
            record = history.record(cell)
            number = record and choose(record)
            return None if number is None else history.stored.result(number)

        return self._read(find)

    def _compared(self, history: History, cells: Collection[CellId]) -> tuple[list[Result], list[Result]]:
        """Return the baselines of these cells, and the results that other runs of this night have for them."""
        records = list(filter(None, map(history.record, cells)))
        if not self._this_night:
            return history.results(number for each in records for number in each.baselines), []
        before = history.results(number for each in records for number in history.baselines_of_tonight(each))
        return before, history.results(sorted(number for each in records for number in history.tonight(each)))

    def _read(self, find: Callable[[History], _Value]) -> _Value:
        """A run can take hours, and `clean` may remove old results meanwhile."""
        try:
            return find(self._history)
        except StoreChangedError:
            self._reload()
            return find(self._history)

    def _reload(self) -> None:
        known = {run.id for run in (*self._earlier, *self._this_night)}
        self._history.close()
        self._history = History([run for run in self._store.runs() if run.id in known])


def _has_same_failure(result: Result, stored: Result) -> bool:
    """Then a repair that was proved for the stored result still holds."""
    contents = [each.export and each.export.content for each in (result, stored)]
    is_same_test = bool(contents[0]) and contents[0] == contents[1] and result.observed == stored.observed
    return is_same_test and ended_alike(result.verdict, stored.verdict)


def _is_same_result(result: Result, stored: Result) -> bool:
    if result.export is None or stored.export is None or not result.outcome.is_reusable:
        return False
    # An export that is made again, on a host whose cache is empty, has a new date and new timings.
    incidental = {"verdict": {"date", "seconds", "log"}}
    same_export = result.export == stored.export or (
        result.export.model_dump(exclude=incidental) == stored.export.model_dump(exclude=incidental)
    )
    same_run = (result.key, result.attempts, result.observed) == (stored.key, stored.attempts, stored.observed)
    return same_export and same_run and result.arguments == stored.arguments


def _interrupted(runs: list[StoredRun], selection: str) -> list[str]:
    """Return the ids of the unfinished run of this selection and of the runs that it resumed, newest first."""
    own = {run.id: run for run in runs if run.header.selection == selection}
    run = own[max(own)] if own else None
    if run is None or run.is_complete():
        return []
    chain = []
    while run is not None:
        chain.append(run.id)
        run = own.pop(run.header.resumes or "", None)
    return chain
