"""Compares an engine's outputs with the reference, at the precision that the engine really computes in."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, NamedTuple

from trtmatrix.enums import Outcome, Precision, Reason, Stage
from trtmatrix.environments.host_errors import as_attempt
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import Export
from trtmatrix.export.reference_cache import ReferenceCache
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker.channel import STAGE_MARK

if TYPE_CHECKING:
    from trtmatrix.graph.arrays import Arrays


class EngineRun(NamedTuple):
    """An attempt, with the outputs that are still to be judged."""

    attempt: Attempt
    outputs: list[Arrays] | None = None
    strongly_typed: bool = False
    #: Whether the builder was allowed TF32, on a GPU that has it.
    may_use_tf32: bool = False


def judge_run(run: EngineRun, export: Export, references: ReferenceCache, *, uses_tf32: bool) -> Attempt:
    """`uses_tf32` is what the smoke test measured."""
    base: Precision = "tf32" if uses_tf32 or run.may_use_tf32 else "fp32"
    precision = simulated_precision(export, strongly_typed=run.strongly_typed, uses_tf32=base == "tf32")
    attempt = run.attempt
    if attempt.precision_built in ("fp32", "tf32") or (attempt.precision_built == "bf16" and precision == base):
        own = export.workload.graph_precision
        attempt = attempt.model_copy(update={"precision_built": base if own in (None, "fp32") else own})
    if run.outputs is None:
        return attempt
    started = time.monotonic()
    try:
        verdict = _unused_precision(run, export, references, base, precision)
        verdict = verdict or judge_export(run.outputs, export, references, precision)
    except HostError as error:
        verdict = as_attempt(error)
    if verdict.precision_built is None and attempt.precision_built == "fp16 allowed" and verdict.outcome.is_success:
        verdict = verdict.model_copy(update={"precision_built": precision})  # Its errors are too large for FP32.
    return _with_comparison(attempt, verdict, round(time.monotonic() - started, 3))


def judge_export(outputs: list[Arrays], export: Export, references: ReferenceCache, precision: Precision) -> Attempt:
    """Compare outputs with the reference. onnx.reference rechecks a mismatch with ONNX Runtime. Raises HostError."""
    verdict = _judge(outputs, list(export.expected()), export, references, precision)
    authority = export.workload.authority
    if verdict.outcome is not Outcome.FAIL or verdict.is_models_fault or authority in ("torch", "author"):
        return verdict
    if authority == "onnx.reference":
        note = "This rests on onnx.reference alone: onnxruntime cannot run the model."
    elif (second := references.fallback_reference(export)) is None:
        note = "This rests on onnxruntime alone: onnx.reference cannot run the model."
    elif (theirs := _judge(second, list(export.expected()), export, references, precision)).outcome.is_success:
        note = "onnx.reference agrees with onnxruntime."
    elif (other := _judge(outputs, second, export, references, precision)).outcome.is_failure:
        note = "onnxruntime and onnx.reference disagree with each other, and the engine matches neither."
    else:
        verdict, note = other, "The engine matches onnx.reference. onnxruntime disagrees with both."
        # onnx.reference sums in the graph's own types, so it can share an overflow or a NaN with the engine.
        has_nan = any(each.wrong and each.error is None for each in theirs.outputs)
        if has_nan or export.workload.graph_precision in ("fp16", "bf16"):
            message = f"the two reference runtimes disagree: {theirs.message}"
            verdict = other.model_copy(update={"outcome": Outcome.RAN, "message": message})
    return verdict.model_copy(update={"notes": (*verdict.notes, note)})


def _judge(
    outputs: list[Arrays], expected: list[Arrays], export: Export, references: ReferenceCache, precision: Precision
) -> Attempt:
    from trtmatrix.reference.comparison import judge_outputs, rules_with

    simulation = references.simulation(export, precision)
    rules = rules_with(simulation, export.workload.compared_as, export.workload.compare)
    return judge_outputs(outputs, expected, simulation, rules)


def simulated_precision(export: Export, *, strongly_typed: bool, uses_tf32: bool) -> Precision:
    """Return the coarsest precision that an engine may give to the graph's FP32 nodes."""
    asked = export.workload.precision
    is_converted = asked == "fp16" and not export.has_own_types
    if is_converted or (asked in ("fp16", "bf16") and not strongly_typed):
        return asked
    return "tf32" if uses_tf32 else "fp32"


def _unused_precision(
    run: EngineRun, export: Export, references: ReferenceCache, base: Precision, precision: Precision
) -> Attempt | None:
    """Return the verdict if FP16 or BF16 was asked for and the engine does not use it.

    The engine inspector does not show the inside of fused layers. So if it shows no such type, the size of the errors
    decides.
    """
    asked = export.workload.precision
    if asked not in ("fp16", "bf16") or export.has_own_types or run.attempt.precision_built == "fp16":
        return None
    assert run.outputs is not None
    verdict = _judge(run.outputs, list(export.expected()), export, references, base)
    if verdict.outcome is not Outcome.PASS:
        return None
    cause = "this release takes precision from the graph" if precision == base else "the builder chose not to use it"
    message = f"{asked.upper()} was not exercised: {cause}. The outputs are correct in {base.upper()}"
    unused = {"outcome": Outcome.RAN, "reason": Reason.PRECISION_UNUSED, "message": message, "precision_built": base}
    return verdict.model_copy(update=unused)


def _with_comparison(attempt: Attempt, verdict: Attempt, seconds: float) -> Attempt:
    summary = verdict.message or f"error {verdict.error or 0:.2g}, allowed {verdict.tolerance or 0:.2g}"
    lines = [STAGE_MARK.format(Stage.COMPARE), f"[{'I' if verdict.outcome.is_success else 'E'}] {summary}"]
    changed = {name: getattr(verdict, name) for name in verdict.model_fields_set - {"date"}}
    changed |= {
        "stage": Stage.COMPARE,
        "notes": (*verdict.notes, *attempt.notes),
        "seconds": attempt.seconds | {Stage.COMPARE: seconds},
        "log": attempt.log + "\n".join([*lines, *verdict.notes, verdict.log]),
    }
    return attempt.model_copy(update=changed)
