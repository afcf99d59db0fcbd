"""Reads the results of a bisection: in which release a failure came or went, and which side is to blame."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, permutations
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
    #: The exporter or the target that stayed the same during the search.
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
    def transitions(self) -> list[Transition]:
        known = [(position, found) for position, found in self.states.items() if found]
        return [
            Transition(self.steps[low], self.steps[high], self.names[low + 1 : high])
            for (low, before), (high, after) in pairwise(known)
            if before != after
        ]

    @property
    def is_monotonic(self) -> bool:
        return sum(transition.kind != "changed" for transition in self.transitions) <= 1

    @property
    def is_conclusive(self) -> bool:
        """An engine that was only built may still be wrong, so it cannot show that a release is good."""
        answers = self.answers
        is_telling = all(step.verdict.outcome not in (Outcome.BUILT, Outcome.RAN) for step in answers)
        return bool(self.transitions) or (len(answers) > 1 and is_telling)

    @property
    def sentences(self) -> list[str]:
        answers = self.answers
        if self.transitions:
            warning = ["The history is not monotonic: it changes more than once."] * (not self.is_monotonic)
            return [*warning, *(transition.sentence for transition in self.transitions)]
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


def _good(step: Step, word: str) -> str:
    """Only a pass is called good or fixed."""
    if step.result.trigger_absent:
        return f"without the failure: {step.title}. That is no fix, since its export lacks the failing operator"
    if step.verdict.outcome is Outcome.PASS:
        return f"{word}: {step.title}"
    verb = "builds" if step.verdict.outcome is Outcome.BUILT else "runs"
    return f"that {verb} it: {step.title}, where the numbers were not checked"


def _bad(step: Step) -> str:
    return f"{step.verdict.outcome} at {step.verdict.stage}"


class Blame(NamedTuple):
    #: None if nothing failed, or the cells cannot tell.
    side: Literal["exporter", "target", "model"] | None
    sentence: str


def blame(results: Sequence[Result]) -> list[Blame]:
    """An exporter, the model and a target can each have a fault, so there may be several answers."""
    found = []
    failed_exports = {each.exporter: each.verdict for each in results if each.blame == "torch"}
    if failed_exports:
        failures = ", ".join(
            f"{name} ({verdict.outcome} at {verdict.stage})" for name, verdict in failed_exports.items()
        )
        found.append(Blame("exporter", f"The exporter is to blame, before any target sees the file: {failures}."))
    if own := next((each for each in results if each.blame == "model"), None):
        found.append(Blame("model", f"The model itself is to blame: {own.message}."))
    others = [each for each in results if each.exporter not in failed_exports and each.blame != "model"]
    verdicts = [(each, each.target_verdict) for each in others if each.target_verdict]
    deepest = deepest_failure(verdict for _, verdict in verdicts)
    if deepest is not None:
        states = [(result, state(verdict, deepest)) for result, verdict in verdicts]
        found.append(_between([(result, each == GOOD) for result, each in states if each]))
    return found or [Blame(None, "No cell failed, so there is nothing to blame.")]


def _between(cells: list[tuple[Result, bool]]) -> Blame:
    pairs = [(good, bad) for (good, works), (bad, too) in permutations(cells, 2) if works and not too]
    by_target = next(((good, bad) for good, bad in pairs if good.exporter == bad.exporter), None)
    by_exporter = next(((good, bad) for good, bad in pairs if good.column == bad.column), None)
    if by_target and by_exporter:
        bad = by_exporter[1]
        return Blame(
            None,
            f"The cells cannot tell which side is to blame: the failure needs both, as with {bad.exporter} on"
            f" {bad.column}. Changing either one avoids the failure.",
        )
    if by_target:
        good, bad = by_target
        return Blame(
            "target", f"The target is to blame: one file from {bad.exporter} fails on {bad.column}, not {good.column}."
        )
    if by_exporter:
        good, bad = by_exporter
        return Blame(
            "exporter",
            f"The exporter makes the difference: {bad.column} fails on the file from {bad.exporter}, and not on that"
            f" from {good.exporter}. The failing file works on no target that was tried.",
        )
    return Blame(
        None,
        "The cells cannot tell which side is to blame: no single change of exporter or target avoids the failure."
        " Add others with --exporter and --target.",
    )
