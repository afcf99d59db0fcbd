"""The cases that the front page leads with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.knowledge.conditions import Failure
from trtmatrix.knowledge.failure_groups import failure_of
from trtmatrix.knowledge.releases import ReleaseId
from trtmatrix.report.addresses import case_href
from trtmatrix.report.cell_style import FAILURE_STYLES, CellStyle
from trtmatrix.report.labels import product_name
from trtmatrix.report.release_findings import ReleaseFindings

#: The releases on which each variant of a case fails in one way.
_Variants = dict[str, set[ReleaseId]]


class Headline(NamedTuple):
    title: str
    href: str
    #: Each way in which some variant of the case fails, with the releases.
    failures: list[tuple[CellStyle, str]]


def headlines(
    measured: Mapping[ReleaseId, ReleaseFindings], files: Mapping[str, CaseFile]
) -> tuple[list[Headline], list[Headline]]:
    """Return the silently wrong cases, those on the most products and releases first, and the featured cases."""
    failing: defaultdict[str, defaultdict[Failure, _Variants]] = defaultdict(lambda: defaultdict(dict))
    for release, findings in measured.items():
        for each in findings.cases:
            file, failure = files.get(each.result.case), failure_of(each.verdict)
            if file and failure and each.result.variant not in file.workarounds:
                failing[each.result.case][failure].setdefault(each.result.variant, set()).add(release)

    def headline(name: str, kinds: tuple[Failure, ...]) -> Headline:
        found = [(FAILURE_STYLES[kind], _where(failing[name][kind])) for kind in kinds if failing[name][kind]]
        return Headline(files[name].title, case_href(name), found)

    def importance(name: str) -> tuple[object, ...]:
        # The title of a case about an exporter, or of one with another main failure, does not describe this fault.
        releases = failing[name]["wrong"].get(DEFAULT_VARIANT, set())
        is_about_torch = any(each.product == "torch" for each in files[name].expect)
        products = {each.product for each in releases}
        return is_about_torch, -len(products), -len(releases), not files[name].links, name

    wrong = sorted((name for name in failing if failing[name]["wrong"]), key=importance)
    featured = [name for name, file in sorted(files.items()) if file.featured]
    return [headline(name, ("wrong",)) for name in wrong], [headline(name, (*FAILURE_STYLES,)) for name in featured]


def _where(variants: _Variants) -> str:
    """Name the releases on which the default variant fails, or else the variants that fail and their releases."""
    releases = variants.get(DEFAULT_VARIANT) or set().union(*variants.values())
    by_product = groupby(sorted(releases), key=lambda each: each.product)
    text = "; ".join(f"{product_name(name)} {', '.join(each.version for each in own)}" for name, own in by_product)
    return text if DEFAULT_VARIANT in variants else f"{text} (variant {' or '.join(sorted(variants))})"
