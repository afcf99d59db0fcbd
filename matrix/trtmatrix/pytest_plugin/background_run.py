"""Runs chosen cells in the background, so that pytest can report each while the workers stay warm for the next."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Target
from trtmatrix.errors import StoppedError
from trtmatrix.runner.matrix import Plan
from trtmatrix.session import Listener, Session
from trtmatrix.sources.cases import CaseSource
from trtmatrix.store.records import ModelId, Result
from trtmatrix.store.store import Store


class PlannedCell(NamedTuple):
    model_source: CaseSource
    target: Target


@dataclass(frozen=True)
class _SparsePlan(Plan):
    """A selection by keyword seldom has every model on every target."""

    source_numbers: dict[str, set[int]] = field(default_factory=dict)

    def sources_for(self, target: Target) -> set[int]:
        return set(self.source_numbers[target.column])


class BackgroundRun(Listener):
    def __init__(
        self, cells: Sequence[PlannedCell], catalog: Catalog, store: Store, *, jobs: int | None, reuse: bool
    ) -> None:
        self._session = Session(catalog, self, jobs=jobs)
        self._changed = threading.Condition()
        self._results: defaultdict[object, list[Result]] = defaultdict(list)
        self._gpu_kinds = 1
        self._is_over = False
        self._problem: Exception = StoppedError("the run ended before this cell")
        self._thread = threading.Thread(target=self._run, args=(_plan(cells, reuse), store))
        self._thread.start()

    def results(self, cell: PlannedCell) -> list[Result]:
        """Wait for the cell's result on each kind of GPU. Raises whatever ended the run before that."""
        with self._changed:
            found = self._results[_key(cell.model_source.label, cell.target.column)]
            self._changed.wait_for(lambda: self._is_over or len(found) >= self._gpu_kinds)
            if len(found) < self._gpu_kinds:
                raise self._problem
            return found

    def close(self) -> None:
        """Stop whatever is left, and wait for the workers to end."""
        self._session.stop()
        self._thread.join()

    def _run(self, plan: Plan, store: Store) -> None:
        try:
            with self._session as session:
                self._gpu_kinds = len(session.executors)
                session.run_matrix(plan, store)
        except Exception as error:  # It is raised again in the thread of each test that waits.
            self._problem = error
        finally:
            with self._changed:
                self._is_over = True
                self._changed.notify_all()

    def cell_done(self, result: Result | None, total: int | None = None) -> None:
        if result is not None:
            with self._changed:
                self._results[_key(result, result.column)].append(result)
                self._changed.notify_all()


def _key(label: ModelId, column: str) -> object:
    return label.case, label.variant, label.opset, label.exporter, column


def _plan(cells: Sequence[PlannedCell], reuse: bool) -> Plan:
    model_sources = {cell.model_source.label: cell.model_source for cell in cells}
    labels = sorted(model_sources, key=lambda label: label.exporter or "")  # Few exporters are then needed at a time.
    numbers = {label: number for number, label in enumerate(labels)}
    source_numbers: defaultdict[str, set[int]] = defaultdict(set)
    for cell in cells:
        source_numbers[cell.target.column].add(numbers[cell.model_source.label])
    return _SparsePlan(
        model_sources=[model_sources[label] for label in labels],
        targets=list({cell.target.column: cell.target for cell in cells}.values()),
        cases={label.case: model_source.variant.case.file for label, model_source in model_sources.items()},
        reuse=reuse,
        source_numbers=source_numbers,
    )
