"""Finds few and simple clauses that separate failing models from working ones.

A set of models is an integer with one bit for each model. The search is a beam search over conjunctions. Each clause
has a cost, and a conjunction must explain more failures than it costs. So one odd failure does not become a condition.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from trtmatrix.knowledge.conditions import Clause, Value, is_type
from trtmatrix.store.records import Features

_MOST_CLAUSES, _BEAM = 4, 12
#: A working model inside a conjunction outweighs this many failures while the search goes on.
_PENALTY = 0.7
#: Every node has these features.
GENERAL_FEATURES = ("the opset", "the rank", "the shape")


class Candidate(NamedTuple):
    clauses: tuple[Clause, ...]
    models: int
    cost: float


class ClauseSearch:
    """For the models of one operator."""

    def __init__(self, models: Sequence[Features]) -> None:
        self._models = models
        self.everything = (1 << len(models)) - 1
        self._by_value: defaultdict[str, defaultdict[Value, int]] = defaultdict(lambda: defaultdict(int))
        for number, features in enumerate(models):
            for name, value in features.items():
                self._by_value[name][value] |= 1 << number

    @cached_property
    def of_types(self) -> ClauseSearch:
        """The same search, with clauses about types only."""
        return ClauseSearch([{name: each[name] for name in each if is_type(name)} for each in self._models])

    def matching(self, clauses: Sequence[Clause]) -> int:
        return sum(1 << at for at, each in enumerate(self._models) if all(clause.holds(each) for clause in clauses))

    def best(
        self, failing: int, working: int, message: str, known: Sequence[Sequence[Clause]], *, tolerance: float = 0
    ) -> Candidate | None:
        """Return the conjunction that explains most failures. The share `tolerance` of its models may work.

        The conjunctions that are `known` from other releases cost nothing.
        """

        def gain(each: Candidate) -> float:
            return (each.models & failing).bit_count() - each.cost

        def promise(each: Candidate) -> float:
            return gain(each) - _PENALTY * (each.models & working).bit_count()

        def is_precise(each: Candidate) -> bool:
            return (each.models & working).bit_count() <= tolerance * (each.models & (failing | working)).bit_count()

        beam = [Candidate((), self.everything, 0)]
        found = [each for each in (*beam, *(Candidate((*c,), self.matching(c), 0) for c in known)) if is_precise(each)]
        clauses = self._clauses(failing, message.lower())
        for _ in range(_MOST_CLAUSES):
            bar = max((0, *map(promise, found)))
            longer = {
                models & (failing | working): Candidate((*each.clauses, clause), models, each.cost + cost)
                for each in reversed(beam)
                for clause, own, cost in clauses
                if (models := each.models & own) & working != each.models & working
                and (models & failing).bit_count() - each.cost - cost > bar
            }
            found += filter(is_precise, longer.values())
            beam = sorted((each for each in longer.values() if each.models & working), key=promise, reverse=True)[
                :_BEAM
            ]
        # Of all the pairs of clauses, some fit any single failure.
        likely = (
            each for each in found if len(each.clauses) < 2 or not each.cost or (each.models & failing).bit_count() > 1
        )
        return max((each for each in likely if promise(each) > 0), key=promise, default=None)

    def alternatives(self, failing: int, working: int) -> list[Clause]:
        """Return each feature's cheapest clause that fits all of `failing` and none of `working`, in order of cost."""
        fitting: dict[str, Clause] = {}
        for clause, models, _ in reversed(self._clauses(failing, "")):
            if failing & ~models == 0 and models & working == 0:
                fitting.setdefault(clause.feature, clause)
        return list(fitting.values())

    def _clauses(self, failing: int, message: str) -> list[tuple[Clause, int, float]]:
        """Return each clause that some failure meets, with its models and its cost. The dearest come first."""
        found = []
        for name, groups in self._by_value.items():
            cost = _cost(name) - 0.15 * ("`" in name and name.split("`")[1].lower() in message)
            values = sorted((value for value, models in groups.items() if models & failing), key=_order)
            for clause, extra in _clauses_on(name, values, groups.keys() - values):
                models = sum(own for value, own in groups.items() if clause.holds({name: value}))
                # That an attribute is omitted says little if most models omit it.
                share = models.bit_count() / len(self._models) if clause.values == ("omitted",) else 0
                found.append((clause, models, cost + extra + 0.005 * share))
        return sorted(found, key=lambda each: -each[2])


def _clauses_on(feature: str, failing: Sequence[Value], others: Collection[Value]) -> Iterator[tuple[Clause, float]]:
    """Yield clauses with their extra costs. Of clauses that fit the same models, the cheapest generalizes best."""
    other = next(iter(others)) if len(others) == 1 else None
    is_flag = {*failing, *others} <= {0, 1}
    for value in failing:
        yield Clause(feature=feature, relation="in", values=(value,)), 0
        if not (isinstance(value, str) or is_flag):
            yield Clause(feature=feature, relation=">=", values=(value,)), 0.01 if value < 0 else -0.01
            yield Clause(feature=feature, relation="<=", values=(value,)), -0.01 if value < 0 else 0.01
    if failing and isinstance(failing[0], str):
        yield Clause(feature=feature, relation="in", values=tuple(failing), other=other), 0.05 * len(failing)
    elif failing and other is not None and not is_flag:
        is_limit = feature in ("the opset", "the rank")
        yield Clause(feature=feature, relation="!=", values=(other,)), 0.02 if is_limit else -0.02


def _order(value: Value) -> tuple[bool, Value]:
    return isinstance(value, str), value


def _cost(feature: str) -> float:
    """Types and attributes are the likeliest causes. The sizes of a generated input are the least likely."""
    if feature in ("the smallest axis", "broadcasting") or feature.startswith("the rank of"):
        return 0.95
    if feature in GENERAL_FEATURES or feature.startswith(("the sign", "the place")):
        return 0.7
    if is_type(feature):
        return 0.4 if feature == "the type" else 0.45
    if feature.startswith(("`", "the smallest", "the largest")):
        return 0.6
    # A feature that is computed from an attribute exists because it is known to matter.
    return 0.52 if "`" in feature and not feature.startswith(("the value of", "the number of")) else 0.55
