"""The ways to make a recipe's choices: as a plan recorded them, at random, or so that pairs of options are covered."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from typing import TypeVar

Option = TypeVar("Option")
#: The name of a choice, and the label of an option.
Taken = tuple[str, str]


class UnfitError(Exception):
    """No valid node can be made of these choices and inputs."""


class Chooser:
    """Takes the recorded options. Where a recorded option is not offered, it takes the first, which is the simplest."""

    def __init__(self, recorded: Mapping[str, str] | None = None) -> None:
        self._recorded = recorded or {}
        #: The label of each option that was taken, and the labels that were offered.
        self.taken: dict[str, str] = {}
        self.offered: dict[str, list[str]] = {}
        #: The choices whose options the sweep must cover. The others, such as sizes, only add variety.
        self.covered: list[Taken] = []

    def choose(
        self, name: str, options: Sequence[Option], weights: Sequence[float] | None = None, *, cover: bool = True
    ) -> Option:
        if not options:
            raise UnfitError(f"no option for {name}")
        labels = self.offered[name] = [str(option) for option in options]
        if self._recorded.get(name) in labels:
            position = labels.index(self._recorded[name])
        else:
            position = self._pick(name, labels, weights or [1] * len(labels), cover)
        self.taken[name] = labels[position]
        self.covered += [(name, labels[position])] if cover else []
        return options[position]

    def size(self, name: str, options: Sequence[int]) -> int:
        """Like `choose`, but a plan may have recorded any size."""
        recorded = self._recorded.get(name, "")
        extra = [int(recorded)] if recorded.isdigit() and int(recorded) not in options else []
        return self.choose(name, [*options, *extra], cover=False)

    def _pick(self, name: str, labels: Sequence[str], weights: Sequence[float], cover: bool) -> int:
        return 0


class RandomChooser(Chooser):
    """Uses only `Random.random`, whose values Python promises to keep."""

    def __init__(self, random: Random, recorded: Mapping[str, str] | None = None) -> None:
        super().__init__(recorded)
        self._random = random

    def _pick(self, name: str, labels: Sequence[str], weights: Sequence[float], cover: bool) -> int:
        point = self._random.random() * sum(weights)
        return sum(total <= point for total in itertools.accumulate(weights[:-1]))


class CoveringChooser(RandomChooser):
    """Takes the option that earlier models had least often together with the options taken so far."""

    def __init__(self, random: Random, counts: Counter[tuple[Taken, Taken]]) -> None:
        super().__init__(random)
        self._counts = counts

    def count(self, choices: Sequence[Taken]) -> None:
        """Record these options, and each pair of them, as covered."""
        self._counts.update(itertools.combinations_with_replacement(choices, 2))

    def _pick(self, name: str, labels: Sequence[str], weights: Sequence[float], cover: bool) -> int:
        if not cover:
            return super()._pick(name, labels, weights, cover)

        def cost(position: int) -> float:
            option = name, labels[position]
            alone = self._counts[option, option]
            together = sum(self._counts[earlier, option] for earlier in self.covered)
            return (alone + together + self._random.random()) / weights[position] if alone else -self._random.random()

        return min(range(len(labels)), key=cost)
