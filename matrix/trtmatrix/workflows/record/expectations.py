"""Turns the failures that a case did not expect into expectations that claim no more than was seen."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from glob import escape
from typing import Any, NamedTuple

from trtmatrix.config.case import CaseFile, Expectation
from trtmatrix.config.catalog import Catalog
from trtmatrix.enums import DEFAULT_VARIANT, Outcome
from trtmatrix.knowledge.expectations import Status, applies, describes, judge
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import message_of
from trtmatrix.versions import Release, release

#: The releases that are known to exist, by product.
Releases = Mapping[str, Collection[Release]]

#: Keys that take a range. In a draft they hold the releases or opsets that it spans.
_RANGES = ("versions", "opsets", "torch")


class Draft(NamedTuple):
    """The keys of a new expectation, and the errors that its `error` range must hold."""

    keys: dict[str, Any]
    errors: tuple[float, ...] = ()

    def expectation(self) -> Expectation:
        keys = self.keys | {key: _as_range(self.keys[key]) for key in _RANGES if key in self.keys}
        if keys["variants"] == (DEFAULT_VARIANT,):
            del keys["variants"]
        if self.errors:
            keys["error"] = error_band(self.errors)
        return Expectation(**keys, evidence="measured")


@dataclass
class Recording:
    added: list[Expectation] = field(default_factory=list)
    #: The cells that still fail a run, and what a person must do about each.
    left: list[tuple[Result, str]] = field(default_factory=list)


def known_releases(catalog: Catalog, results: Sequence[Result]) -> Releases:
    versions = [("torch", each.version) for each in catalog.exporters.values()]
    versions += [(each.product or "", each.version) for each in catalog.targets.values()]
    versions += [(each.observed.product or "", each.observed.version) for each in results]
    versions += [("torch", each.export.versions.get("torch", "")) for each in results if each.export]
    found: defaultdict[str, set[Release]] = defaultdict(set)
    for product, version in versions:
        found[product].add(release(version))
    return found


def record(case: CaseFile, results: Sequence[Result], releases: Releases) -> Recording:
    """`results` are the newest of each of the case's cells."""
    results = [each for each in results if each.variant == DEFAULT_VARIANT or each.variant in case.variants]
    # An expectation cannot name a column's settings, so only the stock release may speak for a target.
    stock = [each for each in results if not each.settings]
    drafts = [
        draft
        for result in results
        for attempt in _unexpected_failures(result, case)
        if (not result.settings or _is_exporters(attempt)) and (draft := _draft(result, attempt, case, stock))
    ]
    for key in _RANGES:
        drafts = _joined(drafts, key, releases)
    recording = Recording([draft.expectation() for draft in _joined(drafts, "variants", releases)])
    for result in results:
        status = judge(result, [*case.expect, *recording.added]).status
        if status.fails_run:
            recording.left.append((result, _advice(result, status)))
    return recording


def _advice(result: Result, status: Status) -> str:
    if status is Status.UNEXPECTED_PASS:
        return "it works where a failure is expected. Narrow that expectation, or set `reproduces = false`."
    if result.settings:
        return "it fails only under the column's own settings. Put them in a variant's `settings`, and run that."
    return "an expectation for this cell would also match a cell that works. Run both cells again with --fresh."


def _sides(result: Result) -> list[Attempt]:
    return [side for side in (result.export.verdict if result.export else None, result.target_verdict) if side]


def _is_exporters(attempt: Attempt) -> bool:
    return attempt.stage is not None and attempt.stage.is_exporter_stage


def _unexpected_failures(result: Result, case: CaseFile) -> Iterator[Attempt]:
    applying = [each for each in case.expect if each.reproduces and applies(each, result)]
    for attempt in _sides(result):
        if attempt.outcome.is_failure and attempt.stage and not any(describes(each, attempt) for each in applying):
            yield attempt


def _draft(result: Result, attempt: Attempt, case: CaseFile, others: Sequence[Result]) -> Draft | None:
    """Describe one failure, with as many keys as it takes to leave out the cells that work."""
    export, exporters = result.export, _is_exporters(attempt)
    torch = release(export.versions.get("torch", "")) if export else ()
    product, version = ("torch", torch) if exporters else (result.observed.product, release(result.observed.version))
    opset = result.opset if exporters or export is None else export.opset
    if not product or not version:
        return None
    limits = {
        "opsets": ((opset,),) if opset else None,
        "mode": export.mode if export else None,
        "torch": (torch,) if torch and not exporters else None,
        "precision": result.precision,
        "frontend": None if exporters else result.frontend,
        "gpu": None if exporters else escape(result.gpu or "none"),
        "exporter": escape(result.exporter or ""),
    }
    always = {
        "opsets": result.opset != case.form(result.variant).opset,
        "mode": exporters,
        "frontend": result.frontend != "python",
    }
    keys = {"product": product, "versions": (version,), "variants": (result.variant,), "stage": attempt.stage}
    keys |= {key: value for key, value in limits.items() if value and always.get(key)}
    keys |= {"outcome": attempt.outcome.value} if attempt.outcome != "fail" else {}
    keys |= {"message": pattern} if (pattern := message_pattern(attempt)) else {}
    keys |= {"note": "It comes and goes."} if result.flaky and not exporters else {}
    draft = Draft(keys, (attempt.error or 0.0,) if has_band(attempt) else ())
    contradicted = _contradictions(draft, others)
    for key, value in limits.items():
        narrower = Draft(draft.keys | {key: value}, draft.errors)
        if contradicted and value and len(fewer := _contradictions(narrower, contradicted)) < len(contradicted):
            draft, contradicted = narrower, fewer
    return None if contradicted else draft


