"""The smoke test: each new worker builds and runs a trivial engine, so that no model is blamed for a broken host."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from trtmatrix.config.case import ShapeRange
from trtmatrix.config.entries import HostErrorPattern, Target
from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments import host_errors
from trtmatrix.environments.base import Environment
from trtmatrix.environments.connection import START_SECONDS, Worker
from trtmatrix.environments.gpus import Gpu
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError, UnavailableError
from trtmatrix.export.manifest import MODEL, TENSORS, Export, Manifest, Workload
from trtmatrix.runner.attempt import attempt_cell
from trtmatrix.runner.executor import CellOptions
from trtmatrix.store.records import ExportInfo, ModelId, Observed
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import in_range
from trtmatrix.worker.job import IDENTIFY, TargetInfo

NO_GPU = "this host has no GPU"
NEEDS_GPU = UnavailableError(
    "TensorRT needs a GPU even to parse a model, and this host has none",
    advice="Use a host with an NVIDIA GPU. The rtx targets parse and build without one.",
)
#: One 2x2 MaxPool at opset 9, which every release can parse. For a pointwise operator, TensorRT 8 would spend seconds
#: compiling kernels. The model is a file because importing onnx is slow too.
TRIVIAL_MODEL = Path(__file__).with_suffix(".onnx")

#: The size of the matrix products that measure TF32. They are large enough for a builder to choose tensor cores.
_CHANNELS, _SIDE = 128, 32
_ADVICE = "Run `trtmatrix doctor`, and read the log."
#: As a fraction of the channel's scale. TF32 gives about 4e-4 and FP32 under 2e-6. Above the first bound it is TF32,
#: and above the second the result is wrong.
_TF32_ERRORS = (3e-5, 1e-2)
_PARSER_OF_TENSORRT_6 = UnavailableError(
    "the ONNX parser that comes with TensorRT 6 drops the batch axis, so it cannot take these models",
    advice="Use TensorRT 7 or newer, or build the parser's branch 6.0-full-dims into the image.",
)


def start_checked_worker(
    environment: Environment,
    target: Target,
    gpu: Gpu | None,
    inputs: Iterable[Path],
    control: RunControl,
    patterns: Sequence[HostErrorPattern],
) -> tuple[Worker, Observed]:
    """Return a worker that has passed the smoke test, and what it loaded. Raises HostError."""
    worker = Worker(environment, control, gpu=gpu, inputs=[*inputs, *(Path(each).parent for each in target.plugins)])
    try:
        return worker, _run_trivial_engine(worker, target, _identify(worker, target, patterns), patterns)
    except HostError as error:
        error.log = worker.banner() + error.log
        worker.close()
        raise
    except BaseException:
        worker.close()
        raise


def _identify(worker: Worker, target: Target, patterns: Sequence[HostErrorPattern]) -> Observed:
    request = {"product": target.product, "frontend": target.frontend, "plugins": target.plugins}
    reply = worker.call(IDENTIFY, START_SECONDS, true_fp32=target.settings.true_fp32, **request)
    if reply.ending != "reply":
        attempt = host_errors.verdict_without_reply(reply)
        attempt = host_errors.reclassify(attempt, patterns, has_gpu=worker.gpu is not None)
        raise host_errors.as_error(attempt, "TensorRT did not load", _ADVICE)
    found = TargetInfo(*reply.value)
    if found.frontend_problem:
        advice = f"Install it in that environment, or use a front end other than {target.frontend}."
        raise UnavailableError(found.frontend_problem, advice=advice)
    if worker.gpu is not None and not found.gpus:
        advice = "Check the NVIDIA Container Toolkit, and that the driver is new enough for the image."
        message = f"no GPU is visible in the worker: {found.gpu_problem or 'the driver lists none'}"
        raise HostError(message, advice=advice, log=reply.log)
    gpu = found.gpus[0] if found.gpus else {}
    return Observed(
        unsupported_gpu=bool(gpu) and not target.supports_officially(gpu["compute_capability"]),
        product=found.product,
        version=found.version,
        versions=found.versions,
        gpu=gpu.get("name"),
        driver=gpu.get("driver"),
        compute_capability=gpu.get("compute_capability"),
        image=target.image if target.kind == "container" else None,
        image_digest=worker.environment.image_digest(),
    )


def _run_trivial_engine(
    worker: Worker, target: Target, observed: Observed, patterns: Sequence[HostErrorPattern]
) -> Observed:
    has_gpu = observed.gpu is not None
    limit = "" if has_gpu else NO_GPU
    attempt = _attempt(worker, target, trivial_export(worker.scratch / "smoke-test"), limit)
    attempt = host_errors.reclassify(attempt, patterns, has_gpu=has_gpu)
    if attempt.outcome is Outcome.SKIPPED and attempt.cleared(Stage.BUILD) and worker.is_alive:
        limit = attempt.message  # TensorRT-RTX builds on any host, and runs only on RTX cards.
    elif not attempt.outcome.is_success:
        if observed.product == "tensorrt" and not has_gpu:
            raise UnavailableError(NEEDS_GPU.message, advice=NEEDS_GPU.advice, log=attempt.log)
        if observed.product == "tensorrt" and in_range(observed.version, "6") and attempt.outcome is Outcome.FAIL:
            raise UnavailableError(_PARSER_OF_TENSORRT_6.message, advice=_PARSER_OF_TENSORRT_6.advice, log=attempt.log)
        raise host_errors.as_error(
            attempt, f"a trivial engine failed{f' at {attempt.stage}' if attempt.stage else ''}", _ADVICE
        )
    return observed.model_copy(update={"reach": Stage.BUILD if limit else Stage.COMPARE, "limit": limit})


def measure_tf32(worker: Worker, target: Target, observed: Observed) -> Observed:
    """Add to `observed` whether FP32 products use TF32, which the builder's flag does not tell. Raises HostError."""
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
    run = attempt_cell(worker, target, export, CellOptions(), cannot_run=limit)
    if run.outputs is None:
        return run.attempt
    from trtmatrix.reference.comparison import compare

    difference = compare(run.outputs, export.expected(), "fp32", export.workload.compare)
    found = {"stage": Stage.COMPARE, "message": difference.problem, "error": difference.worst.error}
    outcome = Outcome.FAIL if difference.problem else Outcome.PASS
    return run.attempt.model_copy(update=found | {"outcome": outcome, "silent": outcome is Outcome.FAIL})


