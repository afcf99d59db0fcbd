"""Compares `predict` with the real verdicts of random graphs, which the conditions were not derived from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import print_heading, print_row
from trtmatrix.config.catalog import load_catalog
from trtmatrix.graph.node_features import features_of_nodes
from trtmatrix.knowledge.failure_groups import failure_of
from trtmatrix.knowledge.prediction import combined, measured_target, predict_node, shipped_conditions
from trtmatrix.runner.executor import CellOptions
from trtmatrix.runner.matrix import Plan
from trtmatrix.session import Session
from trtmatrix.sources.generated.build import build
from trtmatrix.sources.generated.plan import GraphPlan
from trtmatrix.sources.generated.random_graphs import random_plan
from trtmatrix.sources.generated.source import GeneratedSource
from trtmatrix.store.records import ModelId, Result
from trtmatrix.store.store import Store


def measure(folder: Path, names: Sequence[str], seed: int, graphs: int, jobs: int | None, *, only_stored: bool) -> None:
    """The graphs are those of `hunt`, except that no known failure is avoided."""
    plans = {f"random-{seed}-{number}": plan for number in range(graphs) if (plan := random_plan(seed, number)).steps}
    store, catalog = Store(folder), load_catalog()
    if not only_stored:
        sources = [GeneratedSource(ModelId(case=name), plan, is_strict=True) for name, plan in plans.items()]
        with Session(catalog, jobs=jobs) as session:
            options = CellOptions(defer_confirmation=True)
            session.run_matrix(Plan(sources, catalog.select_targets(names), cell_options=options), store)
    cells = [each for each in store.latest().values() if each.case in plans and each.attempts and each.is_conclusive]
    print_heading("Target", "GPU", "Graphs", "Fail", "Foreseen", "False alarms", "Unknown, of those that work")
    for target, gpu in dict.fromkeys((each.target, each.gpu) for each in cells):
        own = [each for each in cells if (each.target, each.gpu) == (target, gpu) and not each.verdict.is_models_fault]
        counts = Counter((bool(failure_of(each.verdict)), _predicted(each, plans[each.case])) for each in own)
        failing = sum(count for (fails, _), count in counts.items() if fails)
        shares = (
            (counts[True, "problem"], failing),
            *((counts[False, kind], len(own) - failing) for kind in ("problem", "unknown")),
        )
        print_row(
            target,
            gpu or "none",
            len(own),
            failing,
            *(f"{part} ({part / max(whole, 1):.1%})" for part, whole in shares),
        )


def _predicted(cell: Result, plan: GraphPlan) -> str:
    conditions = shipped_conditions()
    if not (release := measured_target(conditions, cell.observed.product, cell.observed.version)):
        return "unknown"
    nodes = features_of_nodes(build(plan).model)
    verdict = combined(release, (predict_node(conditions, release, each.operator, each.features) for each in nodes))
    return verdict if verdict in ("ok", "unknown") else "problem"
