"""Failures grouped by cause: for the pages of cases and operators, and as the data of search.html."""

from __future__ import annotations

import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.knowledge.known_issues import message_rules
from trtmatrix.knowledge.snapshot import Snapshot
from trtmatrix.report.addresses import case_href, cell_href, operator_href
from trtmatrix.report.cell_style import CellStyle, verdict_style
from trtmatrix.report.columns import GridColumn
from trtmatrix.report.labels import natural, product_name, range_name, target_name
from trtmatrix.report.writer import SiteWriter
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import FailureSignature, message_of


@dataclass
class FailureGroup:
    #: One of the failures. The others differ from it only in names and numbers.
    failure: Attempt
    href: str
    results: list[Result] = field(default_factory=list)
    #: The exporters or targets that failed in this way, each with the address of one such cell.
    environments: dict[str, str] = field(default_factory=dict)

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(result.variant for result in self.results))

    @property
    def style(self) -> CellStyle:
        return verdict_style(self.failure)


class _Subject(NamedTuple):
    """The case, operator or suite test that a search result links to."""

    kind: str
    name: str
    title: str
    href: str


def failure_groups(
    results: Iterable[Result], columns: Sequence[GridColumn], *, exporters: bool = True
) -> list[FailureGroup]:
    """Return the causes: wrong outputs first, then failures of the default variant, then the commonest."""
    order = {column.key: index for index, column in enumerate(columns)}
    found: dict[FailureSignature, FailureGroup] = {}
    for result in sorted(results, key=lambda result: (natural(result.exporter or ""), order[result.column])):
        for failure, environment, href in _failures(result, exporters=exporters):
            group = found.setdefault(result.signature(failure), FailureGroup(failure, href))
            group.results.append(result)
            group.environments.setdefault(environment, href)
    return sorted(
        found.values(),
        key=lambda group: (not group.failure.silent, DEFAULT_VARIANT not in group.variants, -len(group.results)),
    )


def _failures(result: Result, *, exporters: bool = True) -> Iterator[tuple[Attempt, str, str]]:
    """Yield the failure of each side, with the name of its exporter or target and the address that shows it."""
    if exporters and result.export and result.export.verdict.outcome.is_failure:
        yield result.export.verdict, result.exporter or "the reference", cell_href(result.cell, "exporter")
    if (verdict := result.target_verdict) and verdict.outcome.is_failure:
        yield verdict, target_name(result), cell_href(result.cell, "target")


def write_search_data(writer: SiteWriter, snapshot: Snapshot) -> None:
    """Write each distinct error with the cases that gave it, and the message patterns of the cases' expectations."""
    examples: dict[tuple[str, CellStyle], Attempt] = {}
    subjects: dict[tuple[str, CellStyle], dict[_Subject, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for result in snapshot.results():
        for failure, environment, href in _failures(result):
            key = _search_text(failure), verdict_style(failure)
            examples.setdefault(key, failure)
            subjects[key][_subject(result, snapshot)].setdefault(environment, href)
    errors = [
        {
            "words": words,
            "message": example.message,
            "style": style._asdict(),
            "subjects": [
                {**subject._asdict(), "environments": sorted(hrefs.items(), key=lambda item: natural(item[0]))}
                for subject, hrefs in sorted(subjects[words, style].items())
            ],
        }
        for (words, style), example in examples.items()
    ]
    reported = [
        {
            **rule._asdict(),
            "name": name,
            "title": file.title,
            "href": case_href(name),
            "where": f"{product_name(each.product)} {range_name(each.versions)}",
            "evidence": each.evidence,
        }
        for name, file in snapshot.files.items()
        for each in file.own_failures
        for rule in message_rules(file, each)
    ]
    writer.data("errors", {"errors": errors, "reported": reported})


def _search_text(failure: Attempt) -> str:
    """Return the lines that pasted text is matched with. For a signal, they include the name that a shell prints."""
    words = message_of(failure)
    if failure.signal and failure.signal in signal.Signals.__members__:
        return f"{words}\n{failure.signal}\n{signal.strsignal(signal.Signals[failure.signal])}"
    return words


def _subject(result: Result, snapshot: Snapshot) -> _Subject:
    if not result.suite:
        file = snapshot.files.get(result.case)
        return _Subject("case", result.case, file.title if file else result.case, case_href(result.case))
    if result.export and result.export.triggers:
        operator = result.export.triggers[0]
        return _Subject("operator", operator, operator, operator_href(operator))
    return _Subject("test", result.case, result.case, cell_href(result.cell))
