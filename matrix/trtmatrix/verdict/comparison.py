"""Compares verdicts: whether two failures are the same, and what changed between two attempts."""

from __future__ import annotations

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from trtmatrix.enums import Outcome
from trtmatrix.verdict.attempt import Attempt

_INCIDENTAL = [
    (r"\{ForeignNode\[.*?(\]\}|$)", "{ForeignNode}"),
    (r"\(Unnamed Layer\* \d+\)( \[\w+\])?\w*", "_"),
    # Myelin prints the whole operation, and cuts its own message at a fixed length.
    (r"(Error during shape inference of) .*? = (\w+)\(.*", r"\1 \2"),
    (r"\b__my[elm]\w+", "_"),  # names that Myelin numbers afresh for each graph
    (r"\bError(?: Code |\[)\d+\]?:", ""),
    (r"\[[\w/.]+\.(?:cpp|cc|h|cu)::[^\]]*\]", ""),  # where TensorRT raised it
    (r"\bIn \w+ at \S+:\d+", ""),
    (r"[\w/.<>~-]*\.(?:cpp|cc|hpp|h|cu|py)(?::+\w+)*", ""),
    (r"(?<![\w])/[\w./:-]+", "_"),  # node and tensor names from the TorchScript exporter
    (r"\b(?:onnx::|node_)\w+|\b[A-Za-z]\w*_\d+\b", "_"),  # and from the others
    (r"\b0x[0-9a-f]+\b|(?<![A-Za-z\d])-?\d+(?:\.\d+)*(?:e[+-]?\d+)?%?", "#"),
    (r"#(?:\s*[,x]\s*#)+", "#"),
    (r"\s+", " "),
]
_PATTERNS = [(re.compile(pattern), replacement) for pattern, replacement in _INCIDENTAL]


@lru_cache(maxsize=8192)
def normalized(message: str, node: str | None = None) -> str:
    """Return a message without what varies between models and builds: node names, line numbers, sizes."""
    if node:
        message = re.sub(rf"(?<!\w){re.escape(node)}(?!\w)", "_", message)
    for pattern, replacement in _PATTERNS:
        message = pattern.sub(replacement, message)
    return message.strip(" :")


def message_of(attempt: Attempt) -> str:
    """Return the attempt's normalized message. A node that is named after its operator keeps that name."""
    return normalized(attempt.message, attempt.node if attempt.node != attempt.operator else None)


class FailureSignature(NamedTuple):
    """Attempts with equal signatures ended in the same way."""

    outcome: str
    stage: str
    #: Empty if it is not known. Many messages, such as "Plugin not found", are the same for any operator.
    operator: str
    cause: str

    def matches(self, other: FailureSignature) -> bool:
        """Like ``==``, but an operator that is not known may be any."""
        operators = {self.operator, other.operator} - {""}
        return len(operators) <= 1 and self._replace(operator="") == other._replace(operator="")


def failure_signature(attempt: Attempt, subject: str = "") -> FailureSignature:
    """`subject` is the operator that the model is about. Wrong numbers, crashes and hangs seldom name one."""
    stage, operator = attempt.stage or "", attempt.operator or ""
    if not attempt.outcome.is_failure:
        return FailureSignature(attempt.outcome, stage, "", "")
    if attempt.outcome is Outcome.TIMEOUT or attempt.signal or attempt.silent:
        cause = attempt.signal or attempt.reason or ("wrong output" if attempt.silent else "")
        return FailureSignature(attempt.outcome, stage, operator or subject, cause)
    return FailureSignature(attempt.outcome, stage, operator, message_of(attempt))


def ended_alike(one: Attempt, other: Attempt) -> bool:
    """Say whether two attempts at one model, or at subgraphs of it, have the same success or the same failure."""
    return failure_signature(one).matches(failure_signature(other))


class Shift(StrEnum):
    BREAKS = "breaks"
    FIXED = "fixed"
    FAILS_ON_BOTH = "fails-on-both"
    #: Both passed.
    HOLDS = "holds"
    #: Neither failed, but the numbers of at least one were never checked.
    UNCHECKED = "unchecked"
    #: One failed at a stage that the other never passed, or one is not conclusive.
    UNKNOWN = "unknown"


def shift(old: Attempt, new: Attempt, *, trigger_absent: bool = False) -> Shift:
    """`trigger_absent` says that the new file lacks the operator that triggers the bug, so its success is no fix."""
    if not (old.outcome.is_conclusive and new.outcome.is_conclusive):
        return Shift.UNKNOWN
    if old.outcome.is_failure and new.outcome.is_failure:
        return Shift.FAILS_ON_BOTH
    if new.outcome.is_failure:
        return Shift.BREAKS if new.stage is None or old.cleared(new.stage) else Shift.UNKNOWN
    if old.outcome.is_failure:
        is_gone = not trigger_absent and (old.stage is None or new.cleared(old.stage))
        return Shift.FIXED if is_gone else Shift.UNKNOWN
    return Shift.HOLDS if old.outcome is new.outcome is Outcome.PASS else Shift.UNCHECKED
