"""Makes exports in worker processes, and caches them."""

from __future__ import annotations

import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from trtmatrix.config.entries import EnvironmentEntry, Exporter, HostErrorPattern
from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments import host_errors
from trtmatrix.environments.base import Environment, HostOptions, cached_probe
from trtmatrix.environments.connection import START_SECONDS, Worker, WorkerPool
from trtmatrix.environments.factory import environment_for
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError, UnavailableError
from trtmatrix.export.cache import ExportCache
from trtmatrix.export.manifest import Export, Finalized, Manifest, write_manifest
from trtmatrix.files import code_digest, digest
from trtmatrix.store.records import ModelId
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker.exporter import ExporterInfo, identify

#: For reading, verifying and converting a model. It has nothing to do with the time that a case allows TensorRT.
TASK_SECONDS = 900

_RUNTIME_CHOICES: tuple[list[str], ...] = (["onnxruntime", "onnx.reference"], ["onnxruntime"], ["onnx.reference"], [])
_OUT_OF_MEMORY = "computing the reference ran out of memory; raise --memory, or use smaller inputs"
_TOO_SLOW = "ONNX Runtime takes over {:g} s, so sizes and values are checked only once a parser accepts the model"
_CASE_ADVICE = "Fix the case. The log has the traceback."


class ModelSource(Protocol):
    """Anything that can become an export: a case, a suite's test, a user's file, or an export that exists."""

    @property
    def label(self) -> ModelId: ...

    def make(self, export_service: ExportService) -> Export:
        """Called in a thread of its own. May raise HostError."""


@runtime_checkable
class StagedSource(ModelSource, Protocol):
    """A model source whose file exists already, so that targets can parse it before the slow part of its export.

    `reach` is the last stage that any target will get to: `parse`, `build` or `compare`.
    """

    def for_parser(self, export_service: ExportService) -> Export:
        """Return an export that is good for `parse` alone. It has no inputs and no profile."""

    def make(self, export_service: ExportService, reach: Stage = Stage.COMPARE) -> Export:
        """Leave out whatever only a later stage needs."""

    def find(self, export_service: ExportService, reach: Stage) -> Export | None:
        """Return what `make` would, if it is in the export cache."""

    def is_trivial(self, reach: Stage) -> bool:
        """Say whether `make` takes so little time that parsing first would only add to it."""


