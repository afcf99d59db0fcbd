"""The ranges of releases on which a case works or fails. A range never includes a release that was not tested."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import describe_settings
from trtmatrix.knowledge.snapshot import Snapshot
from trtmatrix.knowledge.table import file_opset
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import Release, release

#: The releases that are known to exist, by product.
Releases = Mapping[str, Collection[Release]]

_VERBS = {"pass": "passes", "built": "builds", "ran": "runs", "fail": "fails", "crash": "crashes", "timeout": "hangs"}


class Conditions(NamedTuple):
    """What stays the same within a range, while the release varies."""

    product: str
    variant: str
    precision: str
    #: That of the file, which may differ from the one that the exporter was asked for.
    opset: int | None
    requested_opset: int | None
    #: For torch.
    mode: str | None = None
    #: For TensorRT.
    frontend: str | None = None
    settings: str = ""
    gpu: str | None = None


class ReleaseResult(NamedTuple):
    """One side's verdict on one release."""

    version: str
    verdict: Attempt
    result: Result
    #: The failure signature and `trigger_absent`. Releases with equal signatures may join in a span.
    signature: tuple[object, ...]
    trigger_absent: bool
    #: Whether a target succeeded with a file whose own outputs are wrong. The model does not work there.
    wrong_export: bool = False


class ReleaseSpan(NamedTuple):
    """Consecutive releases with the same signature."""

    results: list[ReleaseResult]

    @property
    def last(self) -> ReleaseResult:
        return self.results[-1]

    @property
    def versions(self) -> list[str]:
        return list(dict.fromkeys(entry.version for entry in self.results))

    @property
    def versions_text(self) -> str:
        """Such as ``8.5.1 to 8.5.3``."""
        first, last = short_version(self.results[0].version), short_version(self.last.version)
        return first if first == last else f"{first} to {last}"


class SpanGroup(NamedTuple):
    """Consecutive spans with the same signature, and untested releases between them."""

    spans: list[ReleaseSpan]

    @property
    def last(self) -> ReleaseResult:
        return self.spans[-1].last

    @property
    def versions(self) -> list[str]:
        return [version for span in self.spans for version in span.versions]

    @property
    def versions_text(self) -> str:
        """Such as ``8.5.1, 8.5.3 to 8.6.0 and 10.3.0``."""
        *earlier, last = (span.versions_text for span in self.spans)
        return f"{', '.join(earlier)} and {last}" if earlier else last

    @property
    def verdict_text(self) -> str:
        """Such as ``fails at parse``."""
        verdict = self.last.verdict
        if self.last.trigger_absent:
            return "lacks the trigger"
        if self.last.wrong_export:
            return "is given a wrong export"
        if not verdict.outcome.is_failure:
            return "exports" if verdict.outcome != "pass" and _is_export(verdict) else _VERBS[verdict.outcome]
        if verdict.is_models_fault:
            return "overflows" if verdict.silent else "cannot run at its declared sizes"
        return "is silently wrong" if verdict.silent else f"{_VERBS[verdict.outcome]} at {verdict.stage}"


class ReleaseRange(NamedTuple):
    """The verdicts of one variant over the releases of one product."""

    conditions: Conditions
    #: For TensorRT: the exporters whose files all gave these spans. Empty for a bare ONNX graph.
    exporters: list[str]
    spans: list[ReleaseSpan]

    @property
    def groups(self) -> list[SpanGroup]:
        return [SpanGroup(list(spans)) for _, spans in groupby(self.spans, key=lambda span: span.last.signature)]

    @property
    def summary(self) -> str:
        return "; ".join(f"{group.verdict_text} on {group.versions_text}" for group in self.groups)

    @property
    def signatures(self) -> frozenset[tuple[object, ...]]:
        return frozenset((entry.version, entry.signature) for span in self.spans for entry in span.results)


@cache
def short_version(version: str) -> str:
    """Drop the build number, as release notes do."""
    return ".".join(map(str, release(version)[:3])) or version


def catalog_releases(catalog: Catalog) -> dict[str, list[Release]]:
    found: dict[str, list[Release]] = defaultdict(list)
    for target in catalog.targets.values():
        found[target.product or ""].append(release(target.version))
    found["torch"] = [release(exporter.version) for exporter in catalog.exporters.values()]
    return found


