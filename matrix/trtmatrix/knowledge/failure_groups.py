"""Groups one operator's failures by their cause, and chooses between explanations that few models cannot tell apart."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.clause_search import GENERAL_FEATURES, ClauseSearch
from trtmatrix.knowledge.conditions import Clause, Failure, is_type
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import message_of

_MOST_CLAUSES, _MANY_OPERATORS = 2, 4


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
        explained = [
            (group.message, [clause.feature for clause in search.alternatives(group.failing, group.working)])
            for search, groups in operators
            for group in groups
            if group.message and group.working
        ]
        self._operators = Counter((message, each) for message, features in explained for each in features)
        self._by_types = Counter(message for message, features in explained if any(map(is_type, features)))

    def is_about_types(self, message: str) -> bool:
        """Say whether many operators give the message for some of their types, so that it has no other cause."""
        return self._by_types[message] >= _MANY_OPERATORS

    def is_unconfirmed(self, message: str, clause: Clause) -> bool:
        """Among few models, one is often alone with its rank or its opset. Another operator must confirm that."""
        return clause.feature in GENERAL_FEATURES and self._operators[message, clause.feature] < 2

    def likeliest(self, message: str, alternatives: Sequence[Clause]) -> tuple[Clause, ...]:
        """Return the clause whose feature explains the message for most operators. In a tie, two clauses must hold."""
        most = max((self._operators[message, each.feature] for each in alternatives), default=0)
        best = [each for each in alternatives if self._operators[message, each.feature] == most]
        # The types of a node's tensors go together, so a second one would say nothing new.
        repeated = [each for each in best if is_type(each.feature)][1:]
        return tuple(each for each in best if each not in repeated)[:_MOST_CLAUSES]
