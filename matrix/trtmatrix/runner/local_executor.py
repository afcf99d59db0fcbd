"""Runs cells on this host."""

from __future__ import annotations

import os
import platform
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from trtmatrix.config.entries import HostErrorPattern, Target
from trtmatrix.enums import Outcome
from trtmatrix.environments import host_errors
from trtmatrix.environments.base import Environment, cached_probe
from trtmatrix.environments.connection import Worker, WorkerPool
from trtmatrix.environments.factory import environment_for, host_memory
from trtmatrix.environments.gpus import Gpu, find_gpus
from trtmatrix.errors import HostError, UnavailableError
from trtmatrix.export.manifest import Export
from trtmatrix.export.reference_cache import ReferenceCache
from trtmatrix.export.service import ExportService
from trtmatrix.files import file_digest
from trtmatrix.runner.attempt import attempt_cell
from trtmatrix.runner.executor import Attempts, CellOptions
from trtmatrix.runner.gpu_slots import GpuSlots, exclusive_seconds_for
from trtmatrix.runner.output_check import EngineRun, judge_run
from trtmatrix.runner.retry import run_with_retries
from trtmatrix.runner.smoke_test import NEEDS_GPU, measure_tf32, start_checked_worker
from trtmatrix.runner.timing_cache import borrowed_timing_cache, timing_cache_file
from trtmatrix.store.records import Observed
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import in_range
from trtmatrix.worker.job import TF32_VARIABLE

#: Builders take turns on a GPU, so more workers than this only make each of them slower.
JOBS_PER_GPU = 4
#: The memory that is budgeted for each worker when the default number of jobs is chosen.
GPU_MEMORY_PER_JOB = 6 << 30
HOST_MEMORY_PER_JOB = 4 << 30
#: Workers that are kept beyond one for each job, so that each open column can have its own.
SPARE_WORKERS = 3


