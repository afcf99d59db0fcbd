"""Names the side to blame, from cells that differ in the exporter alone or in the target alone."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from typing import Literal, NamedTuple

from trtmatrix.store.records import Result
from trtmatrix.workflows.bisect.history import GOOD, deepest_failure, state


class Blame(NamedTuple):
    #: None if nothing failed, or the cells cannot tell.
    side: Literal["exporter", "target", "model"] | None
    sentence: str


def blame(results: Sequence[Result]) -> list[Blame]:
    """The failures of an exporter, of the model and of a target are separate findings, so each may be there."""
    found = []
    spoilt = {each.exporter: each.verdict for each in results if each.blame == "torch"}
    if spoilt:
        failures = ", ".join(f"{name} ({verdict.outcome} at {verdict.stage})" for name, verdict in spoilt.items())
        found.append(Blame("exporter", f"The exporter is to blame, before any target sees the file: {failures}."))
    if own := next((each for each in results if each.blame == "model"), None):
        found.append(Blame("model", f"The model itself is to blame: {own.message}."))
    others = [each for each in results if each.exporter not in spoilt and each.blame != "model"]
    verdicts = [(each, each.target_verdict) for each in others if each.target_verdict]
    deepest = deepest_failure(verdict for _, verdict in verdicts)
    if deepest is not None:
        states = [(result, state(verdict, deepest)) for result, verdict in verdicts]
        found.append(_between([(result, each == GOOD) for result, each in states if each]))
    return found or [Blame(None, "No cell failed, so there is nothing to blame.")]


def _between(cells: list[tuple[Result, bool]]) -> Blame:
    pairs = [(good, bad) for (good, works), (bad, too) in permutations(cells, 2) if works and not too]
    by_target = next(((good, bad) for good, bad in pairs if good.exporter == bad.exporter), None)
    by_exporter = next(((good, bad) for good, bad in pairs if good.column == bad.column), None)
    if by_target and by_exporter:
        bad = by_exporter[1]
        return Blame(
            None,
            f"The cells cannot tell which side is to blame: it takes both, as with {bad.exporter} on {bad.column}."
            " Changing either one avoids the failure.",
        )
    if by_target:
        good, bad = by_target
        return Blame(
            "target", f"The target is to blame: one file from {bad.exporter} fails on {bad.column}, not {good.column}."
        )
    if by_exporter:
        good, bad = by_exporter
        return Blame(
            "exporter",
            f"The exporter makes the difference: {bad.column} fails on the file from {bad.exporter}, and not on that"
            f" from {good.exporter}. No target that was tried takes the former.",
        )
    return Blame(
        None,
        "The cells cannot tell which side is to blame: no single change of exporter or target avoids the failure."
        " Add others with --exporter and --target.",
    )
