"""Compares a night with earlier results: regressed, fixed, changed cause, case edited, new, flaky, slower."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import takewhile
from typing import Literal, NamedTuple

from trtmatrix.enums import Outcome
from trtmatrix.knowledge.latency import describe_slowdown, is_slower, latency_of
from trtmatrix.store.records import CellId, Result, newest_conclusive
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import Shift, ended_alike, shift

Side = Literal["exporter", "target"]
SIDES: tuple[Side, ...] = ("exporter", "target")


class Kind(StrEnum):
    """In the order in which a maintainer wants to read them."""

    REGRESSED = "regressed"
    CHANGED_CAUSE = "changed-cause"
    FLAKY = "flaky"
    SLOWER = "slower"
    FIXED = "fixed"
    #: The verdict changed together with the case or the test, so the software under test may well be the same.
    EDITED = "case-edited"
    #: The first conclusive result of a cell, or a failure at a stage that the cell had never reached.
    NEW = "new"

    @property
    def label(self) -> str:
        return self.replace("-", " ")


class Change(NamedTuple):
    """One side of one cell. A cell has two changes if its exporter and its target both changed."""

    kind: Kind
    side: Side
    after: Result
    #: The side's new verdict.
    new: Attempt
    #: The result that it was compared with, and its verdict. None for `new`, and sometimes for `flaky`.
    before: Result | None = None
    old: Attempt | None = None
    #: For `flaky`: the attempts that disagree, of one run or of the night's runs.
    attempts: tuple[Attempt, ...] = ()

    @property
    def cell(self) -> CellId:
        return self.after.cell

    @property
    def transition(self) -> str:
        """Such as ``pass -> fail at build``."""
        if self.kind is Kind.FLAKY:
            return ", then ".join(map(describe, self.attempts))
        if self.kind is Kind.SLOWER and self.old and self.old.latency and self.new.latency:
            return describe_slowdown(self.old.latency, self.new.latency)
        return f"{describe(self.old)} -> {describe(self.new)}" if self.old else describe(self.new)

    @property
    def failure(self) -> Attempt | None:
        """The failure that appeared or disappeared. None if neither verdict is a failure."""
        if self.kind is Kind.FLAKY:
            return next((each for each in self.attempts if each.outcome.is_failure), None)
        return next((each for each in (self.new, self.old) if each and each.outcome.is_failure), None)


class ChangeGroup(NamedTuple):
    """Changes of one kind that have one cause."""

    kind: Kind
    #: The failure of the first change. The other failures differ from it only in names and numbers.
    failure: Attempt | None
    changes: list[Change]

    @property
    def is_gone(self) -> bool:
        """Whether its failure is the old verdict, and no longer the new one."""
        return self.kind is not Kind.FLAKY and self.failure is not self.changes[0].new


def describe(attempt: Attempt) -> str:
    """Such as ``pass`` or ``crash at build``."""
    return f"{attempt.outcome} at {attempt.stage}" if attempt.outcome.is_failure else str(attempt.outcome)


class Changes(list[Change]):
    """The changes of a night, in the order of their kinds."""

    #: How many of its cells were tested, and how many of those had an earlier result to be compared with.
    tested = compared = 0


def changes(before: Iterable[Result], night: Iterable[Result], future: Collection[str] = ()) -> Changes:
    """Compare each cell's newest conclusive result of `night` with its last one in `before`. Both are oldest first.

    A rerun within the night is also compared with the earlier night, so it cannot hide a regression or look like a
    fix. Only a cell with no earlier night is compared with its first result of this night.
    `future` holds the ids of runs dated in the future. They may be newer than `night`, so no fix is based on them.
    """
    tonight: dict[CellId, list[Result]] = defaultdict(list)
    for result in night:
        tonight[result.cell].append(result)
    by_cell = {cell: _Baseline() for cell in tonight}
    for result in before:
        if baseline := by_cell.get(result.cell):
            baseline.add(result)
    found = Changes()
    for cell, results in tonight.items():
        tested = sum(result.is_conclusive for result in results)
        found.tested += tested > 0
        found.compared += tested > 1 or (tested > 0 and by_cell[cell].tested is not None)
        found += [
            change
            for change in by_cell[cell].changes_to(results)
            if not (change.kind is Kind.FIXED and change.before and change.before.run in future)
        ]
    found.sort(key=lambda change: list(Kind).index(change.kind))
    return found


def is_edited(before: Result, after: Result) -> bool:
    """Say whether the case or the test changed between two results of one cell."""
    old, new = before.export, after.export
    if old is None or new is None:
        return False
    if old.source and new.source:  # A new comment changes the source, but not the content that targets get.
        return old.source != new.source and not (old.content and old.content == new.content)
    # The first release stored no fingerprints. There, a new reuse key with the same software means an edit.
    is_same_software = (before.observed, old.versions) == (after.observed, new.versions)
    has_new_key = "" not in (before.key, after.key) and before.key != after.key
    return not (old.source or new.source) and is_same_software and has_new_key


def once_per_export(found: Iterable[Change]) -> list[Change]:
    """Keep one change of the exporter for each export. Many cells use one export, and each of them has that change."""
    distinct = {
        (each.kind, each.cell._replace(column="", gpu=None) if each.side == "exporter" else each.cell, each.side): each
        for each in found
    }
    return list(distinct.values())


def group_by_cause(found: Iterable[Change]) -> list[ChangeGroup]:
    """Return a group for each kind and cause. Within a kind, failures and large groups come first."""
    members: dict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in found:
        signature = change.failure and change.after.signature(change.failure)
        members[change.kind, change.failure is change.new, signature].append(change)
    groups = [ChangeGroup(each[0].kind, each[0].failure, each) for each in members.values()]
    return sorted(groups, key=lambda group: (list(Kind).index(group.kind), group.failure is None, -len(group.changes)))


def baselines(results: Iterable[Result]) -> list[Result]:
    """Return the results that a later run may be compared with. Deleting the others changes no diff."""
    kept: dict[CellId, list[Result]] = defaultdict(list)
    for result in results:
        kept[result.cell] = next_baselines(kept[result.cell], result)
    return [result for own in kept.values() for result in own]


def next_baselines(kept: Sequence[Result], result: Result) -> list[Result]:
    """Return the baselines of one cell after one more result."""
    own = [*kept, result]
    baseline = _Baseline.of(own)
    # A result that is replaced on both sides may still be needed, if it alone replaces one side of an older result.
    for candidate in [each for each in own if not baseline.holds(each)]:
        rest = [each for each in own if each is not candidate]
        if _Baseline.of(rest).contents() == baseline.contents():
            own = rest
    return own


class _SideResult(NamedTuple):
    result: Result
    verdict: Attempt


@dataclass
class _Baseline:
    """The earlier results of one cell that a new result is compared with."""

    #: For each side, oldest first, the conclusive verdicts that no later verdict has replaced. A night that stopped
    #: at `built` says nothing about `compare`, so the verdict before it stays.
    sides: dict[Side, list[_SideResult]] = field(default_factory=lambda: {side: [] for side in SIDES})
    #: The newest conclusive result, and the newest result with a latency.
    tested: Result | None = None
    timed: Result | None = None

    @classmethod
    def of(cls, results: Iterable[Result]) -> _Baseline:
        baseline = cls()
        for result in results:
            baseline.add(result)
        return baseline

    def add(self, result: Result) -> None:
        self.tested = result if result.is_conclusive else self.tested
        self.timed = result if latency_of(result) else self.timed
        for side, new in _conclusive_sides(result):
            if not (side == "target" and result.flaky):
                self.sides[side] = [old for old in self.sides[side] if not _replaces(new, old)] + [new]

    def holds(self, result: Result) -> bool:
        in_sides = (each.result is result for own in self.sides.values() for each in own)
        return self.tested is result or self.timed is result or any(in_sides)

    def contents(self) -> object:
        """Return a value that is equal for two baselines that hold the same result objects."""
        return [[id(each.result) for each in self.sides[side]] for side in SIDES], id(self.tested), id(self.timed)

    def changes_to(self, night: Sequence[Result]) -> Iterator[Change]:
        (newest,) = newest_conclusive(night).values()
        found = [change for side in SIDES if (change := self._compare_night(side, night))]
        yield from found
        if not found and self.tested is None and newest.outcome.is_success:
            yield Change(Kind.NEW, "target" if newest.attempts else "exporter", newest, newest.verdict)
        timed = self.timed or next(filter(latency_of, night), None)
        if timed and (old := latency_of(timed)) and (new := latency_of(newest)) and is_slower(old, new):
            kind = Kind.EDITED if is_edited(timed, newest) else Kind.SLOWER
            yield Change(kind, "target", newest, newest.attempts[newest.chosen], timed, timed.target_verdict)

    def _compare_night(self, side: Side, night: Sequence[Result]) -> Change | None:
        seen = [each for result in night for own, each in _conclusive_sides(result) if own == side]
        if len(seen) < 2:
            return self._compare(side, *seen[0]) if seen else None
        # A rerun that stops short of the failing stage does not undo the failure.
        failure = next((each for each in _Baseline.of(night).sides[side] if each.verdict.outcome.is_failure), None)
        last = seen[-1] if seen[-1].result.flaky else failure or seen[-1]
        change = self._compare(side, *last)
        if change is not None and change.kind is not Kind.NEW:
            return change
        earlier = list(takewhile(lambda each: each.result is not last.result, seen))
        if change is not None or not self.sides[side]:  # No earlier night says anything about it.
            unclear = (Shift.UNKNOWN, Shift.UNCHECKED)
            first = next((each for each in earlier if shift(each.verdict, last.verdict) not in unclear), None)
            within = _Baseline.of([first.result])._compare(side, *last) if first else None
            # A failure that appeared and disappeared within the night is not a fix.
            flipped = first is not None and any(_is_flip(each, first) for each in earlier[: earlier.index(first)])
            if within is not None and within.kind is not Kind.NEW and not flipped:
                return within
        if any(_is_flip(each, last) for each in earlier):
            return Change(Kind.FLAKY, side, *last, attempts=tuple(each.verdict for each in seen))
        # An earlier run's own attempts may have disagreed.
        flaky = (self._compare(side, *each) for each in earlier if side == "target" and each.result.flaky)
        return change or next(filter(None, flaky), None)

    def _compare(self, side: Side, result: Result, new: Attempt) -> Change | None:
        earlier = self.sides[side][::-1]
        if side == "target" and result.flaky:
            if self.tested and (result.reused or _identity(result) == _identity(self.tested)):
                return None  # An earlier night has already reported this result.
            flaky = Change(Kind.FLAKY, side, result, new, attempts=result.attempts)
            return flaky._replace(before=earlier[0].result, old=earlier[0].verdict) if earlier else flaky
        for before, old in earlier:
            transition = shift(old, new, trigger_absent=result.trigger_absent)
            # The first release recorded no reasons, so a reason that is known only now is no change.
            is_first_release = before.export is not None and not before.export.source
            comparable = new.model_copy(update={"reason": old.reason}) if is_first_release and new.reason else new
            if transition is Shift.FAILS_ON_BOTH and ended_alike(old, comparable):
                return None
            if transition in _KINDS:
                kind = Kind.EDITED if is_edited(before, result) else _KINDS[transition]
                return Change(kind, side, result, new, before, old)
        return Change(Kind.NEW, side, result, new) if new.outcome.is_failure else None


_KINDS = {Shift.BREAKS: Kind.REGRESSED, Shift.FIXED: Kind.FIXED, Shift.FAILS_ON_BOTH: Kind.CHANGED_CAUSE}


def _is_flip(old: _SideResult, new: _SideResult) -> bool:
    transition = shift(old.verdict, new.verdict, trigger_absent=new.result.trigger_absent)
    return transition in (Shift.BREAKS, Shift.FIXED) and not is_edited(old.result, new.result)


def _conclusive_sides(result: Result) -> Iterator[tuple[Side, _SideResult]]:
    verdicts = (result.export.verdict if result.export else None, result.target_verdict)
    for side, verdict in zip(SIDES, verdicts, strict=True):
        if verdict and verdict.outcome.is_conclusive:
            yield side, _SideResult(result, verdict)


def _identity(result: Result) -> tuple[str, list[tuple[str, Outcome]]]:
    """Return a value that identifies a result of a cell, and is the same for a copy without logs."""
    return result.run, [(attempt.date, attempt.outcome) for attempt in result.attempts]


def _replaces(new: _SideResult, old: _SideResult) -> bool:
    if new.verdict.outcome.is_failure:
        return True
    if old.verdict.outcome.is_failure:
        return shift(old.verdict, new.verdict, trigger_absent=new.result.trigger_absent) is Shift.FIXED
    stage = old.verdict.stage
    return new.verdict.outcome is old.verdict.outcome or stage is None or new.verdict.cleared(stage)
