"""A session exports models and runs them on targets. The commands, the Python API and the pytest plugin share it."""

from __future__ import annotations

import logging
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Target
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.host_errors import as_attempt
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ExportService, ModelSource, StagedSource, activity_subject
from trtmatrix.runner.column import ColumnState
from trtmatrix.runner.executor import Attempts, CellOptions, Executor
from trtmatrix.runner.local_executor import default_jobs, local_executors
from trtmatrix.runner.matrix import Plan, Summary, run_matrix
from trtmatrix.runner.unsupported_settings import LenientExecutor
from trtmatrix.store.records import ModelId, Result
from trtmatrix.store.store import Store
from trtmatrix.tempfiles import sweep

if TYPE_CHECKING:
    import onnx_ir as ir

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_LOG = logging.getLogger("trtmatrix")


class Listener:
    """Receives what happens during a session, from any thread. This base class writes it to the log."""

    def activity(self, subject: str, text: str) -> None:
        """Something is being installed, exported or run. An empty text means that it has ended."""
        _LOG.debug("%s: %s", subject, text or "done")

    def cell_done(self, result: Result | None, total: int | None = None) -> None:
        """A cell has its result. A matrix gives its `total` number of cells, and announces it first with None."""
        if result is not None:
            _LOG.info("%s on %s: %s", result.title, result.column, result.outcome)

    def progress(self, text: str) -> None:
        _LOG.info("%s", text)

    def note(self, text: str, *, is_warning: bool = False) -> None:
        """Something about the user's request that belongs with the results, such as an option that was left out."""
        _LOG.log(logging.WARNING if is_warning else logging.INFO, "%s", text)


class Session:
    """Owns the workers, and ends them when the ``with`` block ends. Several threads may use it.

    A host error becomes an `error` or `skipped` result. After `stop`, or when the time budget is spent, the methods
    that run a single cell raise `StoppedError`.
    """

    def __init__(
        self,
        catalog: Catalog,
        listener: Listener | None = None,
        *,
        jobs: int | None = None,
        time_budget: float | None = None,
        memory: int | None = None,
        remove_images: bool = False,
    ) -> None:
        """`memory` is the cap of one worker, in bytes."""
        self.catalog, self.listener, self._jobs = catalog, listener or Listener(), jobs
        self.control = RunControl.within(time_budget)
        self.control.report = self.listener.activity
        self.control.announce = self.listener.progress
        options = replace(default_options(), remove_images=remove_images, throttle=jobs is None)
        options = replace(options, memory=memory or options.memory)
        sweep(Path(tempfile.gettempdir()).resolve())
        self.export_service = ExportService(self.control, options, catalog.signs, jobs=jobs or default_jobs())
        self._open = ExitStack()
        self._open.callback(self.export_service.close)
        self._columns: dict[str, ColumnState] = {}
        self._column_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._matrix_exports: dict[ModelId, tuple[ModelSource, Export]] = {}
        self._results: dict[object, Result] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def stop(self) -> None:
        self.control.stop()

    @cached_property
    def executors(self) -> Sequence[Executor]:
        """One for each kind of GPU. Single cells run on the first."""
        return [self._open.enter_context(closing(each)) for each in local_executors(self.export_service, self._jobs)]

    def use_cluster(self, address: str, tls: Path | None, warn: Callable[[str], None] = _LOG.warning) -> None:
        """Run cells on the GPUs of the cluster at `address`, and not on those of this host."""
        from trtmatrix.runner.cluster.endpoint import checked_endpoint

        endpoint = checked_endpoint(address, tls)  # It also reports a missing Dask, so it comes before these imports.
        from trtmatrix.runner.cluster.client import connect
        from trtmatrix.runner.cluster.executor import dask_executors

        cluster = self._open.enter_context(connect(endpoint, self.control, warn))
        self.executors = dask_executors(cluster, self.export_service)

    def export(self, source: ModelSource) -> Export:
        """Return the model's export, from the export cache if it is there.

        For a file that `run_matrix` has run, it is the export that the targets got. That has a reference only if one
        of them could run the model, and without one has samples only if a build depends on them.
        """
        known, export = self._matrix_exports.get(source.label, (None, None))
        if export is not None and known == source:
            return export
        try:
            with self.control.working_on(activity_subject(source.label)):
                return source.make(self.export_service)
        except HostError as error:
            self.control.check()
            return Export.without_file(source.label, as_attempt(error))

    def derive(self, original: Export, model: ir.Model) -> Export:
        """Return the export of a changed graph. It has the original's inputs, and the original's reference outputs."""
        from trtmatrix.sources.derived import DerivedSource

        return self.export(DerivedSource(original, model))

    def column(self, target: Target) -> ColumnState:
        """Install the target and run its smoke test, once."""
        with self._column_locks[target.column]:
            if target.column not in self._columns:
                column = ColumnState(self.executors[0], target, set())
                try:
                    column.observed = self.executors[0].prepare_target(target)
                except HostError as error:
                    self.control.check()
                    column.host_error = as_attempt(error)
                self._columns[target.column] = column
        return self._columns[target.column]

    def run(
        self, export: Export, target: Target, options: CellOptions | None = None, *, lenient: bool = False
    ) -> Result:
        """Run one cell. The result is cached for this session, and is not stored.

        With `lenient`, the model's builder settings that the release lacks are left out.
        """
        self.control.check()
        if export.manifest.workload is None:
            return ColumnState(self.executors[0], target, set()).result(export.label, export, None)
        options = options or CellOptions()
        key = export.label, export.workload.model_dump_json(), target.model_dump_json(), options, lenient
        if key in self._results:
            return self._results[key]
        result = self._run(export, target, options, self._lenient_executor if lenient else self.executors[0])
        must_repeat = options.isolated or options.save_engine or options.load_engine or export.is_temporary
        if (result.target_verdict or result.verdict).outcome.is_reusable and not must_repeat:
            self._results[key] = result
        return result

    def without_unsupported_settings(self, export: Export, target: Target) -> Export:
        """Return the export with the settings that the target's last lenient run applied."""
        return self._lenient_executor.without_unsupported(export, target)

    def map(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        """Apply `work` to each item, as many at once as the executor runs cells."""
        with ThreadPoolExecutor(self._lenient_executor.slots) as threads:
            return list(threads.map(work, items))

    def run_matrix(self, plan: Plan, store: Store, *, lenient: bool = False) -> Summary:
        """Run every cell of a plan on each kind of GPU. Stored results are reused, and new results are stored."""
        executors = [LenientExecutor(each) for each in self.executors] if lenient else self.executors
        summary = run_matrix(plan, executors, self.export_service, store, self.listener.cell_done)
        made = {export.label: export for export in summary.exports if export.manifest.workload}
        for source in plan.model_sources:
            if isinstance(source, StagedSource) and source.label in made:
                self._matrix_exports[source.label] = source, made[source.label]
        return summary

    @cached_property
    def _lenient_executor(self) -> LenientExecutor:
        return LenientExecutor(self.executors[0])

    def _run(self, export: Export, target: Target, options: CellOptions, executor: Executor) -> Result:
        column, subject = self.column(target), f"{export.label.title} on {target.column}"
        if column.host_error is not None:
            return column.result(export.label, None, Attempts((column.host_error,)))
        try:
            with self.control.working_on(subject):
                attempts = executor.try_cell(target, export, options)
        except HostError as error:
            self.control.check()
            attempts = Attempts((as_attempt(error),))
        return column.result(export.label, export, attempts)
