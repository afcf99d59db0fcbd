"""The page of each release, and the data with which the other pages follow the visitor's release."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.knowledge.conditions import Conditions
from trtmatrix.knowledge.contributed import ContributedResults
from trtmatrix.knowledge.documented import contradictions, listing_of
from trtmatrix.knowledge.releases import ExpectedFailure, ReleaseChoices, ReleaseId, expected_failures
from trtmatrix.report import labels
from trtmatrix.report.addresses import cell_href, release_href
from trtmatrix.report.cell_style import CellStyle
from trtmatrix.report.contributed_pages import cards, contributed_href
from trtmatrix.report.headlines import Headline
from trtmatrix.report.operator_pages import support_style
from trtmatrix.report.release_findings import ConditionLine, ReleaseFindings
from trtmatrix.report.writer import SiteWriter


class Note(NamedTuple):
    """One statement about a case or an operator on a release."""

    evidence: Literal["measured", "predicted", "reported", "documented"]
    word: str
    text: str = ""
    href: str | None = None
    #: Only for a measured result, since the other kinds of evidence must not have the colours of a cell.
    style: dict[str, Any] | None = None
    #: The variants of a case that it is about.
    variants: Sequence[str] = ()
    fails: bool = True


class ReleasePages(NamedTuple):
    choices: ReleaseChoices
    measured: Mapping[ReleaseId, ReleaseFindings]
    files: Mapping[str, CaseFile]
    operators: Collection[str]
    conditions: Conditions
    contributed: ContributedResults
    #: The cases that are silently wrong on some release.
    wrong: Sequence[Headline]

    def write(self, writer: SiteWriter) -> None:
        summaries = []
        for release in reversed(self.choices.releases):
            page = self._page(release)
            writer.page(release_href(release), "release.html", wrong_elsewhere=self.wrong, **page)
            writer.data(f"release-{release.key}", self._data(release, page))
            summaries.append(page)
        writer.page("releases.html", "releases.html", releases=summaries)
        targets = {name: release.key for name, release in self.choices.targets.items()}
        writer.data("releases", {"options": list(self._options()), "targets": targets})

    def _options(self) -> Iterator[tuple[str, str, str, str]]:
        """Yield the group, the value, the text and the release of each option of the list of releases."""
        for release in sorted(self.choices.releases, key=lambda each: each.numbers, reverse=True):
            text = labels.release_name(release) + ", measured" * (release in self.measured)
            yield labels.product_name(release.product), release.key, text, release.key
        for each in sorted(self.choices.pairings, key=lambda each: labels.natural(each.version), reverse=True):
            yield each.family, each.key, f"{each.family} {each.version} (TensorRT {each.tensorrt})", each.release.key

    def _page(self, release: ReleaseId) -> dict[str, Any]:
        findings = self.measured.get(release)
        tested = {(each.result.case, each.result.variant) for each in findings.cases} if findings else set()
        # Where a case was measured, its result says more than its range.
        expected = [
            each
            for each in expected_failures(release, self.files)
            if each.expectation.evidence == "reported" or tested.isdisjoint((each.case, name) for name in each.variants)
        ]
        targets = {each.entry for each in findings.columns} if findings else set()
        contributed = self.contributed.for_release(release.product, release.version)
        is_listed = release.product == "tensorrt"
        return {
            "release": release,
            "name": labels.release_name(release),
            "findings": findings,
            "pairings": [each for each in self.choices.pairings if each.release == release],
            "reported": [each for each in expected if each.expectation.evidence == "reported"],
            "expected": [each for each in expected if each.expectation.evidence != "reported"],
            "unlisted": [
                (name, listing_of(name))
                for name in (self.operators if is_listed else ())
                if not listing_of(name).covers(release.version)
            ],
            "contradictions": [
                (name, text)
                for name in (self.operators if targets else ())
                for target, text in contradictions(name, self.conditions)
                if target in targets
            ],
            "contributed": cards(each for each in contributed if each.verdict.outcome.is_failure and not each.suite),
            "contributed_count": len(contributed),
            "contributed_hrefs": sorted(
                {contributed_href(release.product, each.column.version) for each in contributed}
            ),
            "measured": sorted(self.measured),
        }

    def _data(self, release: ReleaseId, page: Mapping[str, Any]) -> dict[str, Any]:
        findings = self.measured.get(release) or ReleaseFindings([])
        cases, operators = defaultdict[str, list[Note]](list), defaultdict[str, list[Note]](list)
        for each in findings.cases:
            style, result = each.style, each.result
            where = " · ".join(filter(None, (labels.target_name(result), result.exporter)))
            note = Note(
                "measured", style.word, where, cell_href(result.cell, "target"), style._asdict(), [result.variant]
            )
            cases[result.case].append(note)
        for failure in (*page["reported"], *page["expected"]):
            cases[failure.case].append(_expected_note(failure))
        for name, support in findings.operators.items():
            style = support_style(support)
            operators[name].append(Note("measured", style.word, style.note, style=_without_note(style)))
        for line in findings.conditions:
            operators[line.condition.operator].append(_condition_note(line))
        for line in findings.predicted:
            operators[line.condition.operator].append(_condition_note(line, f" on {findings.earlier}"))
        for name in self.operators if release.product == "tensorrt" else ():
            listing = listing_of(name)
            is_listed = listing.covers(release.version)
            word, text = "Listed" if is_listed else "Not listed", f"It is {listing.text}."
            operators[name].append(Note("documented", word, text, listing.source, fails=not is_listed))
        return {
            "name": page["name"],
            "href": release_href(release),
            "columns": [each.key for each in findings.columns],
            "contributed": page["contributed_count"],
            **{
                kind: {name: [each._asdict() for each in own] for name, own in notes.items()}
                for kind, notes in (("cases", cases), ("operators", operators))
            },
        }


def _without_note(style: CellStyle) -> dict[str, Any]:
    return style._replace(note="")._asdict()


def _condition_note(line: ConditionLine, where: str = "") -> Note:
    return Note("predicted", line.condition.verb.capitalize() + where, line.condition.when)


def _expected_note(failure: ExpectedFailure) -> Note:
    each = failure.expectation
    conditions = labels.conditions_name(each.model_copy(update={"variants": ("default",)}))
    text = " · ".join(
        filter(None, (f"{labels.product_name(each.product)} {labels.range_name(each.versions)}", conditions))
    )
    if each.evidence == "reported":
        return Note("reported", labels.failure_name(each), text, failure.link, variants=failure.variants)
    return Note("predicted", labels.failure_name(each), text, variants=failure.variants)
