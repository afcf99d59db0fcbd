"""One attempt at a cell: gives a worker the job, and turns what comes back into a verdict."""

from __future__ import annotations

import shutil
import statistics
from collections.abc import Sequence
from typing import Any

from trtmatrix.config.entries import Target
from trtmatrix.enums import Outcome
from trtmatrix.environments import host_errors
from trtmatrix.environments.connection import Worker, WorkerReply
from trtmatrix.export.manifest import TENSORS, Export
from trtmatrix.runner.executor import CellOptions
from trtmatrix.runner.output_check import EngineRun
from trtmatrix.verdict.attempt import Attempt, Latency
from trtmatrix.worker.log_parser import diagnose, profile_warnings


def attempt_cell(worker: Worker, target: Target, export: Export, order: CellOptions, *, cannot_run: str) -> EngineRun:
    """`cannot_run` is why this host stops after `build`, if it does. Host trouble is not yet told from failure."""
    from trtmatrix.worker.target import run_cell  # It imports numpy, which a run with nothing to do must not.

    engine, outputs = worker.scratch / "engine.plan", worker.scratch / "outputs.bin"
    for leftover in (engine, outputs):
        leftover.unlink(missing_ok=True)
    if order.load_engine:
        shutil.copyfile(order.load_engine, engine)
    cannot_run = cannot_run or ("" if export.workload.samples else "its inputs cannot be given to an engine")
    job = job_for(target, export) | {
        "engine": str(engine),
        "outputs": str(outputs),
        "build": order.load_engine is None,
        "run": not cannot_run,
        "latency": order.latency,
    }
    exchange = worker.call(run_cell, export.workload.timeout, frontend=target.frontend, job=job)
    reply = exchange.value or {}
    if not reply.get("sound", True):
        worker.is_alive = False  # It has grown too large, or its CUDA context would fail the next cell too.
    if order.save_engine and engine.exists():
        shutil.copyfile(engine, order.save_engine)

    arrays = None
    if name := export.damaged_file():  # The target was not given what the verdict would be about.
        message, advice = f"the export's {name} was removed or cut short during the run", "Run the same command again."
        verdict = host_errors.attempt_from(exchange, Outcome.ERROR, message=message, advice=advice)
    elif exchange.ending != "reply":
        verdict = _unanswered(exchange)
    elif "absent" in reply:
        verdict = host_errors.attempt_from(exchange, Outcome.SKIPPED, message=reply["absent"], advice=reply["advice"])
    elif "rejected" in reply:
        verdict = _rejected(exchange, worker)
    elif cannot_run:
        verdict = host_errors.attempt_from(exchange, Outcome.BUILT, message=f"not run: {cannot_run}")
    elif not export.workload.expected:
        verdict = host_errors.attempt_from(exchange, Outcome.RAN, message="there is no reference to compare with")
    else:
        from trtmatrix.graph.arrays import map_arrays

        verdict = host_errors.attempt_from(exchange, Outcome.RAN)
        arrays = [map_arrays(outputs, slots) for slots in reply["outputs"]]
    observed = {
        "precision_built": reply.get("precision_built"),
        "latency": _latency(reply.get("timings", ())),
        "fresh_worker": worker.served == 0,
        "notes": profile_warnings(exchange.log),
    }
    typing = reply.get("strongly_typed", False), reply.get("tf32", False)
    return EngineRun(verdict.model_copy(update=observed), arrays, *typing)


def job_for(target: Target, export: Export) -> dict[str, Any]:
    workload = export.workload
    return workload.model_dump(include={"precision", "ports", "operators", "profile", "samples", "feedback"}) | {
        "model": str(export.model),
        "fp16_model": str(export.fp16_model) if export.fp16_model else None,
        "fp16_problem": export.manifest.fp16_problem,
        "tensors": str(export.folder / TENSORS),
        "settings": target.settings.overlaid(workload.settings).changed(),
    }


def _unanswered(exchange: WorkerReply) -> Attempt:
    verdict = host_errors.verdict_without_reply(exchange)
    found = diagnose(exchange.log, exchange.stage)
    if not found.message or verdict.message == host_errors.OUT_OF_MEMORY:
        return verdict
    message = f"{verdict.message}, after: {found.message}"
    return verdict.model_copy(update={"message": message, "node": found.node, "operator": found.operator})


def _rejected(exchange: WorkerReply, worker: Worker) -> Attempt:
    reply, found = exchange.value, diagnose(exchange.log, exchange.stage)
    silent = reply.get("silent", False)
    return host_errors.attempt_from(
        exchange,
        Outcome.FAIL,
        message=(not silent and found.message) or worker.scrub(reply["rejected"]),
        node=worker.scrub(reply.get("node") or "") or found.node,
        operator=worker.scrub(reply.get("operator") or "") or found.operator,
        unsupported=tuple(reply.get("unsupported", ())),
        silent=silent,
    )


def _latency(timings: Sequence[float]) -> Latency | None:
    if len(timings) < 2:
        return None
    low, median, high = (round(value, 5) for value in statistics.quantiles(timings))
    return Latency(median=median, low=low, high=high, samples=len(timings))
