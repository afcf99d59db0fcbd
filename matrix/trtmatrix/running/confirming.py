"""Decides which verdicts need another attempt, and which attempt stands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from trtmatrix.analysis.causes import cause
from trtmatrix.running.bench import Order, Trial
from trtmatrix.store.records import Attempt
from trtmatrix.vocabulary import Outcome, Stage


class Try(Protocol):
    def __call__(self, *, fresh: bool, alone: bool) -> Attempt:
        """Make one attempt: in a worker that has served no cell, and with the GPU otherwise idle, as asked."""


def run_trial(attempt: Try, order: Order, wants_gpu_alone: Callable[[Attempt], bool]) -> Trial:
    attempts = [attempt(fresh=order.isolated, alone=order.latency)]
    alone = order.latency
    if wants_gpu_alone(attempts[0]) and (order.confirm or attempts[0].outcome is Outcome.ERROR):
        # A neighbour may have been the cause. If so the first attempt is no finding, and nothing is flaky.
        alone = True
        attempts.append(attempt(fresh=True, alone=True))
        if attempts[1].outcome in (Outcome.TIMEOUT, Outcome.ERROR):
            return Trial(tuple(attempts), 1)
    elif attempts[0].outcome is Outcome.ERROR:
        attempts.append(attempt(fresh=True, alone=alone))
    first = len(attempts) - 1
    if order.confirm and _needs_confirming(attempts[first], order):
        attempts.append(attempt(fresh=True, alone=alone))
        if cause(attempts[-1]) != cause(attempts[first]):
            attempts.append(attempt(fresh=True, alone=alone or wants_gpu_alone(attempts[-1])))
    return _decide(attempts, first)


def _needs_confirming(attempt: Attempt, order: Order) -> bool:
    if not attempt.outcome.is_finding:
        return False
    if order.previous is not None and order.previous != cause(attempt):
        return True
    is_plain_rejection = (
        attempt.outcome is Outcome.FAIL
        and attempt.stage in (Stage.PARSE, Stage.BUILD)
        and "cuda" not in attempt.message.lower()
    )
    return attempt.outcome.is_failure and not is_plain_rejection


def _decide(attempts: list[Attempt], first: int) -> Trial:
    """A failure in a fresh worker is real, even if it comes only now and then. One in a used worker may be ours."""
    findings = [index for index in range(first, len(attempts)) if attempts[index].outcome.is_finding]
    if not findings:
        return Trial(tuple(attempts), len(attempts) - 1)
    trusted = [index for index in findings if attempts[index].fresh_worker] or findings
    failures = [index for index in trusted if attempts[index].outcome.is_failure]
    flaky = len({cause(attempts[index]) for index in findings}) > 1
    return Trial(tuple(attempts), (failures or trusted)[0], flaky)
