"""Runs single cells on demand and stores nothing, for searches that decide each step from the last."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from trtmatrix.catalog.entries import Target
from trtmatrix.catalog.settings import Settings
from trtmatrix.environments.trouble import as_attempt
from trtmatrix.errors import HostError
from trtmatrix.exporting.export import Export
from trtmatrix.exporting.studio import Recipe, Studio
from trtmatrix.running.bench import Bench, Order, Trial
from trtmatrix.running.column import Column
from trtmatrix.store.records import Result

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def with_settings(export: Export, settings: Settings) -> Export:
    workload = export.workload.model_copy(update={"settings": settings})
    return replace(export, manifest=export.manifest.model_copy(update={"workload": workload}))


class Prober:
    """Host trouble becomes an `error` or `skipped` result. Safe to use from several threads."""

    def __init__(self, bench: Bench, studio: Studio) -> None:
        self.studio = studio
        self._bench = bench
        self._columns: dict[str, Column] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def export(self, recipe: Recipe) -> Export:
        try:
            return recipe.make(self.studio)
        except HostError as error:
            self.studio.control.check()
            return Export.without_file(recipe.label, as_attempt(error))

    def column(self, target: Target) -> Column:
        """Prepare the target, once."""
        with self._locks[target.column]:
            if target.column not in self._columns:
                column = Column(self._bench, target, set())
                try:
                    column.observed = self._bench.observe(target)
                except HostError as error:
                    self.studio.control.check()
                    column.trouble = as_attempt(error)
                self._columns[target.column] = column
        return self._columns[target.column]

    def run(self, export: Export, target: Target, order: Order | None = None) -> Result:
        control, subject = self.studio.control, f"{export.label.title} on {target.column}"
        control.check()
        if export.manifest.workload is None:
            return Column(self._bench, target, set()).result(export.label, export, None)
        column = self.column(target)
        if column.trouble is not None:
            return column.result(export.label, None, Trial((column.trouble,)))
        control.report(subject, "running")
        try:
            trial = self._bench.try_cell(target, export, order or Order())
        except HostError as error:
            control.check()
            trial = Trial((as_attempt(error),))
        finally:
            control.report(subject, "")
        return column.result(export.label, export, trial)

    def each(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        """Do as many at once as the bench takes."""
        with ThreadPoolExecutor(self._bench.slots) as threads:
            return list(threads.map(work, items))
