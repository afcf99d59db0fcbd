"""Compares two verdicts: of two nights, two releases, or a model and its workaround."""

from __future__ import annotations

from enum import StrEnum

from trtmatrix.verdict.attempt import Attempt
from trtmatrix.vocabulary import Outcome


class Shift(StrEnum):
    BREAKS = "breaks"
    FIXED = "fixed"
    FAILS_ON_BOTH = "fails-on-both"
    #: Both passed.
    HOLDS = "holds"
    #: Neither failed, but the numbers of at least one were never checked.
    UNCHECKED = "unchecked"
    #: One failed at a stage that the other never passed, or one says nothing at all.
    UNKNOWN = "unknown"


def shift(old: Attempt, new: Attempt, *, trigger_absent: bool = False) -> Shift:
    """`trigger_absent` says that the new file lacks the operator that carries the bug, so its success is no fix."""
    if not (old.outcome.is_finding and new.outcome.is_finding):
        return Shift.UNKNOWN
    if old.outcome.is_failure and new.outcome.is_failure:
        return Shift.FAILS_ON_BOTH
    if new.outcome.is_failure:
        return Shift.BREAKS if new.stage is None or old.cleared(new.stage) else Shift.UNKNOWN
    if old.outcome.is_failure:
        is_gone = not trigger_absent and (old.stage is None or new.cleared(old.stage))
        return Shift.FIXED if is_gone else Shift.UNKNOWN
    return Shift.HOLDS if old.outcome is new.outcome is Outcome.PASS else Shift.UNCHECKED
