"""Merges the conditions that were found for one operator on one release.

Failures are grouped by their message, and one cause can give several messages. So it may have several narrow rules.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from trtmatrix.enums import Stage
from trtmatrix.knowledge.clause_search import ClauseSearch
from trtmatrix.knowledge.conditions import Clause, Failure


class Rule(NamedTuple):
    failure: Failure
    stage: Stage
    clauses: tuple[Clause, ...]
    #: The failures that it explains, and the models that get past its stage, as sets of `ClauseSearch`.
    failing: int
    working: int


def merged(rules: Sequence[Rule], search: ClauseSearch) -> list[Rule]:
    """Replace two rules by one, for as long as the new rule fits no working model that they did not fit."""
    left = list(rules)
    while found := next(_mergers(left, search), None):
        one, other, both = found
        left = [both if each is one else each for each in left if each is not other]
    return [each._replace(clauses=tuple(sorted(each.clauses, key=lambda c: c.feature, reverse=True))) for each in left]


def _mergers(rules: Sequence[Rule], search: ClauseSearch) -> Iterator[tuple[Rule, Rule, Rule]]:
    for one, other in combinations(rules, 2):
        if one.failure != other.failure:
            continue
        failing, working = one.failing | other.failing, one.working & other.working
        for clauses in _candidates(one.clauses, other.clauses):
            models, before = search.matching(clauses), search.matching(one.clauses) | search.matching(other.clauses)
            if failing & ~models == 0 and models & working & ~before == 0:
                stage = max(one.stage, other.stage, key=lambda each: each.order)
                yield one, other, Rule(one.failure, stage, clauses, failing, working)


def _candidates(one: tuple[Clause, ...], other: tuple[Clause, ...]) -> Iterator[tuple[Clause, ...]]:
    """Yield the clauses that both have, either rule alone, and one rule with the values of both."""
    shared = tuple(each for each in one if each in other)
    yield from filter(None, (shared, one, other))
    rest = [each for each in (*one, *other) if each not in shared]
    if len(one) == len(other) == len(shared) + 1 and {(c.feature, c.relation) for c in rest} == {
        (rest[0].feature, "in")
    }:
        values = tuple(sorted({*rest[0].values, *rest[1].values}))
        yield *shared, Clause(feature=rest[0].feature, relation="in", values=values)