def ranges_by_case(snapshot: Snapshot, in_catalog: Releases) -> dict[str, list[ReleaseRange]]:
    """Return the ranges of each case. A release counts as known if the catalogue or any result names it."""
    known: dict[str, set[Release]] = defaultdict(set, {name: set(each) for name, each in in_catalog.items()})
    for result in snapshot.results():
        if result.observed.product:
            known[result.observed.product].add(release(result.observed.version)[:3])
        if result.export:
            known["torch"].add(release(result.export.versions.get("torch", ""))[:3])
    return {name: ranges((cell.result for cell in cells), known) for name, cells in snapshot.by_case().items()}


def ranges(results: Iterable[Result], known: Releases) -> list[ReleaseRange]:
    """Return the ranges of one case, from the newest result of each of its cells."""
    series: dict[tuple[Conditions, str | None], list[ReleaseResult]] = defaultdict(list)
    for result in results:
        for conditions, exporter, version, verdict in _sides(result):
            if verdict.outcome.is_conclusive and release(version):
                absent = result.trigger_absent and verdict.outcome.is_success
                wrong_export = verdict.outcome.is_success and conditions.product != "torch" and result.blame == "torch"
                signature = (*result.signature(verdict), absent, wrong_export)
                entry = ReleaseResult(version, verdict, result, signature, absent, wrong_export)
                series[conditions, exporter].append(entry)
    merged: dict[tuple[object, ...], ReleaseRange] = {}
    for (conditions, exporter), entries in series.items():
        found = ReleaseRange(conditions, [], _spans(entries, frozenset(known.get(conditions.product, ()))))
        same = merged.setdefault((conditions, exporter is None, found.signatures), found)
        if exporter:
            same.exporters.append(exporter)
    return list(merged.values())


def informative_ranges(found: Iterable[ReleaseRange]) -> list[ReleaseRange]:
    """Leave out each range that only repeats part of a longer one, at another opset or with another front end."""
    # An export without the trigger says nothing about a target, and PyTorch's range already shows that it is missing.
    relevant = [each for each in found if not (each.exporters and all(span.last.trigger_absent for span in each.spans))]
    kept: list[tuple[Conditions, frozenset[object], ReleaseRange]] = []
    for each in sorted(relevant, key=lambda each: (-len(each.signatures), each.conditions.frontend != "python")):
        conditions, signatures = (
            each.conditions._replace(opset=None, requested_opset=None, frontend=None),
            each.signatures,
        )
        if not any(conditions == other and signatures <= longer for other, longer, _ in kept):
            kept.append((conditions, signatures, each))
    return [each for *_, each in kept]


def _sides(result: Result) -> Iterator[tuple[Conditions, str | None, str, Attempt]]:
    export, product = result.export, result.observed.product
    model = result.variant, result.precision, file_opset(result), result.opset
    if export and result.exporter:
        yield Conditions("torch", *model, mode=export.mode), None, export.versions.get("torch", ""), export.verdict
    if product and (verdict := result.target_verdict):
        conditions = Conditions(product, *model, None, result.frontend, describe_settings(result.settings), result.gpu)
        yield conditions, result.exporter, result.observed.version, verdict


def _spans(results: list[ReleaseResult], known: frozenset[Release]) -> list[ReleaseSpan]:
    spans: list[ReleaseSpan] = []
    distinct = {(entry.version, entry.signature): entry for entry in results}
    for entry in sorted(distinct.values(), key=lambda each: (release(each.version), each.verdict.date)):
        before = spans[-1].last if spans else None
        if before and before.signature == entry.signature and _are_neighbours(before.version, entry.version, known):
            spans[-1].results.append(entry)
        else:
            spans.append(ReleaseSpan([entry]))
    return spans


@lru_cache(maxsize=4096)
def _are_neighbours(older: str, newer: str, known: frozenset[Release]) -> bool:
    """Say whether no release lies between two, according to the known releases and to the version numbers."""
    low, high = _triple(release(older)), _triple(release(newer))
    if low[0] != high[0] or any(low < _triple(each) < high for each in known):
        return False
    return high[1] - low[1] == 1 or (high[1] == low[1] and high[2] - low[2] <= 1)


def _triple(numbers: Release) -> Release:
    return (*numbers, 0, 0, 0)[:3]


def _is_export(verdict: Attempt) -> bool:
    return verdict.stage is not None and verdict.stage.is_exporter_stage
