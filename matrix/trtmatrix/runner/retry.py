"""The retry policy: which verdicts need another attempt, and which attempt is the final verdict."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from trtmatrix.enums import Outcome
from trtmatrix.runner.executor import Attempts, CellOptions
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike, failure_signature


class AttemptFunction(Protocol):
    def __call__(self, *, fresh: bool, alone: bool) -> Attempt:
        """Make one attempt. `fresh` asks for a worker that has run no cell, and `alone` for an otherwise idle GPU."""


def run_with_retries(
    attempt: AttemptFunction, options: CellOptions, needs_idle_gpu: Callable[[Attempt], bool], *, alone: bool = False
) -> Attempts:
    """With `alone`, every attempt has the GPU to itself."""
    attempts = [options.deferred_attempt] if options.deferred_attempt else []
    counted = [0] if options.deferred_attempt else []
    alone = alone or options.latency

    def make(*, fresh: bool) -> Attempt:
        """Make an attempt. If another cell or a host error may have spoilt it, keep it on record and repeat it."""
        nonlocal alone
        made = attempt(fresh=fresh, alone=alone)
        is_error = made.outcome is Outcome.ERROR
        retry_alone = needs_idle_gpu(made) and not (alone and fresh) and (options.confirm or is_error)
        if retry_alone or (is_error and not counted):
            alone = alone or retry_alone
            attempts.append(made)
            made = attempt(fresh=True, alone=alone)
        counted.append(len(attempts))
        attempts.append(made)
        return made

    first = options.deferred_attempt or make(fresh=options.isolated)
    if options.confirm and _needs_confirming(first, options) and not ended_alike(make(fresh=True), first):
        make(fresh=True)
    return _decide(attempts, counted)


def _needs_confirming(attempt: Attempt, options: CellOptions) -> bool:
    # A timeout was already repeated on an idle GPU.
    if not attempt.outcome.is_conclusive or attempt.outcome is Outcome.TIMEOUT:
        return False
    if options.parse_only and attempt.outcome.is_success:  # It is not a verdict.
        return False
    if options.previous_signature is not None and not options.previous_signature.matches(failure_signature(attempt)):
        return True
    return attempt.is_suspect and not options.defer_confirmation


def _decide(attempts: list[Attempt], counted: list[int]) -> Attempts:
    """A failure in a fresh worker counts even if it is flaky. One in a used worker may come from an earlier cell."""
    conclusive = [index for index in counted if attempts[index].outcome.is_conclusive]
    trusted = [index for index in conclusive if attempts[index].fresh_worker or len(counted) == 1]
    if not trusted:
        return Attempts(tuple(attempts), len(attempts) - 1)
    failures = [index for index in trusted if attempts[index].outcome.is_failure]
    flaky = not all(ended_alike(attempts[index], attempts[conclusive[0]]) for index in conclusive)
    return Attempts(tuple(attempts), (failures or trusted)[0], flaky)
