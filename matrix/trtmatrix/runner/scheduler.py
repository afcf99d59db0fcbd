"""Overlaps installs, exports and builds. Other threads only wait, and the calling thread makes all decisions."""

from __future__ import annotations

import queue
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments.host_errors import as_attempt
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ExportService, ModelSource, StagedSource, activity_subject
from trtmatrix.logs import one_line
from trtmatrix.runner.column import ColumnState, estimate_seconds
from trtmatrix.runner.executor import Attempts, CellOptions
from trtmatrix.runner.parse_first import PendingExport, Refusal
from trtmatrix.runner.result_cache import ResultCache
from trtmatrix.store.records import Observed, Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import failure_signature

#: Columns that are in progress at once. This limits the images and workers in use at a time.
OPEN_COLUMNS = 4
#: Torch exports at once. Each is a large process that uses several cores.
TORCH_EXPORTS = 4
#: After this many workers in a row fail to start, the rest of the column is abandoned.
FAILED_STARTS = 3


class Scheduler:
    def __init__(
        self,
        model_sources: Sequence[ModelSource],
        columns: Sequence[ColumnState],
        export_service: ExportService,
        result_cache: ResultCache,
        options: CellOptions,
        on_result: Callable[[Result], None],
    ) -> None:
        self._model_sources, self._export_service = model_sources, export_service
        self._result_cache, self._options = result_cache, options
        self._on_result = on_result
        self._control = export_service.control
        self._wanted = sorted({number for column in columns for number in column.awaited})
        self._unopened = deque(column for column in columns if column.awaited)
        self._open: list[ColumnState] = []
        self._exports: dict[int, Export] = {}
        self._is_exporting = False
        #: The model sources whose export waits for the parsers, by position, and those whose wait may be over.
        self._pending: dict[int, PendingExport] = {}
        self._changed: set[int] = set()
        self._refusals: dict[tuple[ColumnState, int], Refusal] = {}
        slots = sum(executor.slots for executor in {column.executor for column in columns})
        self._graph_threads = ThreadPoolExecutor(export_service.jobs)
        self._torch_threads = ThreadPoolExecutor(min(export_service.jobs, TORCH_EXPORTS))
        self._threads = ThreadPoolExecutor(slots + 2 * OPEN_COLUMNS)
        self._finished: queue.SimpleQueue[tuple[Future[Any], Callable[[Any], None]]] = queue.SimpleQueue()
        self._unfinished = 0

    @property
    def exports(self) -> list[Export]:
        return list(self._exports.values())

    def run(self) -> None:
        """Return when every cell has a result, or the run was stopped and its threads have ended."""
        try:
            self._advance()
            while self._unfinished:
                future, then = self._finished.get()
                self._unfinished -= 1
                if not isinstance(future.exception(), StoppedError):
                    then(future.result())
                self._advance()
        except BaseException:
            self._control.stop()
            raise
        finally:
            for threads in (self._graph_threads, self._torch_threads, self._threads):
                threads.shutdown(cancel_futures=True)

    def _submit(self, threads: ThreadPoolExecutor, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Call `then` with what `work` returns, or with the verdict for the host error that it raises."""

        def guarded() -> Any:
            self._control.check()
            try:
                return work()
            except (HostError, OSError) as error:
                self._control.check()  # An error that comes from stopping the run is not a result.
                return as_attempt(error)

        self._unfinished += 1
        threads.submit(guarded).add_done_callback(lambda future: self._finished.put((future, then)))

    def _advance(self) -> None:
        if self._control.stopped:
            return
        for column in [each for each in self._open if each.is_done]:
            self._open.remove(column)
            self._submit(self._threads, partial(column.executor.release, column.target), lambda _: None)
        limit = 1 if self._export_service.options.remove_images else OPEN_COLUMNS
        while self._unopened and len(self._open) < limit:
            column = self._unopened.popleft()
            self._open.append(column)
            prepare = partial(column.executor.prepare_target, column.target)
            self._submit(self._threads, prepare, partial(self._on_prepared, column))
        for number in sorted(self._pending.keys() & self._changed):
            self._export_if_parsed(number)
        self._changed.clear()
        while ready := self._next_column():
            ready.running += 1
            ready.peak_running = max(ready.peak_running, ready.running)
            (self._start_parse if ready.to_parse else self._start)(ready)

    def _next_column(self) -> ColumnState | None:
        """Prefer a column with an idle worker, then the one with the most work for each of its workers."""
        ready = [
            column
            for column in self._open
            if (column.queue or column.to_parse)
            and sum(other.running for other in self._open if other.executor is column.executor) < column.executor.slots
        ]
        return max(
            ready,
            key=lambda each: (each.running < each.peak_running, each.queue.seconds / (each.running + 1)),
            default=None,
        )

    def _on_prepared(self, column: ColumnState, observed: Observed | Attempt) -> None:
        if isinstance(observed, Attempt):
            self._abandon(column, observed)
            return
        column.open(observed, self._export_service.signs, latency=self._options.latency)
        for number in sorted(column.awaited & self._exports.keys()):
            self._reuse_or_enqueue(column, number)
        if not self._is_exporting:  # Only now: if no target works, torch need not be installed.
            self._is_exporting = True
            for number in self._wanted:
                if isinstance(model_source := self._model_sources[number], StagedSource):
                    self._pending[number] = PendingExport(model_source, self._export_service, self._result_cache)
                else:
                    self._export(number, partial(model_source.make, self._export_service))
        pending = sorted(self._pending.keys() & column.awaited)
        column.to_parse.extend(number for number in pending if self._pending[number].add(column))
        self._changed.update(pending)

    def _start_parse(self, column: ColumnState) -> None:
        number = column.to_parse.popleft()
        pending = self._pending[number]
        subject, options = f"{pending.source.label.title} on {column.target.column}", pending.options_for(column)

        def work() -> Refusal | None:
            with self._control.working_on(subject):
                return pending.parse(column, options)

        def on_parsed(refusal: Refusal | Attempt | None) -> None:
            column.running -= 1
            if isinstance(refusal, Refusal):  # After a host error, the cell itself tries again.
                self._refusals[column, number] = refusal
                verdict = refusal.attempts.verdict
                self._control.announce(f"{subject}: {verdict.outcome} at parse: {one_line(verdict.message, 1000)}")
            pending.answer(column, is_refused=isinstance(refusal, Refusal))
            self._changed.add(number)

        self._submit(self._threads, work, on_parsed)

    def _export_if_parsed(self, number: int) -> None:
        pending = self._pending[number]
        groups = ([each for each in group if number in each.awaited] for group in (self._open, self._unopened))
        if reach := pending.reach(*groups):
            del self._pending[number]
            self._export(number, partial(pending.source.make, self._export_service, reach))

    def _export(self, number: int, make: Callable[[], Export]) -> None:
        label = self._model_sources[number].label

        def work() -> Export:
            with self._control.working_on(activity_subject(label)):
                return make()

        threads = self._torch_threads if label.exporter else self._graph_threads
        self._submit(threads, work, partial(self._on_exported, number))

    def _on_exported(self, number: int, made: Export | Attempt) -> None:
        label = self._model_sources[number].label
        self._exports[number] = Export.without_file(label, made) if isinstance(made, Attempt) else made
        for column in self._open:
            if column.observed and number in column.awaited:
                self._reuse_or_enqueue(column, number)
        is_last = len(self._exports) == len(self._wanted)
        # Exporters hold a lot of memory. Without them, the ONNX workers stay, since the comparisons need them again.
        if is_last and any(source.label.exporter for source in self._model_sources):
            self._submit(self._threads, self._export_service.close, lambda _: None)

    def _reuse_or_enqueue(self, column: ColumnState, number: int) -> None:
        column.awaited.remove(number)
        export = self._exports[number]
        refusal = self._refusals.pop((column, number), None)
        refused = refusal.attempts if refusal and refusal.applies_to(export) else None
        if export.manifest.workload is None:
            hides_refusal = refused and not export.manifest.facts.verdict.outcome.is_failure
            self._record(column.result(export.label, None if hides_refusal else export, refused))
            return
        key = column.key(export)
        if refused:
            column.finished[key] = refused
        stored = self._result_cache.reusable(key)
        if stored and stored.verdict.outcome is Outcome.SKIPPED and column.target.kind == "interpreter":
            stored = None  # The missing package may have been installed since, which would not change the key.
        if stored and stored.verdict.is_unconfirmed and not self._options.defer_confirmation:
            stored = None  # This run makes the second attempt.
        if stored and self._options.engine_folder and stored.verdict.cleared(Stage.BUILD):
            stored = None  # The store holds no engines.
        if attempts := column.finished.get(key) or stored:
            self._record(column.result(export.label, export, attempts, key, reused=key not in column.finished))
            return
        last = self._result_cache.last_conclusive(column.cell(export.label))
        column.enqueue(key, export, estimate_seconds(export, last))

    def _start(self, column: ColumnState) -> None:
        key = column.queue.take()
        export = column.waiting[key][0]
        last = self._result_cache.last_conclusive(column.cell(export.label))
        stored = self._result_cache.reusable(key)
        deferred_attempt = stored.verdict if stored and stored.verdict.is_unconfirmed else None
        options = replace(
            self._options,
            previous_signature=failure_signature(last) if last else None,
            deferred_attempt=deferred_attempt,
            save_engine=self._options.engine_folder and self._options.engine_folder / key,
        )
        subject = f"{export.label.title} on {column.target.column}"

        def work() -> Attempts:
            with self._control.working_on(subject):
                return column.executor.try_cell(column.target, export, options)

        self._submit(self._threads, work, partial(self._on_attempts, column, key))

    def _on_attempts(self, column: ColumnState, key: str, attempts: Attempts | Attempt) -> None:
        column.running -= 1
        column.queue.end(key)
        column.failed_starts = column.failed_starts + 1 if isinstance(attempts, Attempt) else 0
        attempts = column.finished[key] = Attempts((attempts,)) if isinstance(attempts, Attempt) else attempts
        for export in column.waiting.pop(key):
            # A worker that failed to start says nothing about this workload, so the result gets no key for reuse.
            self._record(column.result(export.label, export, attempts, "" if column.failed_starts else key))
        if column.failed_starts >= FAILED_STARTS:
            self._abandon(column, attempts.verdict)

    def _abandon(self, column: ColumnState, verdict: Attempt) -> None:
        column.host_error = verdict
        labels = [self._model_sources[number].label for number in sorted(column.awaited)]
        self._changed.update(column.awaited)
        column.awaited.clear()
        column.to_parse.clear()
        while column.queue:
            labels += [export.label for export in column.waiting.pop(column.queue.take())]
        for label in labels:
            self._record(column.result(label, None, Attempts((verdict,))))

    def _record(self, result: Result) -> None:
        if self._control.stopped and result.outcome is Outcome.ERROR:
            return  # Ctrl-C also reaches a worker that has only just been started. The cell is left undone.
        self._on_result(self._result_cache.record(result))
