"""Runs single cells on demand and stores nothing, for searches that decide each step from the last."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from trtmatrix.config.entries import Settings, Target
from trtmatrix.environments.host_errors import as_attempt
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ExportService, ModelSource
from trtmatrix.runner.column import Column
from trtmatrix.runner.executor import Attempts, CellOptions, Executor
from trtmatrix.store.records import Result

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def with_settings(export: Export, settings: Settings) -> Export:
    workload = export.workload.model_copy(update={"settings": settings})
    return replace(export, manifest=export.manifest.model_copy(update={"workload": workload}))


class CellRunner:
    """Host trouble becomes an `error` or `skipped` result. Safe to use from several threads."""

    def __init__(self, executor: Executor, export_service: ExportService) -> None:
        self.export_service = export_service
        self._executor = executor
        self._columns: dict[str, Column] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def export(self, model_source: ModelSource) -> Export:
        try:
            return model_source.make(self.export_service)
        except HostError as error:
            self.export_service.control.check()
            return Export.without_file(model_source.label, as_attempt(error))

    def column(self, target: Target) -> Column:
        """Prepare the target, once."""
        with self._locks[target.column]:
            if target.column not in self._columns:
                column = Column(self._executor, target, set())
                try:
                    column.observed = self._executor.observe(target)
                except HostError as error:
                    self.export_service.control.check()
                    column.host_error = as_attempt(error)
                self._columns[target.column] = column
        return self._columns[target.column]

    def run(self, export: Export, target: Target, order: CellOptions | None = None) -> Result:
        control, subject = self.export_service.control, f"{export.label.title} on {target.column}"
        control.check()
        if export.manifest.workload is None:
            return Column(self._executor, target, set()).result(export.label, export, None)
        column = self.column(target)
        if column.host_error is not None:
            return column.result(export.label, None, Attempts((column.host_error,)))
        control.report(subject, "running")
        try:
            trial = self._executor.try_cell(target, export, order or CellOptions())
        except HostError as error:
            control.check()
            trial = Attempts((as_attempt(error),))
        finally:
            control.report(subject, "")
        return column.result(export.label, export, trial)

    def each(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        """Do as many at once as the bench takes."""
        with ThreadPoolExecutor(self._executor.slots) as threads:
            return list(threads.map(work, items))
