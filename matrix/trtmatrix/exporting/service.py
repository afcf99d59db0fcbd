"""The requests answered by a worker in the controller's own Python, which has onnx and ONNX Runtime."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from trtmatrix.catalog.case import Form, VariantEntry
from trtmatrix.comparing.arrays import read_arrays, write_arrays
from trtmatrix.comparing.rules import check_rules
from trtmatrix.exporting import graphs
from trtmatrix.exporting.export import MODEL, Export, Manifest, Slots
from trtmatrix.exporting.reference import Runtime, affordable, ask
from trtmatrix.exporting.sealing import seal
from trtmatrix.exporting.verifying import invalidity, simulate_form, weakness
from trtmatrix.vocabulary import Precision, Stage
from trtmatrix.worker import channel
from trtmatrix.worker.modelfile import ModelFile


def seal_graph_case(folder: str, runtimes: list[Runtime], path: str, form: dict[str, Any]) -> dict[str, Any]:
    """Export a case whose model file builds an ONNX graph."""
    case, model = VariantEntry(**form), Path(folder) / MODEL
    channel.enter(Stage.EXPORT)
    with ModelFile(path, case.params | {"opset": case.opset}) as source:
        built = source.call("build")
        copied = []
        if isinstance(built, Path):  # A file, perhaps with external weights.
            copied = _copy_model(Path(path).parent / built, model)
        else:
            onnx.save(graphs.from_text(built, case.opset) if isinstance(built, str) else built, model, "protobuf")
        samples = source.samples()
        given = [source.call("reference", inputs=each) for each in samples] if source.defines("reference") else []
        sources = [*source.sources(), *copied]
    expected = [{name: np.asarray(value) for name, value in outputs.items()} for outputs in given]
    sealed = seal(Path(folder), case, samples, runtimes, expected=expected or None)
    # Only ONNX Runtime checks what it is given. A target that refused an invalid graph would be blamed for it.
    if sealed["workload"]["authority"] != "onnxruntime" and (problem := invalidity(model)):
        raise ValueError(problem)
    return sealed | {"sources": sources}


def seal_torch_case(
    folder: str, runtimes: list[Runtime], form: dict[str, Any], eager_file: str, slots: dict[str, list[Slots]]
) -> dict[str, Any]:
    """Complete what an exporter's worker wrote."""
    case = VariantEntry(**form)
    samples, eager, other = (
        [read_arrays(Path(eager_file), each) for each in slots[group]]
        for group in ("samples", "outputs", "other_outputs")
    )
    check_rules(eager[0], case.compare)
    if problem := weakness(eager, other[0], case):
        raise ValueError(f"{problem}, so a wrong engine could pass")
    return seal(Path(folder), case, samples, runtimes, expected=eager, authority="torch")


def simulate_export(folder: str, manifest: dict[str, Any], destination: str, precision: Precision) -> dict[str, Any]:
    """Simulate an export's rounding, write the arrays to `destination`, and return their index."""
    export = Export(Path(folder), Manifest(**manifest))
    workload = export.workload
    form = Form(**workload.model_dump(include={"compare", "feedback"}))
    samples, expected = list(export.inputs()), list(export.expected())
    simulation = simulate_form(export.model, form, samples, expected, precision, workload.authority)
    with open(destination, "wb") as stream:
        return simulation.write(stream)


def second_opinion(folder: str, manifest: dict[str, Any], destination: str) -> list[Slots] | None:
    """Run an export in ONNX's reference implementation, and write the outputs to `destination`."""
    export = Export(Path(folder), Manifest(**manifest))
    if not affordable(["onnx.reference"], export.model):
        return None
    outputs = ask("onnx.reference", export.model, list(export.inputs()), export.workload.feedback).outputs
    with open(destination, "wb") as stream:
        return None if outputs is None else [write_arrays(stream, each) for each in outputs]


def _copy_model(source: Path, destination: Path) -> list[str]:
    """Return the files that were copied."""
    shutil.copyfile(source, destination)
    weights = graphs.external_files(graphs.load_graph(source))
    for name in weights:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"the external data '{name}' lies outside the model's folder")
        (destination.parent / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.parent / name, destination.parent / name)
    return [str(source), *(str(source.parent / name) for name in weights)]
