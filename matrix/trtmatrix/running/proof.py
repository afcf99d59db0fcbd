"""Starts a target's worker and has it build and run a trivial engine, so that a broken host blames no model."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

from trtmatrix.catalog.case import ShapeRange
from trtmatrix.catalog.entries import Sign, Target
from trtmatrix.environments import trouble
from trtmatrix.environments.base import Environment
from trtmatrix.environments.connection import START_SECONDS, Worker
from trtmatrix.environments.control import Control
from trtmatrix.environments.gpus import Gpu
from trtmatrix.errors import HostError, UnavailableError
from trtmatrix.exporting.export import MODEL, TENSORS, Export, Manifest, Workload
from trtmatrix.running.attempt import attempt_cell
from trtmatrix.running.bench import Order
from trtmatrix.store.records import Attempt, ExportFacts, Label, Observed
from trtmatrix.vocabulary import Outcome, Stage

NO_GPU = "this host has no GPU"
NEEDS_GPU = UnavailableError(
    "TensorRT needs a GPU even to parse a model, and this host has none",
    advice="Use a host with an NVIDIA GPU. The rtx targets parse and build without one.",
)

_ADVICE = "Run `trtmatrix doctor`, and read the log."
_SHAPES = {"x": (1, 1, 2, 4), "y": (1, 1, 1, 2)}
_VALUES = {"x": (-1.0, 2.0, -3.0, -4.0, 5.0, 0.5, -7.0, -0.5), "y": (5.0, -0.5)}
_TYPES = tuple(b"\x12\x16\n\x14\x08\x01\x12\x10" + b"\n\x02\x08%c" * 4 % shape for shape in _SHAPES.values())
#: One MaxPool at opset 9, which every release can parse. For a pointwise operator TensorRT 8 would compile kernels, for
#: seconds. It is spelt out because importing onnx is slow too.
TRIVIAL_MODEL = (
    b'\x08\x04:\x82\x01\n?\n\x01x\x12\x01y\x1a\x05proof"\x07MaxPool'
    b"*\x15\n\x0ckernel_shape@\x02@\x02\xa0\x01\x07*\x10\n\x07strides@\x02@\x02\xa0\x01\x07"
    b"\x12\x05proofZ\x1b\n\x01x%bb\x1b\n\x01y%bB\x04\n\x00\x10\t" % _TYPES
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
    exchange = worker.call(".target:identify", START_SECONDS, **request)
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
    export = _trivial_export(worker.scratch / "proof")
    attempt = attempt_cell(worker, target, export, Order(), cannot_run=limit, referee=lambda export: None)
    attempt = trouble.excused(attempt, signs, has_gpu=has_gpu)
    if attempt.outcome is Outcome.SKIPPED and attempt.cleared(Stage.BUILD) and worker.is_alive:
        limit = attempt.message  # TensorRT-RTX builds on any host, and runs only on RTX cards.
    elif not attempt.outcome.is_success:
        if observed.product == "tensorrt" and not has_gpu:
            raise UnavailableError(NEEDS_GPU.message, advice=NEEDS_GPU.advice, log=attempt.log)
        raise trouble.as_error(
            attempt, f"a trivial engine failed{f' at {attempt.stage}' if attempt.stage else ''}", _ADVICE
        )
    return observed.model_copy(update={"reach": Stage.BUILD if limit else Stage.COMPARE, "limit": limit})


def _trivial_export(folder: Path) -> Export:
    folder.mkdir()
    (folder / MODEL).write_bytes(TRIVIAL_MODEL)
    (folder / TENSORS).write_bytes(struct.pack("10f", *_VALUES["x"], *_VALUES["y"]))
    x, y = ({"dtype": "float", "shape": shape} for shape in _SHAPES.values())
    workload = Workload(
        graph="",
        data="",
        nodes=1,
        operators=("MaxPool",),
        ports=({"name": "x", "is_input": True, **x}, {"name": "y", "is_input": False, **y}),
        profile={"x": ShapeRange(min=_SHAPES["x"], opt=_SHAPES["x"], max=_SHAPES["x"])},
        samples=({"x": {"offset": 0, "size": 32, **x}},),
        expected=({"y": {"offset": 32, "size": 8, **y}},),
        authority="author",
        timeout=START_SECONDS,
    )
    facts = ExportFacts(verdict=Attempt(outcome=Outcome.PASS))
    return Export(folder, Manifest(label=Label(case="proof"), facts=facts, workload=workload))
