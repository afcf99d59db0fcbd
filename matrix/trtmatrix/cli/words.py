"""Verdicts and counts in a few characters, for the terminal."""

from __future__ import annotations

from trtmatrix.enums import Outcome
from trtmatrix.knowledge.changes import describe
from trtmatrix.verdict.attempt import Attempt

STYLES = {
    Outcome.PASS: "green",
    Outcome.BUILT: "blue",
    Outcome.RAN: "cyan",
    Outcome.FAIL: "red",
    Outcome.CRASH: "red",
    Outcome.TIMEOUT: "red",
    Outcome.SKIPPED: "dim",
    Outcome.ERROR: "magenta",
}


def short_verdict(attempt: Attempt) -> str:
    """Such as ``pass 2e-06``, ``fail at parse`` or ``crash at build (SIGSEGV)``."""
    if attempt.outcome is Outcome.PASS and attempt.error is not None:
        return f"pass {attempt.error:.1e}" if attempt.error else "pass exactly"
    if attempt.outcome.is_failure and attempt.signal:
        return f"{describe(attempt)} ({attempt.signal})"
    if attempt.is_models_fault:
        return f"{describe(attempt)} (model)"
    return describe(attempt)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
