"""The workflow of `compare`: judges outputs that an engine produced elsewhere, such as on a Jetson or from C++."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from trtmatrix.enums import ExitCode, Outcome, Precision, Stage
from trtmatrix.environments.host_errors import as_attempt
from trtmatrix.errors import HostError, InputError, suggest
from trtmatrix.export.manifest import Export
from trtmatrix.export.reference_cache import ReferenceCache
from trtmatrix.runner.output_check import judge_export
from trtmatrix.session import Session
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import FileSource, file_sources
from trtmatrix.verdict.attempt import Attempt, OutputFigures

if TYPE_CHECKING:
    from trtmatrix.graph.arrays import Arrays

_TF32_HINT = (
    "These outputs are correct for TF32, which TensorRT uses by default. If this engine does, add --precision tf32."
)


@dataclass(frozen=True)
class CompareResult:
    """The result of a comparison. All but `verdict` is public."""

    verdict: Attempt
    #: What the engine was taken to compute the graph's FP32 nodes in.
    precision: Precision

    @property
    def ok(self) -> bool:
        """Whether the outputs match, and wrong outputs would not have matched."""
        return self.exit_code is ExitCode.OK

    @property
    def message(self) -> str:
        """The worst mismatch, or why nothing could be checked. Empty if the outputs match."""
        return " ".join(filter(None, (self.verdict.message, *(() if self.ok else self.verdict.notes))))

    @property
    def outputs(self) -> dict[str, OutputFigures]:
        """The figures of each output, by name."""
        return {output.name: output for output in self.verdict.outputs}

    @property
    def exit_code(self) -> ExitCode:
        if self.verdict.outcome is Outcome.PASS:
            return ExitCode.OK
        return ExitCode.UNEXPECTED if self.verdict.outcome.is_failure else ExitCode.INCOMPLETE


def compare(
    session: Session,
    model: Path,
    inputs: Sequence[Path],
    outputs: Sequence[Path],
    precision: str | None = None,
    rtol: float | None = None,
) -> CompareResult:
    """Take one ``.npz`` file of outputs for each file of inputs. Raises InputError."""
    chosen = _arithmetic(precision)
    if not inputs or len(inputs) != len(outputs):
        raise InputError(f"Give one --outputs file for each --inputs file, not {len(outputs)} for {len(inputs)}.")
    check_options = CheckOptions.model_validate(
        {"inputs": [str(path.absolute()) for path in inputs], "compare": {"rtol": rtol}, "reference_only": True}
    )
    (source,) = file_sources([model], check_options, session.export_service)
    given = [_read_outputs(path, source) for path in outputs]
    session.control.report(model.name, "computing the reference and its rounding noise")
    try:
        with session.control.working_on(model.name):
            verdict = _judge(given, source.make(session.export_service), ReferenceCache(session.export_service), chosen)
    except HostError as error:
        verdict = as_attempt(error)
    return CompareResult(verdict, chosen)


def _arithmetic(name: str | None) -> Precision:
    """An INT8 engine takes its quantization from the graph, and may compute the other nodes in TF32."""
    choices: dict[str, Precision] = {each: each for each in get_args(Precision)} | {"int8": "tf32"}
    word = "fp32" if name is None else name.strip().lower()
    if word not in choices:
        raise InputError(f"--precision: '{name}' is not valid. {suggest(word, choices)}")
    return choices[word]


def _read_outputs(path: Path, source: FileSource) -> Arrays:
    from trtmatrix.sources.user_inputs import load_npz  # It imports onnx, which `check` does without.

    arrays = load_npz(path, source.outputs)
    for name in arrays.keys() - source.outputs.keys():
        raise InputError(f"{path}: the model has no output '{name}'. {suggest(name, source.outputs)}")
    for name, dtype in source.outputs.items():
        if name not in arrays:
            raise InputError(f"{path} lacks the output '{name}'. Save each one, as numpy.savez(path, NAME=array).")
        if arrays[name].dtype.kind == "V" and dtype is not None and arrays[name].itemsize == dtype.itemsize:
            arrays[name] = arrays[name].view(dtype)  # numpy saves bfloat16 as bare bytes.
        elif arrays[name].dtype.kind not in "biufc":
            raise InputError(f"{path}: output '{name}' does not hold numbers.")
    return arrays


def _judge(outputs: list[Arrays], export: Export, references: ReferenceCache, precision: Precision) -> Attempt:
    facts, workload = export.manifest.facts, export.manifest.workload
    if workload is None or not workload.expected:
        outcome = Outcome.ERROR if facts.verdict.outcome is Outcome.ERROR else Outcome.RAN
        message = f"there is no reference to compare with: {facts.verdict.message}"
        return Attempt(outcome=outcome, stage=Stage.COMPARE, message=message, advice=facts.verdict.advice)
    export = export.compared_as(precision)
    verdict = judge_export(outputs, export, references, precision)
    may_be_tf32 = precision == "fp32" and verdict.outcome is Outcome.FAIL and workload.compare.rtol is None
    if may_be_tf32 and judge_export(outputs, export, references, "tf32").outcome.is_success:
        return verdict.model_copy(update={"notes": (*verdict.notes, _TF32_HINT)})
    return verdict
