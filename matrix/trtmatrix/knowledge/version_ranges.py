"""Which releases a case works on, worked out from results and never stretched over a release that was not tested."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from trtmatrix.config.entries import describe_settings
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import Release, release

#: The releases that are known to exist, by product.
Releases = Mapping[str, Collection[Release]]

_VERBS = {"pass": "passes", "built": "builds", "ran": "runs", "fail": "fails", "crash": "crashes", "timeout": "hangs"}


class Conditions(NamedTuple):
    """What is held still while the release varies."""

    product: str
    variant: str
    precision: str
    opset: int | None
    #: For torch.
    mode: str | None = None
    #: For TensorRT.
    frontend: str | None = None
    settings: str = ""
    gpu: str | None = None


class Point(NamedTuple):
    """One side's verdict on one release."""

    version: str
    verdict: Attempt
    result: Result
    #: Equal for two points that gave the same answer.
    finding: tuple[object, ...]
    trigger_absent: bool


class Span(NamedTuple):
    """Neighbouring releases that all gave the same answer."""

    points: list[Point]

    @property
    def last(self) -> Point:
        return self.points[-1]

    @property
    def versions(self) -> list[str]:
        return list(dict.fromkeys(point.version for point in self.points))

    @property
    def extent(self) -> str:
        """Such as ``8.5.1 to 8.5.3``."""
        first, last = short_version(self.points[0].version), short_version(self.last.version)
        return first if first == last else f"{first} to {last}"


class Clause(NamedTuple):
    """Spans in a row that gave the same answer, with untested releases between them."""

    spans: list[Span]

    @property
    def last(self) -> Point:
        return self.spans[-1].last

    @property
    def versions(self) -> list[str]:
        return [version for span in self.spans for version in span.versions]

    @property
    def extent(self) -> str:
        """Such as ``8.5.1, 8.5.3 to 8.6.0 and 10.3.0``."""
        *earlier, last = (span.extent for span in self.spans)
        return f"{', '.join(earlier)} and {last}" if earlier else last

    @property
    def predicate(self) -> str:
        """Such as ``fails at parse``."""
        verdict = self.last.verdict
        if self.last.trigger_absent:
            return "lacks the trigger"
        if not verdict.outcome.is_failure:
            return "exports" if verdict.outcome != "pass" and _is_export(verdict) else _VERBS[verdict.outcome]
        if verdict.is_models_fault:
            return "overflows" if verdict.silent else "cannot run at its declared sizes"
        return "is silently wrong" if verdict.silent else f"{_VERBS[verdict.outcome]} at {verdict.stage}"


class Range(NamedTuple):
    """The story of one variant over the releases of one product."""

    conditions: Conditions
    #: For TensorRT: the exporters whose files all gave these spans. Empty for a bare ONNX graph.
    exporters: list[str]
    spans: list[Span]

    @property
    def clauses(self) -> list[Clause]:
        return [Clause(list(spans)) for _, spans in groupby(self.spans, key=lambda span: span.last.finding)]

    @property
    def sentence(self) -> str:
        return "; ".join(f"{clause.predicate} on {clause.extent}" for clause in self.clauses)

    @property
    def findings(self) -> frozenset[tuple[object, ...]]:
        return frozenset((point.version, point.finding) for span in self.spans for point in span.points)


@cache
def short_version(version: str) -> str:
    """Drop the build number, as release notes do."""
    return ".".join(map(str, release(version)[:3])) or version


def releases_in(results: Iterable[Result]) -> dict[str, set[Release]]:
    """Return every release that some result names."""
    found: dict[str, set[Release]] = defaultdict(set)
    for result in results:
        if result.observed.product:
            found[result.observed.product].add(release(result.observed.version)[:3])
        if result.export:
            found["torch"].add(release(result.export.versions.get("torch", ""))[:3])
    return found


def ranges(results: Iterable[Result], known: Releases) -> list[Range]:
    """Return the ranges of one case, from the newest result of each of its cells."""
    series: dict[tuple[Conditions, str | None], list[Point]] = defaultdict(list)
    for result in results:
        for conditions, exporter, version, verdict in _sides(result):
            if verdict.outcome.is_finding and release(version):
                absent = result.trigger_absent and verdict.outcome.is_success
                finding = (*result.signature(verdict), absent)
                series[conditions, exporter].append(Point(version, verdict, result, finding, absent))
    merged: dict[tuple[object, ...], Range] = {}
    for (conditions, exporter), points in series.items():
        found = Range(conditions, [], _spans(points, frozenset(known.get(conditions.product, ()))))
        same = merged.setdefault((conditions, exporter is None, found.findings), found)
        if exporter:
            same.exporters.append(exporter)
    return list(merged.values())


def _sides(result: Result) -> Iterator[tuple[Conditions, str | None, str, Attempt]]:
    export, product = result.export, result.observed.product
    form = result.variant, result.precision, result.opset
    if export and result.exporter:
        yield Conditions("torch", *form, mode=export.mode), None, export.versions.get("torch", ""), export.verdict
    if product and (verdict := result.target_verdict):
        conditions = Conditions(product, *form, None, result.frontend, describe_settings(result.settings), result.gpu)
        yield conditions, result.exporter, result.observed.version, verdict


def _spans(points: list[Point], known: frozenset[Release]) -> list[Span]:
    spans: list[Span] = []
    distinct = {(point.version, point.finding): point for point in points}
    for point in sorted(distinct.values(), key=lambda each: (release(each.version), each.verdict.date)):
        before = spans[-1].last if spans else None
        if before and before.finding == point.finding and _are_neighbours(before.version, point.version, known):
            spans[-1].points.append(point)
        else:
            spans.append(Span([point]))
    return spans


@lru_cache(maxsize=4096)
def _are_neighbours(older: str, newer: str, known: frozenset[Release]) -> bool:
    """Say whether no release lies between two, by the list of known ones and by their own numbers."""
    low, high = _triple(release(older)), _triple(release(newer))
    if low[0] != high[0] or any(low < _triple(each) < high for each in known):
        return False
    return high[1] - low[1] == 1 or (high[1] == low[1] and high[2] - low[2] <= 1)


def _triple(numbers: Release) -> Release:
    return (*numbers, 0, 0, 0)[:3]


def _is_export(verdict: Attempt) -> bool:
    return verdict.stage is not None and verdict.stage.is_exporters
