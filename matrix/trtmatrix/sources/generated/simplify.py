"""The plans that are one step simpler than a given plan. `hunt` reduces a failing graph by trying them in turn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from trtmatrix.sources.generated.build import GraphDraft
from trtmatrix.sources.generated.choices import UnfitError
from trtmatrix.sources.generated.draft import Tensor
from trtmatrix.sources.generated.plan import GraphPlan, Step

#: Of the options before the one that was taken, this many are tried.
_SIMPLER_OPTIONS = 2


def simpler_plans(plan: GraphPlan) -> Iterator[GraphPlan]:
    """Yield valid plans with fewer nodes, and then with simpler types, sizes and attributes."""
    draft = GraphDraft.of(plan)
    seen = {plan.model_dump_json()}
    for candidate in (*_with_fewer_nodes(plan, draft.tensors), *_with_simpler_choices(plan, draft)):
        with suppress(UnfitError):
            # Replaying it records the options that it really takes.
            replayed = candidate.model_copy(update={"steps": tuple(GraphDraft.of(candidate).steps)})
            if replayed.steps and (text := replayed.model_dump_json()) not in seen:
                seen.add(text)
                yield replayed


def _with_fewer_nodes(plan: GraphPlan, tensors: Mapping[str, Tensor]) -> Iterator[GraphPlan]:
    count = len(plan.steps)
    runs = [range(start, start + size) for size in (1, 2) for start in reversed(range(count - size + 1))]
    yield from (_only(plan, [plan.steps[position] for position in run], tensors) for run in runs if len(run) < count)
    for gone in reversed(plan.steps):
        others = [step for step in plan.steps if step is not gone]
        yield _only(plan, others, tensors)
        bypassed = [
            step.model_copy(update={"source": gone.source}) if step.source == gone.name else step for step in others
        ]
        first = {name: label for name, label in gone.choices.items() if _describes_input(name)}
        yield _only(
            plan, [step if step.source else _with_choices(step, first | step.choices) for step in bypassed], tensors
        )


def _describes_input(choice: str) -> bool:
    return choice in ("type", "rank") or choice.startswith("size ")


def _with_choices(step: Step, choices: Mapping[str, str]) -> Step:
    return step.model_copy(update={"choices": dict(choices)})


def _only(plan: GraphPlan, steps: list[Step], tensors: Mapping[str, Tensor]) -> GraphPlan:
    """A node whose first input is gone gets a new input of the same type and shape."""
    names, kept = {step.name for step in steps}, []
    for step in steps:
        if step.source and step.source.partition("_")[0] not in names:
            gone = tensors[step.source]
            sizes = {f"size {axis}": str(size) for axis, size in enumerate(gone.shape)}
            choices = step.choices | sizes | {"type": gone.dtype, "rank": str(gone.rank)}
            kept.append(step.model_copy(update={"source": None, "choices": choices}))
        else:
            kept.append(step)
    return plan.model_copy(update={"steps": tuple(kept)})


def _with_simpler_choices(plan: GraphPlan, draft: GraphDraft) -> Iterator[GraphPlan]:
    yield plan.model_copy(update={"dynamic": "none"})
    for position, (step, offered) in enumerate(zip(draft.steps, draft.offered, strict=True)):
        yield plan.with_step(position, step.model_copy(update={"is_output": False}))
        for name, label in step.choices.items():
            for simpler in offered[name][: min(offered[name].index(label), _SIMPLER_OPTIONS)]:
                yield plan.with_step(position, _with_choices(step, step.choices | {name: simpler}))
