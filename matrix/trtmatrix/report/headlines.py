"""The cases that the front page leads with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.knowledge.conditions import Failure
from trtmatrix.knowledge.derive_conditions import failure_of
from trtmatrix.knowledge.releases import ReleaseId
from trtmatrix.report.addresses import case_href
from trtmatrix.report.cell_style import FAILURE_STYLES, CellStyle
from trtmatrix.report.labels import product_name
from trtmatrix.report.release_findings import ReleaseFindings


class Headline(NamedTuple):
    title: str
    href: str
    #: Each way in which some variant of the case fails, with the releases.
    failures: list[tuple[CellStyle, str]]


def headlines(
    measured: Mapping[ReleaseId, ReleaseFindings], files: Mapping[str, CaseFile]
) -> tuple[list[Headline], list[Headline]]:
    """Return the silently wrong cases, those on the most products and releases first, and the featured cases."""
    failing: defaultdict[str, defaultdict[Failure, set[ReleaseId]]] = defaultdict(lambda: defaultdict(set))
    for release, findings in measured.items():
        for each in findings.cases:
            if each.result.case in files and (failure := failure_of(each.verdict)):
                failing[each.result.case][failure].add(release)

    def headline(name: str, kinds: tuple[Failure, ...]) -> Headline:
        found = [(FAILURE_STYLES[kind], _releases_text(failing[name][kind])) for kind in kinds if failing[name][kind]]
        return Headline(files[name].title, case_href(name), found)

    def importance(name: str) -> tuple[object, ...]:
        releases = failing[name]["wrong"]
        return -len({each.product for each in releases}), -len(releases), not files[name].links, name

    wrong = sorted((name for name in failing if failing[name]["wrong"]), key=importance)
    featured = [name for name, file in sorted(files.items()) if file.featured]
    return [headline(name, ("wrong",)) for name in wrong], [headline(name, (*FAILURE_STYLES,)) for name in featured]


def _releases_text(releases: set[ReleaseId]) -> str:
    by_product = groupby(sorted(releases), key=lambda each: each.product)
    return "; ".join(f"{product_name(name)} {', '.join(each.version for each in own)}" for name, own in by_product)