def _contradictions(draft: Draft, results: Sequence[Result]) -> list[Result]:
    """Return the cells that would become unexpected passes."""
    expectation = draft.expectation()
    return [
        result
        for result in results
        if applies(expectation, result)
        and not result.trigger_absent
        and any(
            side.cleared(expectation.stage) and _is_exporters(side) == expectation.stage.is_exporter_stage
            for side in _sides(result)
        )
    ]


def _joined(drafts: Sequence[Draft], key: str, releases: Releases) -> list[Draft]:
    """Make one of the drafts that differ only in `key`, as far as that covers nothing untested."""
    groups: defaultdict[object, list[Draft]] = defaultdict(list)
    for draft in drafts:
        rest = frozenset(item for item in draft.keys.items() if item[0] != key)
        groups[rest, key in draft.keys, bool(draft.errors)].append(draft)
    joined: list[Draft] = []
    for group in groups.values():
        follows = _follows(key, releases.get("torch" if key == "torch" else group[0].keys["product"], ()))
        first, *others = sorted(group, key=lambda draft: draft.keys.get(key, ()))
        joined.append(first)
        for draft in others:
            last = joined[-1]
            covered, more = last.keys.get(key, ()), draft.keys.get(key, ())
            if covered[-1:] == more or follows(covered[-1], more[0]):
                values = {key: tuple(dict.fromkeys(covered + more))} if covered else {}
                joined[-1] = Draft(last.keys | values, last.errors + draft.errors)
            else:
                joined.append(draft)
    return joined


def _follows(key: str, known: Collection[Release]) -> Callable[[Any, Any], bool]:
    if key == "variants":
        return lambda earlier, later: True
    if key == "opsets":
        return lambda earlier, later: bool(later[0] == earlier[0] + 1)
    return lambda earlier, later: _are_neighbours(earlier, later, known)


def _are_neighbours(earlier: Release, later: Release, known: Collection[Release]) -> bool:
    """Say whether the numbers leave no minor or patch release out, and none is known to lie between."""
    steps = [high - low for low, high in zip(earlier, later, strict=False)]
    step = next(filter(None, steps[1:3]), 0)
    # The catalogue may give a release with fewer digits than it reports of itself.
    between = (each for each in known if earlier < each < later and each != later[: len(each)])
    return steps[0] == 0 and step <= 1 and not any(between)


def _as_range(covered: Sequence[Release]) -> str:
    first, last = (".".join(map(str, each)) for each in (covered[0], covered[-1]))
    return first if first == last else f">={first},<={last}"


#: A pattern quotes at most this many parts of a message, each of at most about this many characters.
_QUOTES, _QUOTE_LENGTH = 3, 100


def has_band(attempt: Attempt) -> bool:
    """Say whether the failure is identified by the size of its error, and not by a message."""
    return attempt.silent and attempt.error is not None


def error_band(errors: Sequence[float]) -> tuple[float, float]:
    """Leave a factor of two each way, since tactics and GPUs move a wrong answer a little."""
    return float(f"{min(errors) / 2:.2g}"), float(f"{max(errors) * 2:.2g}")


def message_pattern(attempt: Attempt) -> str | None:
    """Return a pattern for the line that names the cause, without its node names, line numbers and sizes."""
    message = attempt.message
    if has_band(attempt) or attempt.outcome is Outcome.TIMEOUT:
        return None
    if attempt.signal and attempt.signal in message:
        return _escaped(attempt.signal)
    words = list(re.finditer(r"\S+", message))
    lasting = message_of(attempt).split()
    blocks = SequenceMatcher(None, [word[0] for word in words], lasting, autojunk=False).get_matching_blocks()
    spans = [_span(words[start : start + size]) for start, _, size in blocks if size]
    longest = sorted(sorted(spans, key=lambda span: span[0] - span[1])[:_QUOTES])
    pattern = ".*".join(_escaped(message[start:end]) for start, end in longest)
    return pattern if pattern and re.search(pattern, message) else f"^{_escaped(message)}$"


def _span(words: Sequence[re.Match[str]]) -> tuple[int, int]:
    start = words[0].start()
    return start, max(word.end() for word in words if word.start() - start < _QUOTE_LENGTH)


def _escaped(text: str) -> str:
    """`re.escape` would put a backslash before every space too, which nobody wants to read."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
