"""One attempt at a cell: gives a worker the job, and turns its reply into a verdict."""

from __future__ import annotations

import shutil
import statistics
from collections.abc import Sequence
from functools import partial

from trtmatrix.config.entries import Target
from trtmatrix.enums import Outcome
from trtmatrix.environments import host_errors
from trtmatrix.environments.connection import Worker, WorkerReply
from trtmatrix.export.manifest import TENSORS, Export
from trtmatrix.runner.executor import CellOptions
from trtmatrix.runner.output_check import EngineRun
from trtmatrix.verdict.attempt import Attempt, Latency
from trtmatrix.worker.job import RUN_CELL, CellReply, Job, Status
from trtmatrix.worker.layer_precisions import unused_names
from trtmatrix.worker.log_parser import find_logged_error, profile_warnings


def attempt_cell(worker: Worker, target: Target, export: Export, options: CellOptions, *, cannot_run: str) -> EngineRun:
    """`cannot_run` is why this host stops after `build`, if it does. The caller checks the verdict for host errors."""
    engine, outputs = worker.scratch / "engine.plan", worker.scratch / "outputs.bin"
    for leftover in (engine, outputs):
        leftover.unlink(missing_ok=True)
    if options.load_engine:
        shutil.copyfile(options.load_engine, engine)
    cannot_run = cannot_run or ("" if export.workload.samples else "its inputs cannot be given to an engine")
    job = job_for(target, export)._replace(
        engine=str(engine),
        outputs=str(outputs),
        build=options.load_engine is None,
        run=not cannot_run,
        latency=options.latency,
        parse_only=options.parse_only,
    )
    response = worker.call(RUN_CELL, export.workload.timeout_of, frontend=target.frontend, job=job._asdict())
    reply = CellReply(*response.value or ())
    worker.is_alive = worker.is_alive and reply.healthy
    if options.save_engine and engine.exists():
        shutil.copyfile(engine, options.save_engine)

    arrays = None
    attempt = partial(host_errors.attempt_from, response)
    if name := export.damaged_file():  # The target did not get the model that the verdict would be about.
        message = f"the export's {name} was removed or cut short during the run"
        verdict = attempt(Outcome.ERROR, message=message, advice="Run the same command again.")
    elif response.ending != "reply":
        verdict = _verdict_without_reply(response)
    elif reply.status == Status.UNSUPPORTED:
        missing = tuple(reply.missing_setting)
        verdict = attempt(Outcome.SKIPPED, message=reply.message, advice=reply.advice, missing_setting=missing)
    elif reply.status == Status.REJECTED:
        verdict = _rejected(response, reply, worker)
    elif options.parse_only:
        verdict = attempt(Outcome.RAN, message="only parsed")
    elif cannot_run:
        verdict = attempt(Outcome.BUILT, message=f"not run: {cannot_run}")
    elif not export.workload.expected:
        verdict = attempt(Outcome.RAN, message="there is no reference to compare with")
    else:
        from trtmatrix.graph.arrays import map_arrays

        verdict = attempt(Outcome.RAN)
        arrays = [map_arrays(outputs, sample) for sample in reply.outputs]
    observed = {
        "precision_built": reply.precision_built,
        "latency": _latency(reply.timings),
        "fresh_worker": worker.served == 0,
        "notes": (*profile_warnings(response.log), *unused_names(response.log)),
    }
    return EngineRun(verdict.model_copy(update=observed), arrays, reply.strongly_typed, reply.may_use_tf32)


def job_for(target: Target, export: Export) -> Job:
    """Return the job without the paths of its engine and outputs, which depend on the worker."""
    workload = export.workload
    return Job(
        **workload.model_dump(include={"precision", "ports", "operators", "profile", "samples", "feedback"}),
        model=str(export.model),
        fp16_model=str(export.fp16_model) if export.fp16_model else None,
        fp16_problem=export.manifest.fp16_problem,
        tensors=str(export.folder / TENSORS),
        settings=target.settings.overlaid(workload.settings).changed(),
    )


def _verdict_without_reply(response: WorkerReply) -> Attempt:
    """For a crash or a hang, add the first error that TensorRT logged in that stage."""
    verdict = host_errors.verdict_without_reply(response)
    found = find_logged_error(response.log, response.stage)
    if not found.message or response.out_of_memory:
        return verdict
    message = f"{verdict.message}, after: {found.message}"
    return verdict.model_copy(update={"message": message, "node": found.node, "operator": found.operator})


def _rejected(response: WorkerReply, reply: CellReply, worker: Worker) -> Attempt:
    found = find_logged_error(response.log, response.stage)
    return host_errors.attempt_from(
        response,
        Outcome.FAIL,
        message=(not reply.silent and found.message) or worker.scrub(reply.message),
        node=worker.scrub(reply.node or "") or found.node,
        operator=worker.scrub(reply.operator or "") or found.operator,
        unsupported=tuple(reply.unsupported_operators),
        silent=reply.silent,
    )


def _latency(timings: Sequence[float]) -> Latency | None:
    if len(timings) < 2:
        return None
    low, median, high = (round(value, 5) for value in statistics.quantiles(timings))
    return Latency(median=median, low=low, high=high, samples=len(timings))
