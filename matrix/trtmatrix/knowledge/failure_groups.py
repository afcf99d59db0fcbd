"""Groups one operator's failures by their cause, and chooses between explanations that few models cannot tell apart."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.clause_search import ClauseSearch
from trtmatrix.knowledge.conditions import Clause, Failure
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import message_of

_MOST_CLAUSES = 2


class FailureGroup(NamedTuple):
    """The failures of one operator that have the same cause."""

    failure: Failure
    stage: Stage
    #: Normalized. Empty for crashes and wrong numbers.
    message: str
    #: The models that have it, and the models that get past its stage, as sets of `ClauseSearch`.
    failing: int
    working: int


def failure_of(verdict: Attempt) -> Failure | None:
    if not verdict.outcome.is_failure or verdict.is_models_fault:
        return None
    return "wrong" if verdict.silent else "fail" if verdict.outcome is Outcome.FAIL else "crash"


def group_failures(verdicts: Sequence[Attempt]) -> list[FailureGroup]:
    """The commonest comes first. A model that fails earlier, or for another cause, counts for neither side."""
    failing: defaultdict[tuple[Failure, Stage, str], int] = defaultdict(int)
    for number, verdict in enumerate(verdicts):
        if (failure := failure_of(verdict)) and verdict.stage:
            stage = Stage.COMPARE if failure == "wrong" else verdict.stage
            failing[failure, stage, message_of(verdict) if failure == "fail" else ""] |= 1 << number
    groups = (
        FailureGroup(
            failure, stage, message, models, sum(each.cleared(stage) << at for at, each in enumerate(verdicts))
        )
        for (failure, stage, message), models in failing.items()
    )
    return sorted(groups, key=lambda each: -each.failing.bit_count())


class SharedMessages:
    """For one release: which features explain each message, over all the operators that give it."""

    def __init__(self, operators: Iterable[tuple[ClauseSearch, Sequence[FailureGroup]]]) -> None:
        self._operators = Counter(
            (group.message, clause.feature)
            for search, groups in operators
            for group in groups
            if group.message and group.working
            for clause in search.alternatives(group.failing, group.working)
        )

    def likeliest(self, message: str, alternatives: Sequence[Clause]) -> tuple[Clause, ...]:
        """Return the clause whose feature explains the message for most operators. In a tie, two clauses must hold."""
        most = max((self._operators[message, each.feature] for each in alternatives), default=0)
        best = [each for each in alternatives if self._operators[message, each.feature] == most]
        # The types of a node's tensors go together, so a second one would say nothing new.
        repeated = [each for each in best if "type" in each.feature][1:]
        return tuple(each for each in best if each not in repeated)[:_MOST_CLAUSES]
