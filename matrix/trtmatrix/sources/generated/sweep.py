"""The operator sweep: models of one node that cover the types, ranks, attributes and opsets of each operator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple

import onnx

from trtmatrix.files import digest
from trtmatrix.sources.generated.choices import CoveringChooser, Taken, UnfitError
from trtmatrix.sources.generated.draft import RUN_TIME, NodeDraft
from trtmatrix.sources.generated.plan import DYNAMIC_AXES, GraphPlan, Step
from trtmatrix.sources.generated.recipes.registry import all_recipes, complete

#: TensorRT and ONNX Runtime read no older opset. The newest is fixed, so that a newer onnx gives the same models.
OPSETS = range(7, 30)
#: Real models have these opsets, so they are chosen more often.
_USUAL_OPSETS = range(11, 24)
#: A recipe with few options repeats itself, and gets fewer models than it asks for.
_TRIES_PER_MODEL = 4


class SweepModel(NamedTuple):
    #: The operator and a hash of the plan. So a name never comes to mean another graph.
    name: str
    plan: GraphPlan
    #: The options that it shows for certain. Empty if it has a rare type.
    covers: frozenset[Taken]


def opsets_of(operator: str) -> list[int]:
    """Return the first opset of each version of the operator."""
    schemas = {opset: onnx.defs.get_schema(operator, opset) for opset in OPSETS if onnx.defs.has(operator, opset)}
    firsts = {each.since_version: opset for opset, each in reversed(schemas.items()) if not each.deprecated}
    return sorted(firsts.values())


def models_of(operator: str) -> list[SweepModel]:
    """Return the operator's models in a random order. They do not depend on those of other operators."""
    random, counts, found = Random(operator), Counter[tuple[Taken, Taken]](), dict[str, SweepModel]()
    opsets, wanted = opsets_of(operator), all_recipes()[operator].models
    for _ in range(_TRIES_PER_MODEL * wanted if opsets else 0):
        chooser = CoveringChooser(random, counts)
        opset = chooser.choose("opset", opsets, [2 if each in _USUAL_OPSETS else 1 for each in opsets])
        try:
            node = complete(NodeDraft("y", operator, opset, chooser))
        except UnfitError:
            chooser.count([("opset", str(opset))] * 3)
            continue
        dynamic = chooser.choose("dynamic", DYNAMIC_AXES, (6, 2, 1, 1))
        # A model that is refused for its type says nothing about its other options.
        chooser.count(node.rare_types or chooser.covered)
        choices = {name: label for name, label in chooser.taken.items() if name not in ("opset", "dynamic")}
        plan = GraphPlan(opset=opset, steps=(Step(name="y", operator=operator, choices=choices),), dynamic=dynamic)
        name = f"{operator}-{digest(opset, choices, dynamic)[:6]}"
        found[name] = SweepModel(name, plan, frozenset(_covered(node, chooser.covered)))
        if len(found) == wanted:
            break
    return sorted(found.values(), key=lambda _: random.random())


def _covered(node: NodeDraft, taken: Sequence[Taken]) -> Iterable[Taken]:
    """A run-time input in the place of a usual constant is often refused too."""
    unusual = [(name, kind) for name, kind in taken if kind == RUN_TIME and name in node.usual_constants]
    return () if node.rare_types else unusual or taken


def sweep(operators: Iterable[str] | None = None) -> list[SweepModel]:
    return interleaved([models_of(operator) for operator in operators or all_recipes()])


def sample_of(models: Sequence[SweepModel]) -> Iterator[SweepModel]:
    """Yield few of one operator's models, which together take each option, apart from the rare types."""
    left = {option for model in models for option in model.covers}
    while left:
        yield (best := max(models, key=lambda model: len(model.covers & left)))
        left -= best.covers


def interleaved(groups: Sequence[Sequence[SweepModel]]) -> list[SweepModel]:
    """Order the models so that any beginning has the same share of each group."""
    placed = [((number + 0.5) / len(group), model) for group in groups for number, model in enumerate(group)]
    return [model for _, model in sorted(placed, key=lambda each: each[0])]