class ExportService:
    """Safe to use from several threads."""

    def __init__(
        self, control: RunControl, options: HostOptions, signs: Sequence[HostErrorPattern] = (), *, jobs: int = 1
    ) -> None:
        self.control = control
        self.signs = signs
        self.jobs = jobs
        self.cache = ExportCache()
        self.options = options
        self._pool = WorkerPool(2 * jobs + 2)
        self._onnx_environment = environment_for(EnvironmentEntry(name="onnx", interpreter=sys.executable), options)
        self._exporters: dict[str, tuple[Environment, dict[str, str]] | HostError] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        code = code_digest("export/*.py", "graph/*.py", "reference/*.py", "worker/*.py")
        #: The code and the libraries that exports and references are made with.
        self.code = (code, version("onnx"), version("onnxruntime"))

    def find(self, label: ModelId, key: object) -> Export | None:
        return self.cache.find(self._name(label, key))

    def get_or_create(self, label: ModelId, key: object, fill: Callable[[Path], Manifest]) -> Export:
        """Return the export for `key`. If there is none, `fill` writes its files into an empty folder."""
        name = self._name(label, key)
        if found := self.cache.find(name):
            return found
        with self.cache.draft() as folder:
            manifest = fill(folder)
            if not manifest.facts.verdict.outcome.is_reusable:
                return Export(folder, manifest)
            write_manifest(folder, manifest)
            return self.cache.keep(folder, name)

    def finalize(
        self,
        label: ModelId,
        folder: Path,
        function: Callable[..., object],
        case_seconds: float = TASK_SECONDS,
        runtime_seconds: float | None = None,
        /,
        **arguments: Any,
    ) -> Manifest:
        """Call ``function(folder, runtimes, **arguments)`` in the ONNX worker. It returns a `Finalized` as JSON.

        A reference runtime that crashes or hangs is not the model's fault, so the call is made again without it.
        `case_seconds` limits the stage `export`, in which a case's own code runs. With `runtime_seconds`, the runtimes
        are optional: if they take longer than that, the call is made again without any.
        """

        def seconds(stage: Stage | None) -> float:
            if stage is Stage.VERIFY and runtimes and runtime_seconds:
                return runtime_seconds
            return case_seconds if stage is Stage.EXPORT else TASK_SECONDS

        is_final, why_no_runtime = True, ""
        for runtimes in _RUNTIME_CHOICES:
            if runtimes and why_no_runtime:
                continue
            with self.onnx_worker() as worker:
                reply = worker.call(function, seconds, folder=str(folder), runtimes=runtimes, **arguments)
                scrub = worker.scrub
            if reply.stage is not Stage.VERIFY or not (reply.out_of_memory or reply.ending in ("exit", "timeout")):
                break
            if reply.out_of_memory:  # Another runtime would take as much.
                is_final, why_no_runtime = False, _OUT_OF_MEMORY
            elif reply.ending == "timeout" and runtime_seconds:
                why_no_runtime = _TOO_SLOW.format(runtime_seconds)
            elif reply.ending == "timeout":
                is_final = False
        if reply.ending != "reply":
            attempt = host_errors.verdict_without_reply(reply)
            case_error = {"message": f"error in the case: {attempt.message}", "advice": _CASE_ADVICE}
            is_case_error = reply.ending == "exception" and not reply.out_of_memory
            changes = {"outcome": Outcome.ERROR, **(case_error if is_case_error else {})}
            if reply.ending == "timeout" and reply.stage is Stage.EXPORT:
                changes |= case_timeout_fields(attempt)
            verdict = host_errors.reclassify(attempt.model_copy(update=changes), self.signs, has_gpu=True)
            return Export.without_file(label, verdict).manifest
        finalized = Finalized(**reply.value)
        verdict = finalized.facts.verdict
        message = scrub(verdict.message)
        notes = [f"{name} crashed or hung on it." for name in _RUNTIME_CHOICES[0] if name not in runtimes]
        if why_no_runtime and verdict.outcome is Outcome.RAN:
            message, notes = why_no_runtime, []
        elif why_no_runtime:
            notes = [f"{why_no_runtime[0].upper()}{why_no_runtime[1:]}."]
        return finalized.with_verdict(
            message=message,
            seconds=reply.seconds,
            log="" if verdict.outcome is Outcome.PASS else reply.log,
            notes=(*verdict.notes, *notes),
        ).manifest(label, is_final=is_final)

    def onnx_worker(self) -> AbstractContextManager[Worker]:
        """Lend a worker with a memory limit that runs in this Python, so it has trtmatrix, onnx and ONNX Runtime."""
        environment = self._onnx_environment
        return self._pool.lease(lambda each: each.environment is environment, lambda: Worker(environment, self.control))

    def exporter_versions(self, exporter: Exporter) -> dict[str, str]:
        """Prepare the exporter, once, and return the versions that it loads. Raises HostError."""
        return self._prepared(exporter)[1]

    def exporter_fingerprint(self, exporter: Exporter) -> object:
        environment, versions = self._prepared(exporter)
        return versions, environment.image_digest(), exporter.pip, exporter.mode, exporter.env

    @contextmanager
    def exporter_worker(self, exporter: Exporter, folder: Path) -> Iterator[Worker]:
        """Lend an exporter's worker that can read `folder`."""
        environment = self._prepared(exporter)[0]
        with self._pool.lease(
            lambda each: each.environment is environment and each.sees([folder]),
            lambda: self._start(environment, exporter, [folder])[0],
        ) as worker:
            yield worker

    def close(self) -> None:
        """End the idle workers. More are started if they are needed again."""
        self._pool.close()
        for prepared in self._exporters.values():
            if not isinstance(prepared, HostError):
                prepared[0].release()

    def _name(self, label: ModelId, key: object) -> str:
        return digest(label.model_dump(), key, self.code)

    def _prepared(self, exporter: Exporter) -> tuple[Environment, dict[str, str]]:
        with self._locks[exporter.name]:
            if exporter.name not in self._exporters:
                try:
                    self._exporters[exporter.name] = self._prepare(exporter)
                except HostError as error:
                    self._exporters[exporter.name] = error
                finally:
                    self.control.report(exporter.name, "")
        prepared = self._exporters[exporter.name]
        if isinstance(prepared, HostError):
            raise prepared
        return prepared

    def _prepare(self, exporter: Exporter) -> tuple[Environment, dict[str, str]]:
        environment = environment_for(exporter, self.options)
        environment.prepare(self.control)

        def probe() -> dict[str, str]:
            self.control.report(exporter.name, "starting")
            worker, versions = self._start(environment, exporter, [])
            self._pool.put(worker)
            return versions

        return environment, cached_probe(environment, exporter.mode, probe)

    def _start(self, environment: Environment, exporter: Exporter, inputs: list[Path]) -> tuple[Worker, dict[str, str]]:
        worker = Worker(environment, self.control, inputs=inputs)
        try:
            reply = worker.call(identify, START_SECONDS, mode=exporter.mode)
            if reply.ending != "reply":
                attempt = host_errors.reclassify(
                    host_errors.verdict_without_reply(reply), [*exporter.signs, *self.signs], has_gpu=True
                )
                raise host_errors.as_error(attempt, "torch did not load", "Check that `import torch` works there.")
            info = ExporterInfo(*reply.value)
            if info.problem:
                raise UnavailableError(info.problem, advice="Choose a newer exporter.")
        except BaseException:
            worker.close()
            raise
        return worker, info.versions


def activity_subject(label: ModelId) -> str:
    """Name an export in the display of progress."""
    return " ".join(filter(None, (label.title, label.exporter, label.exporter and f"opset {label.opset}")))


def case_timeout_fields(attempt: Attempt) -> dict[str, Any]:
    """Return the fields of the verdict for a model file whose own code did not finish."""
    message = f"error in the case: its model file gave {attempt.message}"
    return {"message": message, "advice": "Make the model file finish, or raise `timeout` in case.toml."}
