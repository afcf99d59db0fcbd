"""Tells host errors from failures of the software under test."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trtmatrix.config.entries import HostErrorPattern
from trtmatrix.enums import Outcome
from trtmatrix.environments.connection import WorkerReply
from trtmatrix.errors import HostError, UnavailableError
from trtmatrix.logs import printable, without_local_paths
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker import log_parser

MEMORY_ADVICE = "Raise --memory, or lower --jobs."


def attempt_from(reply: WorkerReply, outcome: Outcome, **fields: Any) -> Attempt:
    return Attempt(**{"stage": reply.stage, "seconds": reply.seconds, "log": reply.log, **fields}, outcome=outcome)


def verdict_without_reply(reply: WorkerReply) -> Attempt:
    """Return the verdict for a request that got no reply. Outside a stage, nothing under test is to blame."""
    if reply.out_of_memory:
        message = "killed for lack of memory (SIGKILL)" if reply.signal else f"out of memory ({reply.message})"
        return attempt_from(reply, Outcome.ERROR, message=message, advice=MEMORY_ADVICE, signal=reply.signal)
    if reply.ending == "lost":
        advice = "Something outside ended the worker or its container. Run the same command again."
        return attempt_from(reply, Outcome.ERROR, message=reply.message, advice=advice)
    if reply.ending == "exception" or reply.stage is None or reply.signal in ("SIGTERM", "SIGINT", "SIGHUP"):
        return attempt_from(reply, Outcome.ERROR, message=reply.message)
    outcome = Outcome.TIMEOUT if reply.ending == "timeout" else Outcome.CRASH
    return attempt_from(reply, outcome, message=reply.message, signal=reply.signal)


def find_error_pattern(
    attempt: Attempt, patterns: Sequence[HostErrorPattern], *, has_gpu: bool
) -> tuple[HostErrorPattern, str] | None:
    """Return the first error pattern that a failed attempt matches, and the matching line."""
    if attempt.outcome.is_success or attempt.silent:  # A host error never explains wrong numbers.
        return None
    section = log_parser.stage_log(attempt.log, attempt.stage)
    found = log_parser.find_error_pattern(attempt.message, section, [vars(pattern) for pattern in patterns], has_gpu)
    return None if found is None else (patterns[found[0]], found[1])


def reclassify(attempt: Attempt, patterns: Sequence[HostErrorPattern], *, has_gpu: bool) -> Attempt:
    """Return the attempt as `error` or `skipped` if it matches an error pattern, and otherwise unchanged."""
    found = find_error_pattern(attempt, patterns, has_gpu=has_gpu)
    if found is None:
        return attempt
    pattern, line = found
    changed = {"outcome": Outcome(pattern.outcome), "message": line, "advice": pattern.advice}
    return attempt.model_copy(update=changed)


def as_attempt(error: HostError | OSError) -> Attempt:
    if isinstance(error, OSError):
        error = HostError(str(error), advice="Check the free space and permissions of the cache and temporary folders.")
    outcome = Outcome.SKIPPED if isinstance(error, UnavailableError) else Outcome.ERROR
    message, log = (without_local_paths(printable(text)) for text in (error.message, error.log))
    return Attempt(outcome=outcome, message=message, advice=error.advice, log=log)


def as_error(attempt: Attempt, context: str = "", advice: str = "") -> HostError:
    """Return the exception for an environment that failed to load or failed the smoke test."""
    kind = UnavailableError if attempt.outcome is Outcome.SKIPPED else HostError
    message = f"{context}: {attempt.message}" if context else attempt.message
    return kind(message, advice=attempt.advice or advice, log=attempt.log)