class LocalExecutor:
    """This host's GPUs of one kind. Without a GPU, each target runs only the stages that need none."""

    def __init__(self, gpus: Sequence[Gpu], slots: int, export_service: ExportService) -> None:
        self.gpu_name = gpus[0].name if gpus else None
        self.slots = slots
        self._gpus = gpus
        self._export_service = export_service
        self._control = export_service.control
        self._references = ReferenceCache(export_service)
        self._gpu_slots = GpuSlots(gpus, export_service.control, exclusive_seconds_for(gpus, export_service.options))
        self._pool = WorkerPool(slots + SPARE_WORKERS)
        self._columns: dict[str, tuple[Environment, Observed]] = {}

    def prepare_target(self, target: Target) -> Observed:
        self._check_gpu(target)
        environment = environment_for(target, self._export_service.options)

        def run_smoke_test() -> dict[str, object]:
            exports = self._export_service.cache.root  # Mounted now, so that the container can also run cells.
            exports.mkdir(parents=True, exist_ok=True)
            self._control.report(target.column, "building a trivial engine")
            with self._gpu_slots.take() as gpu:
                worker, observed = self._start(environment, target, gpu, [exports])
                with self._pool.lease(lambda _: False, lambda: worker):
                    observed = measure_tf32(worker, target, observed)
            return observed.model_dump()

        try:
            environment.prepare(self._control)
            plugins = [file_digest(Path(path)) for path in target.plugins if os.path.isfile(path)]
            variables = [os.environ.get(name) for name in ("PATH", TF32_VARIABLE)]
            context = (target.model_dump(), plugins, self._gpus[:1], platform.node(), variables)
            observed = Observed.model_validate(cached_probe(environment, context, run_smoke_test))
        except BaseException:
            environment.release()
            raise
        finally:
            for subject in (target.name, target.column):
                self._control.report(subject, "")
        self._columns[target.column] = environment, observed
        return observed

    def try_cell(self, target: Target, export: Export, options: CellOptions) -> Attempts:
        observed = self._columns[target.column][1]
        patterns, has_gpu = self._error_patterns(target), observed.gpu is not None
        made: list[Attempt] = []

        def ran_out_of_memory(attempt: Attempt) -> bool:
            found = host_errors.find_error_pattern(attempt, patterns, has_gpu=has_gpu)
            return attempt.is_out_of_memory or (found is not None and found[0].retry_alone)

        def attempt(*, fresh: bool, alone: bool) -> Attempt:
            with self._gpu_slots.take(alone=alone) as gpu:
                if alone and any(map(ran_out_of_memory, made)):  # Idle workers hold memory too.
                    self._pool.close(lambda worker: worker.gpu == gpu)
                run = self._attempt(target, export, options, gpu, fresh)
            if run.outputs is not None:
                self._control.step("comparing the outputs")
            verdict = judge_run(run, export, self._references, uses_tf32=bool(observed.uses_tf32))
            made.append(host_errors.reclassify(verdict, patterns, has_gpu=has_gpu))
            return made[-1]

        def needs_idle_gpu(attempt: Attempt) -> bool:
            return attempt.outcome is Outcome.TIMEOUT or ran_out_of_memory(attempt)

        return run_with_retries(attempt, options, needs_idle_gpu, alone=_timings_choose_precision(export, observed))

    def release(self, target: Target) -> None:
        if target.column in self._columns:
            environment = self._columns.pop(target.column)[0]
            self._pool.close(lambda worker: worker.environment is environment)
            environment.release()

    def close(self) -> None:
        self._pool.close()
        while self._columns:
            self._columns.popitem()[1][0].release()

    def _attempt(self, target: Target, export: Export, options: CellOptions, gpu: Gpu | None, fresh: bool) -> EngineRun:
        environment, observed = self._columns[target.column]

        def is_suitable(worker: Worker) -> bool:
            is_same_environment = (
                worker.environment is environment and worker.gpu == gpu and worker.sees(export.folders)
            )
            return is_same_environment and not (fresh and worker.served)

        def start() -> Worker:
            worker, now = self._start(environment, target, gpu, export.folders)
            if (now.version, now.reach) != (observed.version, observed.reach):
                worker.close()
                message = f"{target.name} has changed: it now loads {now.version} and reaches {now.reach}"
                advice = "Run `trtmatrix clean --venvs` if it was changed by hand, and run again."
                raise HostError(message, advice=advice)
            return worker

        timing_cache = timing_cache_file(self._export_service.cache.root, target, observed, export)
        with self._pool.lease(is_suitable, start) as worker:
            if worker.parsed == export.model and not options.parse_only:
                worker.served -= 1  # That was the first stage of this cell.
            with borrowed_timing_cache(timing_cache, worker):
                made = attempt_cell(worker, target, export, options, cannot_run=observed.limit)
            worker.served += 1
            worker.parsed = export.model if options.parse_only and made.attempt.outcome.is_success else None
            worker.is_alive = worker.is_alive and not options.isolated and made.attempt.outcome is not Outcome.ERROR
        return made

    def _start(
        self, environment: Environment, target: Target, gpu: Gpu | None, inputs: Sequence[Path]
    ) -> tuple[Worker, Observed]:
        return start_checked_worker(environment, target, gpu, inputs, self._control, self._error_patterns(target))

    def _error_patterns(self, target: Target) -> list[HostErrorPattern]:
        return [*target.signs, *self._export_service.signs]

    def _check_gpu(self, target: Target) -> None:
        """Raise if the target cannot run on this GPU, before gigabytes are installed or pulled."""
        if not self._gpus:
            if target.product == "tensorrt" and target.kind != "interpreter":
                raise NEEDS_GPU
        elif not in_range(self._gpus[0].compute_capability, target.compute_capability):
            gpu = self._gpus[0]
            message = f"{gpu.name} has compute capability {gpu.compute_capability}, outside {target.compute_capability}"
            raise UnavailableError(message, advice="This release needs another GPU.")


def _timings_choose_precision(export: Export, observed: Observed) -> bool:
    """Given an FP32 graph and the FP16 or BF16 flag, the builder takes whichever kernels it times as faster.

    With another builder on the GPU those timings are noise, and an engine built in FP32 could hide an FP16 failure.
    """
    return not observed.is_strongly_typed and export.workload.precision in ("fp16", "bf16") and not export.has_own_types


def local_executors(export_service: ExportService, jobs: int | None = None) -> list[LocalExecutor]:
    """Return an executor for each kind of GPU here, sharing `jobs` between them."""
    gpus = find_gpus()[0]
    if not gpus:
        return [LocalExecutor([], jobs or default_jobs(), export_service)]
    total = jobs or max(len(gpus), min(default_jobs(), sum(map(jobs_for, gpus))))
    kinds: defaultdict[str, list[Gpu]] = defaultdict(list)
    for gpu in gpus:
        kinds[gpu.name].append(gpu)
    return [LocalExecutor(kind, max(1, total * len(kind) // len(gpus)), export_service) for kind in kinds.values()]


def jobs_for(gpu: Gpu) -> int:
    return max(1, min(JOBS_PER_GPU, gpu.memory // GPU_MEMORY_PER_JOB))


def default_jobs() -> int:
    """Return how many workers the cores and the memory allow."""
    return max(1, min(len(os.sched_getaffinity(0)), host_memory() // HOST_MEMORY_PER_JOB))
