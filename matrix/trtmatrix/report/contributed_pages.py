"""The pages of contributed results: an overview, and one page for each release. They never use the style of a cell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from trtmatrix.contributions.records import Column
from trtmatrix.enums import Outcome
from trtmatrix.knowledge.changes import describe
from trtmatrix.knowledge.contributed import Confirmation, ContributedResult, ContributedResults, Origin, OtherResult
from trtmatrix.report import labels
from trtmatrix.report.addresses import cell_href, file_name
from trtmatrix.report.writer import SiteWriter
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import message_of

OVERVIEW = "contributed.html"
_FOLDER = "contributed"


class Second(NamedTuple):
    """A result of a second source, as the page words it."""

    source: str
    gpu: str
    words: str
    message: str
    #: Of our own cell.
    href: str | None
    is_same_architecture: bool


class Card(NamedTuple):
    """Results of one column that ended in the same way, and have the same status."""

    words: str
    #: That of the first model. The others may differ in names and numbers.
    message: str
    status: Confirmation
    origin: str
    gpu: str
    #: The models, with their remarks.
    titles: list[str]
    #: The sources that confirm them.
    confirmed_by: list[str]
    #: What contradicts the first of them. The others are contradicted in the same way.
    disagreements: list[Second]


class ColumnSummary(NamedTuple):
    origin: Origin
    column: Column
    outcomes: Counter[str]
    statuses: Counter[Confirmation]


class ReleaseSummary(NamedTuple):
    name: str
    href: str
    columns: list[ColumnSummary]
    #: The number of models about which sources disagree.
    disagreements: int


def contributed_href(product: str, version: str) -> str:
    return f"{_FOLDER}/{file_name(f'{product}-{version}')}"


def write_contributed_pages(writer: SiteWriter, contributed: ContributedResults, refused: Sequence[str] = ()) -> None:
    """`refused` has the cause for each file that could not be read."""
    (writer.folder / _FOLDER).mkdir(exist_ok=True)
    releases = []
    for product, version in contributed.releases():
        results = [each for each in contributed.for_release(product, version) if each.column.version == version]
        contradicted = [each for each in results if each.disagreements]
        name = f"{labels.product_name(product)} {version}"
        models = {each.name for each in contradicted}
        releases.append(ReleaseSummary(name, contributed_href(product, version), _columns(results), len(models)))
        failed = [each for each in results if each.verdict.outcome.is_failure and not each.disagreements]
        writer.page(
            releases[-1].href,
            "contributed_release.html",
            release=releases[-1],
            disagreements=cards(contradicted),
            case_failures=cards(each for each in failed if not each.suite),
            suite_failures=cards(each for each in failed if each.suite),
            successes=cards(each for each in results if each.verdict.outcome.is_success and not each.disagreements),
        )
    writer.page(OVERVIEW, "contributed.html", releases=releases[::-1], refused=refused)


def cards(results: Iterable[ContributedResult]) -> list[Card]:
    """Group results for the macro `card_list` of contributed_parts.html. Silently wrong results come first."""

    def key(result: ContributedResult) -> Hashable:
        seconds = tuple((_source(each), each.gpu, _ending(each.attempt)) for each in result.disagreements)
        confirmers = tuple(map(_source, result.agreements))
        return result.origin, result.column.id, _ending(result.verdict), result.status, confirmers, seconds

    groups = _grouped(results, key)
    groups.sort(key=lambda group: (*_severity(group[0].verdict), -len(group)))
    return [_card(group) for group in groups]


def _card(group: Sequence[ContributedResult]) -> Card:
    first = group[0]
    return Card(
        words=_words(first.verdict),
        message=first.verdict.message,
        status=first.status,
        origin=_origin(first.origin),
        gpu=_place(first.column),
        titles=[_title(each) for each in group],
        confirmed_by=list(dict.fromkeys(map(_source, first.agreements))),
        disagreements=[
            Second(
                source=_source(other),
                gpu=other.gpu or "no GPU",
                words=_words(other.attempt),
                message=other.attempt.message,
                href=cell_href(other.ours.cell) if other.ours else None,
                is_same_architecture=other.compute_capability == first.column.compute_capability,
            )
            for other in first.disagreements
        ],
    )


def _columns(results: Iterable[ContributedResult]) -> list[ColumnSummary]:
    return [
        ColumnSummary(
            group[0].origin,
            group[0].column,
            Counter(_kind(each.verdict) for each in sorted(group, key=lambda each: _severity(each.verdict))),
            Counter(each.status for each in group),
        )
        for group in _grouped(results, lambda result: (result.origin, result.column.id))
    ]


def _grouped(
    results: Iterable[ContributedResult], key: Callable[[ContributedResult], Hashable]
) -> list[list[ContributedResult]]:
    groups: dict[Hashable, list[ContributedResult]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return list(groups.values())


def _ending(verdict: Attempt) -> tuple[str, str]:
    return _words(verdict), message_of(verdict)


def _severity(verdict: Attempt) -> tuple[bool, bool, bool, bool]:
    outcome = verdict.outcome
    return (
        not verdict.silent or verdict.is_models_fault,
        outcome is not Outcome.CRASH,
        not outcome.is_failure,
        outcome is not Outcome.PASS,
    )


def _kind(verdict: Attempt) -> str:
    if verdict.is_models_fault:
        return "fail because of the model"
    if verdict.outcome in (Outcome.BUILT, Outcome.RAN):
        return f"{verdict.outcome} with unchecked outputs"
    return "silently wrong" if verdict.silent else str(verdict.outcome)


def _words(verdict: Attempt) -> str:
    kind = _kind(verdict)
    return (describe(verdict) if kind == verdict.outcome else kind).capitalize()


def _title(result: ContributedResult) -> str:
    cell = result.cell
    remarks = [cell.torch and f"torch {cell.torch}", cell.trigger_absent and "no trigger", cell.flaky and "flaky"]
    text = ", ".join(each for each in remarks if isinstance(each, str))
    return f"{result.title} ({text})" if text else result.title


def _place(column: Column) -> str:
    return ", ".join(
        filter(None, (column.gpu or "no GPU", labels.configuration_name(column.frontend, column.settings)))
    )


def _origin(origin: Origin) -> str:
    return f"{origin.file} by {origin.name}" if origin.name else origin.file


def _source(other: OtherResult) -> str:
    return _origin(other.origin) if other.origin else "our own run"
