"""Compares latencies: whether a cell is slower than another by more than the measurement noise."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from trtmatrix.config.entries import describe_settings
from trtmatrix.store.records import CellId, Result
from trtmatrix.verdict.attempt import Latency
from trtmatrix.versions import release

#: Two builds of one graph choose different tactics, which the spread within one measurement does not show.
MIN_FRACTION = 0.10
#: Below this many milliseconds, a difference is kernel launch overhead.
MIN_MILLISECONDS = 0.02
#: Quartiles of fewer samples say nothing about the noise.
MIN_SAMPLES = 5


class Slowdown(NamedTuple):
    """One model on two neighbouring releases."""

    older: Result
    newer: Result
    old: Latency
    new: Latency

    @property
    def ratio(self) -> float:
        return self.new.median / self.old.median


def is_slower(old: Latency, new: Latency) -> bool:
    """Say whether the median rose by more than the sum of both interquartile ranges, and by both minimums."""
    if min(old.samples, new.samples) < MIN_SAMPLES or old.median <= 0:
        return False
    noise = (old.high - old.low) + (new.high - new.low)
    return new.median - old.median > max(noise, MIN_FRACTION * old.median, MIN_MILLISECONDS)


def latency_of(result: Result) -> Latency | None:
    """Return the cell's latency, if it was measured on an engine that works."""
    verdict = result.target_verdict
    return verdict.latency if verdict and verdict.outcome.is_success else None


def describe_slowdown(old: Latency, new: Latency) -> str:
    return f"{old.median:.3g} ms -> {new.median:.3g} ms ({new.median / old.median - 1:+.0%})"


def slowdowns(results: Iterable[Result]) -> list[Slowdown]:
    """Compare each measured release with the one before it, all else being equal. The newest result counts."""
    series: dict[tuple[object, ...], dict[tuple[int, ...], tuple[Result, Latency]]] = defaultdict(dict)
    for result in results:
        if (latency := latency_of(result)) and (version := release(result.observed.version)):
            configuration = (result.observed.product, result.frontend, describe_settings(result.settings))
            series[result.cell._replace(column=""), configuration][version] = result, latency
    return [
        Slowdown(older, newer, old, new)
        for measured in series.values()
        for (older, old), (newer, new) in pairwise(measured[version] for version in sorted(measured))
        if is_slower(old, new)
    ]


def slower_columns(results: Iterable[Result]) -> dict[CellId, list[str]]:
    """Return, for each timed cell, the columns where the same file on the same kind of GPU is slower."""
    timed: dict[CellId, list[tuple[Latency, CellId]]] = defaultdict(list)
    for result in results:
        if latency := latency_of(result):
            cell = result.cell
            timed[cell._replace(column="")].append((latency, cell))
    found: dict[CellId, list[str]] = {}
    for cells in timed.values():
        cells.sort(key=lambda each: each[0].median)
        medians = [latency.median for latency, _ in cells]
        for old, cell in cells:
            candidates = cells[bisect_left(medians, old.median * (1 + MIN_FRACTION)) :]  # This rules out most pairs.
            if slower := [other.column for new, other in candidates if is_slower(old, new)]:
                found[cell] = slower
    return found
