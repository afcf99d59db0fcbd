"""A result as one flat row: ``compat.json`` and the DataFrame have the same columns."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic import ConfigDict, with_config

from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.expectations import Status
from trtmatrix.knowledge.latency import latency_of
from trtmatrix.store.records import Result


@with_config(ConfigDict(use_attribute_docstrings=True))
@dataclass(slots=True)
class CellRow:
    """The result of one case, exported by one exporter, on one target."""

    case: str
    variant: str
    suite: str | None
    """The suite that the case belongs to. Null for the corpus."""
    exporter: str | None
    """Null for a bare ONNX graph."""
    torch: str | None
    """The release of PyTorch that was loaded."""
    opset: int | None
    """Read back from the file or, if there is no file, the requested opset."""
    precision: str
    target: str
    column: str
    """The target, with its front end and settings where they are not the defaults."""
    product: str | None
    version: str
    """The release of the target that was loaded."""
    gpu: str | None
    """Null on a host without one."""
    outcome: Outcome
    """The exporter's outcome if it failed, else the target's. Only `pass` means that the outputs are correct."""
    stage: Stage | None
    """The last stage entered."""
    status: Status
    """How the outcome compares with what the case expects."""
    blame: str | None
    """The product whose failure this is, or `model` if the model itself is at fault."""
    message: str
    """The line that names the cause."""
    export_outcome: Outcome | None
    target_outcome: Outcome | None
    """The target's outcome, even if the export was wrong. Null if there was no ONNX file."""
    silent: bool
    """Whether the output was wrong although no error was reported."""
    trigger_absent: bool
    """Whether the export lacks the operators that trigger the bug. Such a cell is no evidence of a fix."""
    flaky: bool
    error: float | None
    """The largest difference from the reference, as a fraction of its channel's scale."""
    build_seconds: float | None
    latency_ms: float | None
    """The median time of one inference."""
    date: str
    """When the verdict was made, in UTC."""
    run: str
    unconfirmed: bool = False
    """Whether the target's failure still awaits a second attempt in a fresh worker."""
    reason: str | None = None
    """The reason for the outcome: `overflow`, `fixed-size`, `too-sensitive`, `precision-unused` or, usually, null."""
    precision_built: str | None = None
    """The precision that the engine computes in."""
    unsupported_gpu: bool = False
    """Whether the vendor does not list the GPU for this release."""


def cell_row(result: Result, status: Status) -> CellRow:
    export, verdict, target = result.export, result.verdict, result.target_verdict
    latency = latency_of(result)
    return CellRow(
        case=result.case,
        variant=result.variant,
        suite=result.suite,
        exporter=result.exporter,
        torch=export.versions.get("torch") if export else None,
        opset=file_opset(result),
        precision=result.precision,
        target=result.target,
        column=result.column,
        product=result.observed.product,
        version=result.observed.version,
        gpu=result.gpu,
        outcome=verdict.outcome,
        stage=verdict.stage,
        status=status,
        blame=result.blame,
        message=verdict.message,
        export_outcome=export.verdict.outcome if export else None,
        target_outcome=target.outcome if target else None,
        silent=verdict.silent,
        trigger_absent=result.trigger_absent,
        flaky=result.flaky,
        error=verdict.error,
        build_seconds=target.seconds.get(Stage.BUILD) if target else None,
        latency_ms=latency.median if latency else None,
        date=verdict.date,
        run=result.run,
        unconfirmed=result.unconfirmed,
        reason=verdict.reason,
        precision_built=target.precision_built if target else None,
        unsupported_gpu=result.observed.unsupported_gpu,
    )


def file_opset(result: Result) -> int | None:
    return (result.export.opset if result.export else None) or result.opset
