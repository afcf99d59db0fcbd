"""The functions that the ONNX worker runs for subgraphs and derived graphs. They take and return JSON."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from onnx import ModelProto

from trtmatrix.config.case import CaseSpec
from trtmatrix.enums import Precision, Stage
from trtmatrix.export.finalize import finalize
from trtmatrix.export.manifest import MODEL, TENSORS, Export, Manifest, ReferenceSource, Slots
from trtmatrix.files import file_stamp
from trtmatrix.graph import extract, queries
from trtmatrix.graph.arrays import Arrays, read_arrays, write_arrays
from trtmatrix.graph.files import save_model
from trtmatrix.reference.runtimes import RUNTIMES, ReferenceRun, Runtime, run_reference, runtimes_for_size
from trtmatrix.sources.sample_search import Samples, nan_problem, randomness_problem
from trtmatrix.worker import channel


def finalize_derived(
    folder: str, runtimes: list[Runtime], original_folder: str, original: dict[str, Any]
) -> dict[str, Any]:
    """Complete the export of a derived graph with the inputs and the reference outputs of the original."""
    export = Export(Path(original_folder), Manifest(**original))
    workload, verdict = export.workload, export.manifest.facts.verdict
    chosen = Samples(
        samples=list(export.inputs()),
        profile=workload.profile,
        expected=list(export.expected()) or None,
        runtime="onnxruntime" if "onnxruntime" in runtimes and workload.authority != "onnx.reference" else None,
        problem="" if workload.expected else verdict.message,
        compared_as=workload.compared_as,
        failure=verdict if verdict.outcome.is_failure else None,  # Matching a wrong file does not fix it.
    )
    return finalize_samples(Path(folder), workload.case_spec(), chosen, authority=workload.authority)


def index_file(path: str, infer_shapes: bool) -> dict[str, Any]:
    return extract.index_graph(queries.load_graph(Path(path)), infer_shapes=infer_shapes).model_dump(mode="json")


def write_subgraph(
    folder: str,
    path: str,
    nodes: list[Any],
    inputs: dict[str, Any],
    outputs: dict[str, Any],
    constants: Slots,
    replacements: dict[str, str],
) -> None:
    """Write a subgraph of the model at `path` into `folder`, whose tensor file holds the `constants`."""
    model = extract.extract_subgraph(
        _original(path, file_stamp(Path(path))),
        [extract.IndexedNode(*node) for node in nodes],
        {name: extract.TensorType(*kind) for name, kind in inputs.items()},
        {name: extract.TensorType(*kind) for name, kind in outputs.items()},
        read_arrays(Path(folder, TENSORS), constants) if constants else {},
        replacements,
    )
    save_model(model, Path(path).parent, Path(folder, MODEL))


@lru_cache(maxsize=1)
def _original(path: str, stamp: str) -> ModelProto:
    """A search cuts hundreds of subgraphs from one file."""
    return queries.load_graph(Path(path))


def compute_outputs(folder: str, tensors: str, slots: list[Slots]) -> list[Slots] | None:
    """Run the folder's model on the samples in `tensors`, and write its outputs beside it."""
    run = _first_reference_run(Path(folder, MODEL), [read_arrays(Path(tensors), each) for each in slots], RUNTIMES)
    with Path(folder, TENSORS).open("wb") as stream:
        return [write_arrays(stream, outputs) for outputs in run.outputs or ()] if run else None


def finalize_subgraph(
    folder: str,
    runtimes: list[Runtime],
    spec: dict[str, Any],
    slots: list[Slots],
    compared_as: Precision,
    with_reference: bool,
) -> dict[str, Any]:
    """Complete the export of a subgraph. Only a search for wrong numbers needs its reference."""
    case, model = CaseSpec(**spec), Path(folder, MODEL)
    samples = [read_arrays(Path(folder, TENSORS), each) for each in slots]
    chosen = Samples(samples, case.profile, compared_as=compared_as)
    channel.enter(Stage.VERIFY)
    if with_reference and samples and (run := _first_reference_run(model, samples, runtimes)):
        chosen.problem = randomness_problem(queries.load_graph(model)) or nan_problem(run)
        chosen.expected, chosen.runtime = None if chosen.problem else run.outputs, run.runtime
    return finalize_samples(Path(folder), case, chosen)


def finalize_samples(
    folder: Path, spec: CaseSpec, chosen: Samples, model: Path | None = None, authority: ReferenceSource | None = None
) -> dict[str, Any]:
    finalized = finalize(
        folder,
        spec.model_copy(update={"profile": chosen.profile}),
        chosen.samples,
        runtimes=(),
        expected=chosen.expected,
        authority=authority or chosen.runtime or "author",
        model=model,
        can_simulate=chosen.runtime == "onnxruntime",
    )
    assert finalized.workload is not None
    # A model that cannot be run is still built for its sizes.
    profile, notes = finalized.workload.profile | chosen.profile, (*chosen.notes, *finalized.facts.verdict.notes)
    finalized = finalized.with_workload(profile=profile, compared_as=chosen.compared_as)
    finalized = finalized.with_verdict(message=chosen.problem, notes=notes)
    if failure := chosen.failure:  # Targets still run it at the sizes that work.
        finalized = finalized.with_verdict(**{name: getattr(failure, name) for name in failure.model_fields_set})
    return finalized.model_dump()


def _first_reference_run(model: Path, samples: Sequence[Arrays], runtimes: Sequence[Runtime]) -> ReferenceRun | None:
    runs = (run_reference(runtime, model, samples, {}) for runtime in runtimes_for_size(runtimes, model))
    return next((run for run in runs if run.outputs is not None), None)
