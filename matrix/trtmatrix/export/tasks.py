"""The functions that the ONNX worker runs for cases and for references. They take and return JSON."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any

import numpy as np

from trtmatrix.config.case import CaseSpec, VariantEntry
from trtmatrix.enums import Outcome, Precision, Stage
from trtmatrix.export.finalize import finalize
from trtmatrix.export.manifest import MODEL, Export, Finalized, Manifest, Slots
from trtmatrix.export.verify import degenerate_output_reason, simulate_case
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import read_arrays, write_arrays
from trtmatrix.graph.files import copy_model, write_graph
from trtmatrix.graph.validate import checker_error
from trtmatrix.reference.comparison import check_rules
from trtmatrix.reference.runtimes import Runtime, run_reference, runtimes_for_size
from trtmatrix.store.records import ExportInfo
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker import channel
from trtmatrix.worker.modelfile import ModelFile


def export_graph_case(
    folder: str, runtimes: list[Runtime], path: str, spec: dict[str, Any], is_own_opset: bool
) -> dict[str, Any]:
    """Export a case whose model file builds an ONNX graph. At another opset than its own, it need not be valid."""
    case = VariantEntry(**spec)
    try:
        finalized = _build_graph(Path(folder), runtimes, path, case)
        # Only ONNX Runtime checks what it is given. A target that refused an invalid graph would be blamed for it.
        was_checked = finalized.workload is not None and finalized.workload.authority == "onnxruntime"
        if was_checked or not (problem := checker_error(Path(folder, MODEL))):
            return finalized.model_dump()
        if is_own_opset:
            raise ValueError(problem)
        channel.log(problem)
    except ValueError as error:
        if is_own_opset or "opset-version" not in str(
            error
        ):  # onnx.helper has no other way to report an unknown opset.
            raise
        channel.log(traceback.format_exc())
    message = f"the graph does not exist at opset {case.opset}"
    verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.EXPORT, message=message)
    return Finalized(facts=ExportInfo(verdict=verdict)).model_dump()


def _build_graph(folder: Path, runtimes: list[Runtime], path: str, case: VariantEntry) -> Finalized:
    model = folder / MODEL
    channel.enter(Stage.EXPORT)
    with ModelFile(path, case.params | {"opset": case.opset}) as source:
        built = source.call("build")
        copied = []
        if isinstance(built, Path):  # A file, perhaps with external weights.
            copied = copy_model(Path(path).parent / built, model)
        else:
            write_graph(queries.from_text(built, case.opset) if isinstance(built, str) else built, model)
        samples = source.samples()
        given = [source.call("reference", inputs=each) for each in samples] if source.defines("reference") else []
        imported = (*source.sources(), *map(str, copied))
    expected = [{name: np.asarray(value) for name, value in outputs.items()} for outputs in given]
    finalized = finalize(folder, case, samples, runtimes, expected=expected or None)
    return finalized.model_copy(update={"imported_files": imported})


def finalize_torch_case(
    folder: str, runtimes: list[Runtime], spec: dict[str, Any], eager_file: str, slots: list[list[Slots]]
) -> dict[str, Any]:
    """Complete what an exporter's worker wrote. `slots` has the samples, their outputs, and those of other inputs."""
    case = VariantEntry(**spec)
    samples, eager, other = ([read_arrays(Path(eager_file), each) for each in group] for group in slots)
    check_rules(eager[0], case.compare)
    if problem := degenerate_output_reason(eager, other[0], case):
        raise ValueError(f"{problem}, so a wrong engine could pass")
    return finalize(Path(folder), case, samples, runtimes, expected=eager, is_new_torch_export=True).model_dump()


def simulate_export(folder: str, manifest: dict[str, Any], destination: str, precision: Precision) -> dict[str, Any]:
    """Simulate an export's rounding, write the arrays to `destination`, and return their index."""
    export = Export(Path(folder), Manifest(**manifest))
    workload, samples, expected = export.workload, list(export.inputs()), list(export.expected())
    spec = CaseSpec(**workload.model_dump(include={"compare", "feedback"}))
    simulation = simulate_case(export.reference_model, spec, samples, expected, precision, workload.authority)
    with open(destination, "wb") as stream:
        return simulation.write(stream)


def fallback_reference(folder: str, manifest: dict[str, Any], destination: str) -> list[Slots] | None:
    """Run an export in ONNX's reference implementation, and write the outputs to `destination`."""
    export = Export(Path(folder), Manifest(**manifest))
    if not runtimes_for_size(["onnx.reference"], export.reference_model):
        return None
    outputs = run_reference(
        "onnx.reference", export.reference_model, list(export.inputs()), export.workload.feedback
    ).outputs
    with open(destination, "wb") as stream:
        return None if outputs is None else [write_arrays(stream, each) for each in outputs]
