"""Runs chosen cells in the background, so that pytest can report each while the workers stay warm for the next."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import NamedTuple

from trtmatrix.config.entries import HostErrorPattern, Target
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import StoppedError
from trtmatrix.export.service import ExportService
from trtmatrix.runner.local_executor import default_jobs, local_executors
from trtmatrix.runner.matrix import Plan, run_matrix
from trtmatrix.sources.cases import CaseSource
from trtmatrix.store.records import ModelId, Result
from trtmatrix.store.store import Store


class PlannedCell(NamedTuple):
    model_source: CaseSource
    target: Target


@dataclass(frozen=True)
class _SparsePlan(Plan):
    """A selection by keyword is seldom every recipe on every target."""

    shares: dict[str, set[int]] = field(default_factory=dict)

    def share(self, target: Target) -> set[int]:
        return set(self.shares[target.column])


class BackgroundRun:
    def __init__(
        self,
        cells: Sequence[PlannedCell],
        signs: Sequence[HostErrorPattern],
        store: Store,
        *,
        jobs: int | None,
        reuse: bool,
    ) -> None:
        self._control = RunControl.within(None)
        self._changed = threading.Condition()
        self._results: defaultdict[object, list[Result]] = defaultdict(list)
        self._gpu_kinds = 1
        self._is_over = False
        self._problem: Exception = StoppedError("the run ended before this cell")
        self._thread = threading.Thread(target=self._run, args=(_plan(cells, reuse), signs, store, jobs))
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
        self._control.stop()
        self._thread.join()

    def _run(self, plan: Plan, signs: Sequence[HostErrorPattern], store: Store, jobs: int | None) -> None:
        try:
            with ExitStack() as stack:
                export_service = ExportService(self._control, default_options(), signs, jobs=jobs or default_jobs())
                stack.enter_context(closing(export_service))
                executors = [
                    stack.enter_context(closing(executor)) for executor in local_executors(export_service, jobs)
                ]
                self._gpu_kinds = len(executors)
                run_matrix(plan, executors, export_service, store, self._collect)
        except Exception as error:  # It is raised again in the thread of each test that waits.
            self._problem = error
        finally:
            with self._changed:
                self._is_over = True
                self._changed.notify_all()

    def _collect(self, result: Result | None, total: int) -> None:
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
    shares: defaultdict[str, set[int]] = defaultdict(set)
    for cell in cells:
        shares[cell.target.column].add(numbers[cell.model_source.label])
    return _SparsePlan(
        model_sources=[model_sources[label] for label in labels],
        targets=list({cell.target.column: cell.target for cell in cells}.values()),
        cases={label.case: model_source.variant.case.file for label, model_source in model_sources.items()},
        reuse=reuse,
        shares=shares,
    )
