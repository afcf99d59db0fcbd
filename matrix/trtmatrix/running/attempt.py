"""One attempt at a cell: gives a worker the job, and turns what comes back into a verdict."""

from __future__ import annotations

import shutil
import statistics
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from trtmatrix.catalog.entries import Target
from trtmatrix.environments import trouble
from trtmatrix.environments.connection import Exchange, Worker
from trtmatrix.exporting.export import TENSORS, Export
from trtmatrix.running.bench import Order
from trtmatrix.running.diagnosis import diagnose
from trtmatrix.store.records import Attempt, Latency
from trtmatrix.vocabulary import Outcome, Stage
from trtmatrix.worker.channel import STAGE_MARK

if TYPE_CHECKING:
    from trtmatrix.comparing.arrays import Arrays

#: Gives the outputs of `onnx.reference` for an export, if it can.
Referee = Callable[[Export], "list[Arrays] | None"]


def attempt_cell(
    worker: Worker, target: Target, export: Export, order: Order, *, cannot_run: str, referee: Referee
) -> Attempt:
    """`cannot_run` is why this host stops after `build`, if it does. Host trouble is not yet told from failure."""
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
    exchange = worker.call(".target:run_cell", export.workload.timeout, frontend=target.frontend, job=job)
    reply = exchange.value or {}
    if not reply.get("sound", True):
        worker.is_alive = False  # It has grown too large, or its CUDA context would fail the next cell too.
    if order.save_engine and engine.exists():
        shutil.copyfile(engine, order.save_engine)

    if name := export.damaged_file():  # The target was not given what the verdict would be about.
        message, advice = f"the export's {name} was removed or cut short during the run", "Run the same command again."
        verdict = trouble.attempt_from(exchange, Outcome.ERROR, message=message, advice=advice)
    elif exchange.ending != "reply":
        verdict = _unanswered(exchange)
    elif "absent" in reply:
        verdict = trouble.attempt_from(exchange, Outcome.SKIPPED, message=reply["absent"])
    elif "rejected" in reply:
        verdict = _rejected(exchange, worker)
    elif cannot_run:
        verdict = trouble.attempt_from(exchange, Outcome.BUILT, message=f"not run: {cannot_run}")
    elif not export.workload.expected:
        verdict = trouble.attempt_from(exchange, Outcome.RAN, message="there is no reference to compare with")
    else:
        from trtmatrix.comparing.arrays import read_arrays  # A run with nothing to do is spared numpy.

        verdict = judge_outputs(exchange, export, [read_arrays(outputs, slots) for slots in reply["outputs"]], referee)
    observed = {
        "precision_built": reply.get("precision_built"),
        "latency": _latency(reply.get("timings", ())),
        "fresh_worker": worker.served == 0,
    }
    return verdict.model_copy(update=observed)


def job_for(target: Target, export: Export) -> dict[str, Any]:
    workload = export.workload
    return workload.model_dump(include={"precision", "ports", "operators", "profile", "samples", "feedback"}) | {
        "model": str(export.model),
        "fp16_model": str(export.fp16_model) if export.fp16_model else None,
        "tensors": str(export.folder / TENSORS),
        "settings": target.settings.overlaid(workload.settings).changed(),
    }


def _unanswered(exchange: Exchange) -> Attempt:
    verdict = trouble.unanswered(exchange)
    found = diagnose(exchange.log, exchange.stage)
    if not found.message or verdict.message == trouble.OUT_OF_MEMORY:
        return verdict
    message = f"{verdict.message}, after: {found.message}"
    return verdict.model_copy(update={"message": message, "node": found.node, "operator": found.operator})


def _rejected(exchange: Exchange, worker: Worker) -> Attempt:
    reply, found = exchange.value, diagnose(exchange.log, exchange.stage)
    silent = reply.get("silent", False)
    return trouble.attempt_from(
        exchange,
        Outcome.FAIL,
        message=(not silent and found.message) or worker.scrub(reply["rejected"]),
        node=worker.scrub(reply.get("node") or "") or found.node,
        operator=worker.scrub(reply.get("operator") or "") or found.operator,
        unsupported=tuple(reply.get("unsupported", ())),
        silent=silent,
    )


def judge_outputs(exchange: Exchange, export: Export, outputs: list[Arrays], referee: Referee) -> Attempt:
    from trtmatrix.comparing.compare import compare

    started, workload = time.monotonic(), export.workload
    rules = (workload.compared_as, workload.compare)
    difference = compare(outputs, export.expected(), *rules)
    outcome, notes = Outcome.FAIL if difference.problem else Outcome.PASS, []
    if difference.problem and workload.authority == "onnx.reference":
        notes.append("This rests on onnx.reference alone: onnxruntime cannot run the model.")
    if difference.problem and workload.authority == "onnxruntime":
        second = referee(export)
        if second is None:
            notes.append("This rests on onnxruntime alone: onnx.reference cannot run the model.")
        elif not compare(second, export.expected(), *rules).problem:
            notes.append("onnx.reference agrees with onnxruntime.")
        elif (other := compare(outputs, second, *rules)).problem:
            notes.append("onnxruntime and onnx.reference disagree with each other, and the engine matches neither.")
        else:
            outcome, difference = Outcome.PASS, other
            notes.append("The engine matches onnx.reference. onnxruntime disagrees with both.")
    summary = difference.problem or f"error {difference.error:.2g}, allowed {difference.tolerance:g}"
    lines = [STAGE_MARK.format(Stage.COMPARE), f"[{'E' if difference.problem else 'I'}] {summary}", *notes, ""]
    return trouble.attempt_from(
        exchange,
        outcome,
        stage=Stage.COMPARE,
        message=difference.problem,
        silent=outcome is Outcome.FAIL,
        notes=tuple(notes),
        seconds=exchange.seconds | {Stage.COMPARE: round(time.monotonic() - started, 3)},
        log=exchange.log + "\n".join(lines),
        **difference.figures(),
    )


def _latency(timings: Sequence[float]) -> Latency | None:
    if len(timings) < 2:
        return None
    low, median, high = (round(value, 5) for value in statistics.quantiles(timings))
    return Latency(median=median, low=low, high=high, samples=len(timings))