def trivial_export(folder: Path) -> Export:
    x, y = (-1.0, 2.0, -3.0, -4.0, 5.0, 0.5, -7.0, -0.5), (5.0, -0.5)
    data = struct.pack("10f", *x, *y)
    return _export(folder, TRIVIAL_MODEL.read_bytes(), "MaxPool", (1, 1, 2, 4), (1, 1, 1, 2), data)


def product_export(folder: Path, operator: Literal["Conv", "MatMul"]) -> Export:
    """Return one matrix product of random numbers. Its expected output is computed in FP64."""
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    random = np.random.RandomState(0)
    x, weights = (random.standard_normal((rows, _CHANNELS)).astype(np.float32) for rows in (_SIDE**2, _CHANNELS))
    y = (x.astype(np.float64) @ weights).astype(np.float32)
    if operator == "Conv":
        x, y = (each.T.reshape(1, _CHANNELS, _SIDE, _SIDE) for each in (x, y))
        weights = weights.T.reshape(_CHANNELS, _CHANNELS, 1, 1)
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape)] for name in "xy")
    node = helper.make_node(operator, ["x", "w"], ["y"], kernel_shape=[1, 1] if operator == "Conv" else None)
    graph = helper.make_graph([node], "smoke-test", inputs, outputs, [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, ir_version=4, opset_imports=[helper.make_opsetid("", 9)])
    return _export(folder, model.SerializeToString(), operator, x.shape, y.shape, x.tobytes() + y.tobytes())


def _export(
    folder: Path, model: bytes, operator: str, x_shape: tuple[int, ...], y_shape: tuple[int, ...], data: bytes
) -> Export:
    """`data` holds the input ``x`` and then the output ``y``, both in FP32."""
    folder.mkdir()
    (folder / MODEL).write_bytes(model)
    (folder / TENSORS).write_bytes(data)
    x, y = ({"dtype": "float", "shape": shape} for shape in (x_shape, y_shape))
    split = 4 * math.prod(x_shape)
    workload = Workload(
        graph="",
        data="",
        nodes=1,
        operators=(operator,),
        ports=({"name": "x", "is_input": True, **x}, {"name": "y", "is_input": False, **y}),
        profile={"x": ShapeRange(min=x_shape, opt=x_shape, max=x_shape)},
        samples=({"x": {"offset": 0, "size": split, **x}},),
        expected=({"y": {"offset": split, "size": len(data) - split, **y}},),
        authority="author",
        timeout=START_SECONDS,
    )
    facts = ExportInfo(verdict=Attempt(outcome=Outcome.PASS))
    return Export(folder, Manifest(label=ModelId(case="smoke-test"), facts=facts, workload=workload))
