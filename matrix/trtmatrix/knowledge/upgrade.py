"""Compares two targets on the same exports. `trtmatrix upgrade` and the site's Upgrade page share these rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from trtmatrix.enums import Outcome
from trtmatrix.knowledge.changes import Change, Kind, describe
from trtmatrix.knowledge.latency import describe_slowdown, is_slower, latency_of
from trtmatrix.store.records import CellId, Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import FailureSignature, Shift, failure_signature, shift


class Effect(StrEnum):
    """What an upgrade does to one export, in the order in which the effects are shown."""

    BREAKS = "breaks"
    FIXED = "fixed"
    SLOWER = "slower"
    DIFFERENT = "different"
    UNKNOWN = "unknown"
    FAILS_ON_BOTH = "fails-on-both"
    UNCHECKED = "unchecked"
    HOLDS = "holds"

    @property
    def heading(self) -> str:
        return _HEADINGS[self]


_HEADINGS = {
    Effect.BREAKS: "Breaks",
    Effect.FIXED: "Fixed",
    Effect.SLOWER: "Slower",
    Effect.DIFFERENT: "Fails on both, in different ways",
    Effect.UNKNOWN: "Cannot tell",
    Effect.FAILS_ON_BOTH: "Fails on both",
    Effect.UNCHECKED: "Builds on both, numbers not checked",
    Effect.HOLDS: "Passes on both",
}
_KINDS = {
    Effect.BREAKS: Kind.REGRESSED,
    Effect.FIXED: Kind.FIXED,
    Effect.SLOWER: Kind.SLOWER,
    Effect.DIFFERENT: Kind.CHANGED_CAUSE,
}


def cause_of(verdict: Attempt) -> FailureSignature:
    """Releases word one failure differently, so between them the message only says whether an operator is missing."""
    signature = failure_signature(verdict)
    if verdict.outcome is Outcome.FAIL and not verdict.silent:
        return signature._replace(cause="missing operator" if verdict.unsupported else "")
    return signature


def effect_of(found: Shift, *, same_cause: bool, slower: bool) -> Effect:
    """`same_cause` says that the `cause_of` one verdict matches that of the other."""
    if found is Shift.FAILS_ON_BOTH and not same_cause:
        return Effect.DIFFERENT
    return Effect.SLOWER if slower and found in (Shift.HOLDS, Shift.UNCHECKED) else Effect(found.value)


class Pair(NamedTuple):
    """One export on the old target and on the new one."""

    effect: Effect
    before: Result
    after: Result
    #: The two verdicts that the effect is about.
    old: Attempt
    new: Attempt

    @property
    def is_compared(self) -> bool:
        """An export that failed reached neither target, so it says nothing about the upgrade."""
        return self.effect is not Effect.UNKNOWN and bool(self.before.attempts and self.after.attempts)

    @property
    def is_timed(self) -> bool:
        return bool(latency_of(self.before) and latency_of(self.after)) and self.before.gpu == self.after.gpu

    @property
    def transition(self) -> str:
        """Such as ``pass -> fail at build``."""
        if self.effect is Effect.SLOWER and self.old.latency and self.new.latency:
            return describe_slowdown(self.old.latency, self.new.latency)
        return f"{describe(self.old)} -> {describe(self.new)}"

    @property
    def change(self) -> Change | None:
        """The pair as `diff` would report it. None if nothing is known to have changed."""
        kind = _KINDS.get(self.effect)
        return Change(kind, "target", self.after, self.new, self.before, self.old) if kind else None


def compare_pair(before: Result, after: Result) -> Pair:
    old, new = before.target_verdict or before.verdict, after.target_verdict or after.verdict
    first, second = latency_of(before), latency_of(after)
    slower = bool(first and second and before.gpu == after.gpu and is_slower(first, second))
    effect = effect_of(shift(old, new), same_cause=cause_of(old).matches(cause_of(new)), slower=slower)
    # If the export or the model itself is wrong, an engine that matches the file does not make the model work.
    if effect not in (Effect.BREAKS, Effect.UNKNOWN) and after.outcome.is_failure and not new.outcome.is_failure:
        return Pair(Effect.FAILS_ON_BOTH, before, after, before.verdict, after.verdict)
    return Pair(effect, before, after, old, new)


def compare_targets(old: Iterable[Result], new: Iterable[Result]) -> list[Pair]:
    """Pair the results of each export, on the same GPU if there is one. The pairs are sorted by effect."""
    sides: defaultdict[CellId, tuple[list[Result], list[Result]]] = defaultdict(lambda: ([], []))
    for side, results in enumerate((old, new)):
        for result in results:
            sides[result.cell._replace(column="", gpu=None)][side].append(result)
    pairs = []
    for befores, afters in sides.values():
        possible = [(before, after) for before in befores for after in afters]
        alike = [(before, after) for before, after in possible if before.gpu == after.gpu]
        pairs += [compare_pair(*each) for each in alike or possible[:1]]
    return sorted(pairs, key=lambda pair: list(Effect).index(pair.effect))
