"""What the releases that were tried say about when a failure came or went."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from trtmatrix.enums import Outcome, Stage
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt

GOOD = "good"


class Step(NamedTuple):
    """One release that was tried."""

    name: str
    version: str
    verdict: Attempt
    result: Result

    @property
    def title(self) -> str:
        return f"{self.name} ({self.version})" if self.version else self.name


class Transition(NamedTuple):
    """Two releases that differ, with none between them that could be tested."""

    before: Step
    after: Step
    #: The names of those between.
    between: list[str]

    @property
    def kind(self) -> Literal["broke", "fixed", "changed"]:
        if self.after.verdict.outcome.is_success:
            return "fixed"
        return "broke" if self.before.verdict.outcome.is_success else "changed"

    @property
    def sentence(self) -> str:
        before, after = self.before, self.after
        if self.kind == "broke":
            text = f"Last {_good(before, 'good')}. First bad: {after.title}, {_bad(after)}."
        elif self.kind == "fixed":
            text = f"Last bad: {before.title}, {_bad(before)}. First {_good(after, 'fixed')}."
        else:
            text = f"The failure changes: {before.title} is a {_bad(before)}, and {after.title} a {_bad(after)}."
        return text + (
            f" The change may lie in {', '.join(self.between)}, which gave no answer." if self.between else ""
        )


@dataclass
class History:
    """The releases of one product, oldest first."""

    product: str
    names: list[str]
    #: What was held still.
    held: str = ""
    steps: dict[int, Step] = field(default_factory=dict)

    @property
    def states(self) -> dict[int, str | None]:
        deepest = deepest_failure(step.verdict for step in self.steps.values())
        return {position: state(step.verdict, deepest) for position, step in sorted(self.steps.items())}

    @property
    def answers(self) -> list[Step]:
        return [self.steps[position] for position, found in self.states.items() if found]

    @property
    def turns(self) -> list[Transition]:
        known = [(position, found) for position, found in self.states.items() if found]
        return [
            Transition(self.steps[low], self.steps[high], self.names[low + 1 : high])
            for (low, before), (high, after) in pairwise(known)
            if before != after
        ]

    @property
    def is_monotonic(self) -> bool:
        return sum(turn.kind != "changed" for turn in self.turns) <= 1

    @property
    def is_conclusive(self) -> bool:
        """Engines that were only built may still be wrong, so they cannot show that all is well."""
        answers = self.answers
        is_telling = all(step.verdict.outcome not in (Outcome.BUILT, Outcome.RAN) for step in answers)
        return bool(self.turns) or (len(answers) > 1 and is_telling)

    @property
    def sentences(self) -> list[str]:
        answers = self.answers
        if self.turns:
            warning = ["The history is not monotonic: it changes more than once."] * (not self.is_monotonic)
            return [*warning, *(turn.sentence for turn in self.turns)]
        if len(answers) < 2:
            return [f"Only {answers[0].title} gave an answer." if answers else "No release could be tested."]
        tried = f"all {len(answers)} releases that gave an answer, from {answers[0].title} to {answers[-1].title}"
        if answers[0].verdict.outcome.is_failure:
            return [f"No change: it fails at {answers[0].verdict.stage} on {tried}."]
        if self.is_conclusive:
            return [f"No change: it passes on {tried}."]
        return [f"No failure was seen on {tried}. The numbers were not checked, so wrong ones would not show."]


def deepest_failure(verdicts: Iterable[Attempt]) -> Stage | None:
    stages = [verdict.stage for verdict in verdicts if verdict.outcome.is_failure and verdict.stage]
    return max(stages, key=lambda stage: stage.order, default=None)


def state(verdict: Attempt, deepest: Stage | None) -> str | None:
    """Return the stage of a failure, or `GOOD`. A success that never reached the failing stage is no answer."""
    if verdict.outcome.is_failure:
        return verdict.stage
    return GOOD if verdict.outcome.is_success and (deepest is None or verdict.cleared(deepest)) else None


def _good(step: Step, praise: str) -> str:
    """Only a pass is called good or fixed."""
    if step.result.trigger_absent:
        return f"without the failure: {step.title}, whose file lacks the operator that triggers it, which is no fix"
    if step.verdict.outcome is Outcome.PASS:
        return f"{praise}: {step.title}"
    verb = "builds" if step.verdict.outcome is Outcome.BUILT else "runs"
    return f"that {verb} it: {step.title}, where the numbers were not checked"


def _bad(step: Step) -> str:
    return f"{step.verdict.outcome} at {step.verdict.stage}"
