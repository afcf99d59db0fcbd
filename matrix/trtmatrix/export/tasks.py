"""The requests answered by a worker in the controller's own Python, which has onnx and ONNX Runtime."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from trtmatrix.config.case import CaseSpec, VariantEntry
from trtmatrix.enums import Precision, Stage
from trtmatrix.export.finalize import finalize
from trtmatrix.export.manifest import MODEL, Export, Manifest, Slots
from trtmatrix.export.verify import checker_error, degenerate_output_reason, simulate_form
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import read_arrays, write_arrays
from trtmatrix.reference.comparison import check_rules
from trtmatrix.reference.runtimes import Runtime, affordable, run_reference
from trtmatrix.worker import channel
from trtmatrix.worker.modelfile import ModelFile


def export_graph_case(folder: str, runtimes: list[Runtime], path: str, form: dict[str, Any]) -> dict[str, Any]:
    """Export a case whose model file builds an ONNX graph."""
    case, model = VariantEntry(**form), Path(folder) / MODEL
    channel.enter(Stage.EXPORT)
    with ModelFile(path, case.params | {"opset": case.opset}) as source:
        built = source.call("build")
        copied = []
        if isinstance(built, Path):  # A file, perhaps with external weights.
            copied = _copy_model(Path(path).parent / built, model)
        else:
            onnx.save(queries.from_text(built, case.opset) if isinstance(built, str) else built, model, "protobuf")
        samples = source.samples()
        given = [source.call("reference", inputs=each) for each in samples] if source.defines("reference") else []
        sources = [*source.sources(), *copied]
    expected = [{name: np.asarray(value) for name, value in outputs.items()} for outputs in given]
    finalized = finalize(Path(folder), case, samples, runtimes, expected=expected or None)
    # Only ONNX Runtime checks what it is given. A target that refused an invalid graph would be blamed for it.
    if finalized["workload"]["authority"] != "onnxruntime" and (problem := checker_error(model)):
        raise ValueError(problem)
    return finalized | {"sources": sources}


def finalize_torch_case(
    folder: str, runtimes: list[Runtime], form: dict[str, Any], eager_file: str, slots: dict[str, list[Slots]]
) -> dict[str, Any]:
    """Complete what an exporter's worker wrote."""
    case = VariantEntry(**form)
    samples, eager, other = (
        [read_arrays(Path(eager_file), each) for each in slots[group]]
        for group in ("samples", "outputs", "other_outputs")
    )
    check_rules(eager[0], case.compare)
    if problem := degenerate_output_reason(eager, other[0], case):
        raise ValueError(f"{problem}, so a wrong engine could pass")
    return finalize(Path(folder), case, samples, runtimes, expected=eager, authority="torch")


def simulate_export(folder: str, manifest: dict[str, Any], destination: str, precision: Precision) -> dict[str, Any]:
    """Simulate an export's rounding, write the arrays to `destination`, and return their index."""
    export = Export(Path(folder), Manifest(**manifest))
    workload = export.workload
    form = CaseSpec(**workload.model_dump(include={"compare", "feedback"}))
    samples, expected = list(export.inputs()), list(export.expected())
    simulation = simulate_form(export.model, form, samples, expected, precision, workload.authority)
    with open(destination, "wb") as stream:
        return simulation.write(stream)


def fallback_reference(folder: str, manifest: dict[str, Any], destination: str) -> list[Slots] | None:
    """Run an export in ONNX's reference implementation, and write the outputs to `destination`."""
    export = Export(Path(folder), Manifest(**manifest))
    if not affordable(["onnx.reference"], export.model):
        return None
    outputs = run_reference("onnx.reference", export.model, list(export.inputs()), export.workload.feedback).outputs
    with open(destination, "wb") as stream:
        return None if outputs is None else [write_arrays(stream, each) for each in outputs]


def _copy_model(source: Path, destination: Path) -> list[str]:
    """Return the files that were copied."""
    shutil.copyfile(source, destination)
    weights = queries.external_files(queries.load_graph(source))
    for name in weights:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"the external data '{name}' lies outside the model's folder")
        (destination.parent / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.parent / name, destination.parent / name)
    return [str(source), *(str(source.parent / name) for name in weights)]
