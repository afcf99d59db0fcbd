"""What changed since the results before: regressed, fixed, changed cause, new, flaky, slower."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from trtmatrix.analysis.causes import cause
from trtmatrix.analysis.latency import describe_slowdown, is_slower, latency_of
from trtmatrix.store.records import Attempt, CellId, Result
from trtmatrix.vocabulary import Outcome, Stage

Side = Literal["exporter", "target"]
SIDES: tuple[Side, ...] = ("exporter", "target")


class Kind(StrEnum):
    """In the order in which a maintainer wants to read them."""

    REGRESSED = "regressed"
    CHANGED_CAUSE = "changed-cause"
    FLAKY = "flaky"
    SLOWER = "slower"
    FIXED = "fixed"
    #: The first finding of a cell, or a failure at a stage that the cell had never reached.
    NEW = "new"

    @property
    def label(self) -> str:
        return self.replace("-", " ")


class Change(NamedTuple):
    """One side of one cell. A cell has two changes if its exporter and its target both changed."""

    kind: Kind
    side: Side
    after: Result
    #: The verdict of that side now.
    new: Attempt
    #: The result that it was held against, and its verdict. None for `new`, and may be for `flaky`.
    before: Result | None = None
    old: Attempt | None = None

    @property
    def cell(self) -> CellId:
        return self.after.cell

    @property
    def transition(self) -> str:
        """Such as ``pass -> fail at build``."""
        if self.kind is Kind.FLAKY:
            return ", then ".join(map(describe, self.after.attempts))
        if self.kind is Kind.SLOWER and self.old and self.old.latency and self.new.latency:
            return describe_slowdown(self.old.latency, self.new.latency)
        return f"{describe(self.old)} -> {describe(self.new)}" if self.old else describe(self.new)

    @property
    def failure(self) -> Attempt | None:
        """The failure that came or went. None if there is none on either side."""
        if self.kind is Kind.FLAKY:
            return next((each for each in self.after.attempts if each.outcome.is_failure), None)
        return next((each for each in (self.new, self.old) if each and each.outcome.is_failure), None)


class Group(NamedTuple):
    """Changes of one kind that have one cause."""

    kind: Kind
    #: That of the first change. The others differ from it only in names and numbers.
    failure: Attempt | None
    changes: list[Change]


def describe(attempt: Attempt) -> str:
    """Such as ``pass`` or ``crash at build``."""
    return f"{attempt.outcome} at {attempt.stage}" if attempt.outcome.is_failure else str(attempt.outcome)


def changes(before: Iterable[Result], after: Iterable[Result]) -> list[Change]:
    """Hold each cell of `after` against what `before`, oldest first, last found out about it.

    `error` and `skipped` find out nothing. So they are never a change, and they hide none that comes later.
    """
    newest = newest_tested(after)
    pasts = {cell: _Past() for cell in newest}
    for result in before:
        if past := pasts.get(result.cell):
            past.add(result)
    found = [change for cell, result in newest.items() for change in pasts[cell].changes_to(result)]
    return sorted(found, key=lambda change: list(Kind).index(change.kind))


def newest_tested(results: Iterable[Result]) -> dict[CellId, Result]:
    """Return the newest result that tested each cell, or if none did, the newest of all."""
    newest: dict[CellId, Result] = {}
    for result in results:
        if result.cell not in newest or _supersedes(result, newest[result.cell]):
            newest[result.cell] = result
    return newest


def group_by_cause(found: Iterable[Change]) -> list[Group]:
    """Gather changes so that one cause reads as one item. Within a kind, failures and large groups come first."""
    members: dict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in found:
        members[change.kind, change.failure and cause(change.failure)].append(change)
    groups = [Group(each[0].kind, each[0].failure, each) for each in members.values()]
    return sorted(groups, key=lambda group: (list(Kind).index(group.kind), group.failure is None, -len(group.changes)))


def baselines(results: Iterable[Result]) -> list[Result]:
    """Return those of `results` that a later run may be held against. The rest can go without changing any diff."""
    kept: dict[CellId, list[Result]] = defaultdict(list)
    for result in results:
        own = kept[result.cell]
        own.append(result)
        known = _Past.of(own).standing()
        # Overruled on both sides is not enough: it may be all that overrules one side of another that stays.
        for candidate in own[:]:
            rest = [each for each in own if each is not candidate]
            if _Past.of(rest).standing() == known:
                own[:] = rest
    return [result for own in kept.values() for result in own]


class _Finding(NamedTuple):
    result: Result
    verdict: Attempt


@dataclass
class _Past:
    """What is known of one cell."""

    #: For each side, oldest first, the findings that no later one has overruled. A night that stopped at `built`
    #: says nothing about `compare`, so the finding before it stays.
    findings: dict[Side, list[_Finding]] = field(default_factory=lambda: {side: [] for side in SIDES})
    tested: Result | None = None
    timed: Result | None = None

    @classmethod
    def of(cls, results: Iterable[Result]) -> _Past:
        past = cls()
        for result in results:
            past.add(result)
        return past

    def add(self, result: Result) -> None:
        self.tested = result if _is_tested(result) else self.tested
        self.timed = result if latency_of(result) else self.timed
        for side, verdict in _findings(result):
            if not (side == "target" and result.flaky):
                new = _Finding(result, verdict)
                self.findings[side] = [old for old in self.findings[side] if not _overrules(new, old)] + [new]

    def standing(self) -> object:
        """Return a value that is equal for two pasts in which the same results stand."""
        return (
            [[id(finding.result) for finding in self.findings[side]] for side in SIDES],
            id(self.tested),
            id(self.timed),
        )

    def changes_to(self, result: Result) -> Iterator[Change]:
        found = [change for side, new in _findings(result) if (change := self._compare(side, result, new))]
        yield from found
        if not found and self.tested is None and result.outcome.is_success:
            yield Change(Kind.NEW, "target" if result.attempts else "exporter", result, result.verdict)
        if self.timed and (old := latency_of(self.timed)) and (new := latency_of(result)) and is_slower(old, new):
            verdict = result.attempts[result.chosen]
            yield Change(Kind.SLOWER, "target", result, verdict, self.timed, self.timed.target_verdict)

    def _compare(self, side: Side, result: Result, new: Attempt) -> Change | None:
        earlier = self.findings[side][::-1]
        if side == "target" and result.flaky:
            if self.tested and (result.reused or _made(result) == _made(self.tested)):
                return None  # It was reported when it was made.
            return Change(Kind.FLAKY, side, result, new, *(earlier[0] if earlier else (None, None)))
        if new.outcome.is_success:
            gone = (old for old in earlier if old.verdict.outcome.is_failure and _overrules(_Finding(result, new), old))
            return next((Change(Kind.FIXED, side, result, new, *old) for old in gone), None)
        for old in earlier:
            if old.verdict.outcome.is_failure:
                return None if cause(old.verdict) == cause(new) else Change(Kind.CHANGED_CAUSE, side, result, new, *old)
            if _got_through(old.verdict, new.stage):
                return Change(Kind.REGRESSED, side, result, new, *old)
        return Change(Kind.NEW, side, result, new)


def _findings(result: Result) -> Iterator[tuple[Side, Attempt]]:
    verdicts = (result.export.verdict if result.export else None, result.target_verdict)
    for side, verdict in zip(SIDES, verdicts, strict=True):
        if verdict and verdict.outcome.is_finding:
            yield side, verdict


def _made(result: Result) -> tuple[str, list[tuple[str, Outcome]]]:
    """Tell one result of a cell from another, also where a copy lacks the logs."""
    return result.run, [(attempt.date, attempt.outcome) for attempt in result.attempts]


def _is_tested(result: Result) -> bool:
    """A good export alone does not make a cell tested."""
    return any(side == "target" or verdict.outcome.is_failure for side, verdict in _findings(result))


def _supersedes(new: Result, old: Result) -> bool:
    """A good export alone does supersede a failed one."""
    return _is_tested(new) or not _is_tested(old) or (old.blame == "torch" and any(_findings(new)))


def _got_through(verdict: Attempt, stage: Stage | None) -> bool:
    if stage in (Stage.VERIFY, Stage.COMPARE):  # `ran` had no numbers to hold its own against.
        return verdict.outcome is Outcome.PASS
    return stage is None or verdict.cleared(stage)


def _overrules(new: _Finding, old: _Finding) -> bool:
    if new.verdict.outcome.is_failure:
        return True
    if old.verdict.outcome.is_failure:
        return _got_through(new.verdict, old.verdict.stage) and not new.result.trigger_absent
    return new.verdict.outcome is old.verdict.outcome or _got_through(new.verdict, old.verdict.stage)
