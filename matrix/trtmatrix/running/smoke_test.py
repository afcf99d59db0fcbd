"""Starts a target's worker and has it build and run a trivial engine, so that a broken host blames no model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from trtmatrix.catalog.entries import Sign, Target
from trtmatrix.environments import trouble
from trtmatrix.environments.base import Environment
from trtmatrix.environments.connection import START_SECONDS, Worker
from trtmatrix.environments.control import Control
from trtmatrix.environments.gpus import Gpu
from trtmatrix.errors import HostError, UnavailableError
from trtmatrix.exporting.export import Export
from trtmatrix.running.attempt import attempt_cell
from trtmatrix.running.bench import Order
from trtmatrix.running.smoke_models import product_export, trivial_export
from trtmatrix.store.records import Observed
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import in_range
from trtmatrix.vocabulary import Outcome, Stage

NO_GPU = "this host has no GPU"
NEEDS_GPU = UnavailableError(
    "TensorRT needs a GPU even to parse a model, and this host has none",
    advice="Use a host with an NVIDIA GPU. The rtx targets parse and build without one.",
)

_ADVICE = "Run `trtmatrix doctor`, and read the log."
#: As a fraction of the channel's scale. TF32 gives about 4e-4 and FP32 under 2e-6. Beyond these, the result is wrong.
_TF32_ERRORS = (3e-5, 1e-2)
_PARSER_OF_TENSORRT_6 = UnavailableError(
    "the ONNX parser that comes with TensorRT 6 drops the batch axis, so it cannot take these models",
    advice="Use TensorRT 7 or newer, or build the parser's branch 6.0-full-dims into the image.",
)


def start_proven(
    environment: Environment,
    target: Target,
    gpu: Gpu | None,
    inputs: Iterable[Path],
    control: Control,
    signs: Sequence[Sign],
) -> tuple[Worker, Observed]:
    """Return a worker that is known to be sound, and what it loaded. Raises HostError."""
    worker = Worker(environment, control, gpu=gpu, inputs=[*inputs, *(Path(each).parent for each in target.plugins)])
    try:
        return worker, _prove(worker, target, _identify(worker, target, signs), signs)
    except HostError as error:
        error.log = worker.banner() + error.log
        worker.close()
        raise
    except BaseException:
        worker.close()
        raise


def _identify(worker: Worker, target: Target, signs: Sequence[Sign]) -> Observed:
    request = {"product": target.product, "frontend": target.frontend, "plugins": target.plugins}
    exchange = worker.call(".target:identify", START_SECONDS, true_fp32=target.settings.true_fp32, **request)
    if exchange.ending != "reply":
        attempt = trouble.excused(trouble.unanswered(exchange), signs, has_gpu=worker.gpu is not None)
        raise trouble.as_error(attempt, "TensorRT did not load", _ADVICE)
    found = exchange.value
    if "absent" in found:
        raise UnavailableError(
            found["absent"], advice=f"Install it there, or use another front end than {target.frontend}."
        )
    if worker.gpu is not None and not found["gpus"]:
        advice = "Check the NVIDIA Container Toolkit, and that the driver is new enough for the image."
        raise HostError(
            f"the GPU did not arrive: {found.get('problem', 'none is visible')}", advice=advice, log=exchange.log
        )
    gpu = found["gpus"][0] if found["gpus"] else {}
    return Observed(
        unsupported_gpu=bool(gpu) and not target.supports_officially(gpu["compute_capability"]),
        product=found["product"],
        version=found["version"],
        versions=found["versions"],
        gpu=gpu.get("name"),
        driver=gpu.get("driver"),
        compute_capability=gpu.get("compute_capability"),
        image=target.image if target.kind == "container" else None,
        image_digest=worker.environment.image_digest(),
    )


def _prove(worker: Worker, target: Target, observed: Observed, signs: Sequence[Sign]) -> Observed:
    has_gpu = observed.gpu is not None
    limit = "" if has_gpu else NO_GPU
    attempt = _attempt(worker, target, trivial_export(worker.scratch / "proof"), limit)
    attempt = trouble.excused(attempt, signs, has_gpu=has_gpu)
    if attempt.outcome is Outcome.SKIPPED and attempt.cleared(Stage.BUILD) and worker.is_alive:
        limit = attempt.message  # TensorRT-RTX builds on any host, and runs only on RTX cards.
    elif not attempt.outcome.is_success:
        if observed.product == "tensorrt" and not has_gpu:
            raise UnavailableError(NEEDS_GPU.message, advice=NEEDS_GPU.advice, log=attempt.log)
        if observed.product == "tensorrt" and in_range(observed.version, "6") and attempt.outcome is Outcome.FAIL:
            raise UnavailableError(_PARSER_OF_TENSORRT_6.message, advice=_PARSER_OF_TENSORRT_6.advice, log=attempt.log)
        raise trouble.as_error(
            attempt, f"a trivial engine failed{f' at {attempt.stage}' if attempt.stage else ''}", _ADVICE
        )
    return observed.model_copy(update={"reach": Stage.BUILD if limit else Stage.COMPARE, "limit": limit})


def measure_tf32(worker: Worker, target: Target, observed: Observed) -> Observed:
    """Return `observed` with whether FP32 products come out in TF32. A flag cannot be trusted. Raises HostError."""
    errors = []
    for operator in ("Conv", "MatMul") if observed.reach is Stage.COMPARE else ():
        if worker.is_alive:  # A release that fails here gets its verdict from the cases.
            export = product_export(worker.scratch / operator, operator)
            errors.append(_attempt(worker, target, export, "").error)
    if not (measured := [error for error in errors if error is not None and error < _TF32_ERRORS[1]]):
        return observed
    uses_tf32 = max(measured) > _TF32_ERRORS[0]
    if uses_tf32 and target.settings.true_fp32:
        message = "this release computes in TF32 even with true_fp32"
        raise UnavailableError(message, advice="Leave that setting out for this target.")
    return observed.model_copy(update={"uses_tf32": uses_tf32})


def _attempt(worker: Worker, target: Target, export: Export, limit: str) -> Attempt:
    run = attempt_cell(worker, target, export, Order(), cannot_run=limit)
    if run.outputs is None:
        return run.attempt
    from trtmatrix.comparing.compare import compare  # A host with no GPU is spared numpy.

    difference = compare(run.outputs, export.expected(), "fp32", export.workload.compare)
    found = {"stage": Stage.COMPARE, "message": difference.problem, "error": difference.worst.error}
    outcome = Outcome.FAIL if difference.problem else Outcome.PASS
    return run.attempt.model_copy(update=found | {"outcome": outcome, "silent": outcome is Outcome.FAIL})
