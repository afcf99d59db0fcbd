"""How a generated graph becomes an export."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import onnx
from pydantic import TypeAdapter

from trtmatrix.enums import SWEEP, Outcome, Stage
from trtmatrix.export.cache import ExportCache
from trtmatrix.export.finalize import finalize_small_graph
from trtmatrix.export.manifest import MODEL, Export, Finalized, Manifest
from trtmatrix.export.service import ExportService
from trtmatrix.files import code_digest, digest, write_atomically
from trtmatrix.graph.node_features import features_of_nodes
from trtmatrix.reference.runtimes import Runtime
from trtmatrix.sources.generated import sweep
from trtmatrix.sources.generated.build import build
from trtmatrix.sources.generated.choices import UnfitError
from trtmatrix.sources.generated.plan import GraphPlan
from trtmatrix.sources.generated.recipes.registry import all_recipes
from trtmatrix.sources.generated.validity import check_graph, instability
from trtmatrix.store.records import ExportInfo, ModelId
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker import channel

_PLANS = TypeAdapter(dict[str, GraphPlan])


@dataclass(frozen=True)
class GeneratedSource:
    label: ModelId
    plan: GraphPlan
    #: Skip the graph unless both reference runtimes agree on it and it is numerically stable.
    is_strict: bool = False

    def make(self, export_service: ExportService) -> Export:
        key = self.plan.model_dump(), self.is_strict, generator_code()
        return export_service.get_or_create(self.label, key, lambda folder: self.write(export_service, folder))

    def write(self, export_service: ExportService, folder: Path) -> Manifest:
        """Write the model and its tensors into an empty folder."""
        plan = self.plan.model_dump()
        return export_service.finalize(self.label, folder, write_export, plan=plan, is_strict=self.is_strict)


@cache
def generator_code() -> str:
    return code_digest("sources/generated/**/*.py")


def sweep_sources(*, sample: bool = False) -> list[GeneratedSource]:
    """The sample has few models, which take each option of each operator apart from the rare types."""
    file = ExportCache().root / f"sweep-{digest(generator_code(), onnx.__version__, sample)}" / "plans.json"
    try:
        plans = _PLANS.validate_json(file.read_bytes())
        os.utime(file.parent)  # `trtmatrix clean` goes by this.
    except (OSError, ValueError):
        groups = [sweep.models_of(operator) for operator in all_recipes()]
        models = sweep.interleaved([list(sweep.sample_of(group)) for group in groups] if sample else groups)
        plans = {each.name: each.plan for each in models}
        with suppress(OSError):
            write_atomically(file, _PLANS.dump_json(plans).decode())
    return [GeneratedSource(ModelId(suite=SWEEP, case=f"{SWEEP}/{name}"), plan) for name, plan in plans.items()]


def write_export(folder: str, runtimes: list[Runtime], plan: dict[str, Any], is_strict: bool) -> dict[str, Any]:
    """The ONNX worker runs this. A graph that may be invalid is `skipped`, and no target gets it."""
    path, steps = Path(folder, MODEL), GraphPlan(**plan)
    channel.enter(Stage.VERIFY)
    try:
        graph = build(steps)
        reference = check_graph(graph, path, runtimes, may_widen=not is_strict)
        if is_strict and not (reference.outputs and reference.is_confirmed):
            raise UnfitError(reference.problem or "only ONNX Runtime gives its outputs")
        if is_strict and reference.outputs and (problem := instability(graph, path, reference.outputs)):
            raise UnfitError(problem)
    except UnfitError as error:
        message = f"the generated graph is not used: {' '.join(str(error).split())}"
        verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.VERIFY, message=message)
        return Finalized(facts=ExportInfo(verdict=verdict)).model_dump()
    operators = tuple(dict.fromkeys(steps.operators))
    finalized = finalize_small_graph(Path(folder), graph.model, graph.samples, reference.outputs, triggers=operators)
    notes = ("The reference rests on ONNX Runtime alone.",) if reference.outputs and not reference.is_confirmed else ()
    finalized = finalized.with_verdict(message=reference.problem, notes=notes)
    features = next(features_of_nodes(graph.model)).features if len(steps.steps) == 1 else {}
    return finalized.with_facts(features=features).model_dump()
