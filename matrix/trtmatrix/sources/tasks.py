"""The request that makes an export of a user's file. A worker in the controller's own Python answers it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtmatrix.config.case import CaseSpec
from trtmatrix.enums import Outcome, Precision, Stage
from trtmatrix.export.finalize import finalize
from trtmatrix.export.manifest import MODEL, TENSORS, Slots
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, read_arrays, write_arrays
from trtmatrix.reference.runtimes import RUNTIMES, ReferenceRun, Runtime, affordable, run_reference
from trtmatrix.sources import sample_search
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.sample_search import Samples, choose_samples
from trtmatrix.store.records import ExportInfo
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker import channel

_ADVICE = "Give sizes that the model works at with --shapes, or real inputs with --inputs."


def export_file(folder: str, runtimes: list[Runtime], path: str, check_options: dict[str, Any]) -> dict[str, Any]:
    asked = CheckOptions(**check_options)
    channel.enter(Stage.VERIFY)
    choice = choose_samples(Path(path), asked, runtimes)
    if choice.failure and not choice.samples:
        return {"facts": ExportInfo(verdict=choice.failure).model_dump()}
    if not choice.is_usable:
        message = f"none of the sizes that were tried suits the model: {choice.problem}"
        verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.VERIFY, message=message, advice=_ADVICE)
        return {"facts": ExportInfo(verdict=verdict).model_dump()}
    form = CaseSpec(kind="onnx", **asked.model_dump(include={"precision", "settings", "compare", "timeout"}))
    form = form.model_copy(update={"precision": "fp32"}) if asked.reference_only else form
    return finalize_samples(Path(folder), form, choice, Path(path))


def finalize_samples(folder: Path, form: CaseSpec, choice: Samples, model: Path | None = None) -> dict[str, Any]:
    form = form.model_copy(update={"profile": choice.profile})
    authority = choice.runtime or "author"
    known: dict[str, Any] = {"expected": choice.expected, "can_simulate": choice.runtime == "onnxruntime"}
    finalized = finalize(folder, form, choice.samples, [], authority=authority, model=model, **known)
    # A model that cannot be run is still built for its sizes.
    finalized["workload"]["profile"] |= {name: bounds.model_dump() for name, bounds in choice.profile.items()}
    finalized["workload"]["compared_as"] = choice.compared_as
    verdict = finalized["facts"]["verdict"]
    verdict |= {"message": choice.problem, "notes": [*choice.notes, *verdict["notes"]]}
    if choice.failure:  # Targets still run it at the sizes that work.
        verdict |= choice.failure.model_dump(exclude_unset=True)
    return finalized


def compute_outputs(folder: str, tensors: str, slots: list[Slots]) -> list[Slots] | None:
    """Run the folder's model on the samples in `tensors`, and write its outputs beside it."""
    reference_run = _first_reference_run(
        Path(folder, MODEL), [read_arrays(Path(tensors), each) for each in slots], RUNTIMES
    )
    with Path(folder, TENSORS).open("wb") as stream:
        return [write_arrays(stream, outputs) for outputs in reference_run.outputs or ()] if reference_run else None


def finalize_subgraph(
    folder: str,
    runtimes: list[Runtime],
    form: dict[str, Any],
    slots: list[Slots],
    compared_as: Precision,
    with_reference: bool,
) -> dict[str, Any]:
    """Complete the export of a piece. Only a search for wrong numbers needs its reference."""
    case, model = CaseSpec(**form), Path(folder, MODEL)
    choice = Samples(
        [read_arrays(Path(folder, TENSORS), each) for each in slots], case.profile, compared_as=compared_as
    )
    channel.enter(Stage.VERIFY)
    reference_run = _first_reference_run(model, choice.samples, runtimes) if with_reference and choice.samples else None
    if reference_run is not None:
        choice.problem = sample_search.randomness(queries.load_graph(model)) or sample_search.nan_in(reference_run)
        choice.expected, choice.runtime = None if choice.problem else reference_run.outputs, reference_run.runtime
    return finalize_samples(Path(folder), case, choice)


def _first_reference_run(model: Path, samples: Sequence[Arrays], runtimes: Sequence[Runtime]) -> ReferenceRun | None:
    reference_runs = (run_reference(runtime, model, samples, {}) for runtime in affordable(runtimes, model))
    return next((reference_run for reference_run in reference_runs if reference_run.outputs is not None), None)
