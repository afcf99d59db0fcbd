"""A Markdown summary, for a CI job's page or a pull request."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from trtmatrix.enums import Outcome
from trtmatrix.files import write_atomically
from trtmatrix.formats.cells import JudgedCell, cell_name, column_name, tally
from trtmatrix.formats.markdown_parts import CauseItem, code, section, table_row
from trtmatrix.knowledge.changes import Change, Kind, describe, group_by_cause
from trtmatrix.knowledge.expectations import Status
from trtmatrix.knowledge.latency import describe_slowdown, slowdowns
from trtmatrix.store.records import Result


def write_markdown(path: Path, cells: Sequence[JudgedCell], changes: Sequence[Change]) -> None:
    results = [row.result for row in cells]
    sections = {
        **_changed(changes),
        "Unexpected failures": _unexpected(cells, Status.UNEXPECTED_FAILURE),
        "Unexpected passes": _unexpected(cells, Status.UNEXPECTED_PASS),
        "Host errors": _host_errors(cells),
        "Slower than the previous release": _slower_releases(results),
    }
    lines = ["# trtmatrix", "", _headline(cells, changes)]
    for title, items in sections.items():
        lines += section(title, items)
    lines += ["", "## Cells", "", *_table(results)] if results else []
    write_atomically(path, "\n".join(lines) + "\n")


def _headline(cells: Sequence[JudgedCell], changes: Sequence[Change]) -> str:
    unexpected = sum(row.judgement.status.fails_run for row in cells)
    errors = sum(row.host_error is not None for row in cells)
    counts = f"Cells: {len(cells)}. Unexpected: {unexpected}. Untested because of host errors: {errors}."
    return f"**{tally(changes) or 'No changes'}.** {counts}"


def _changed(changes: Sequence[Change]) -> dict[str, list[CauseItem]]:
    sections: dict[str, list[CauseItem]] = defaultdict(list)
    for group in group_by_cause(changes):
        if group.failure:
            heading = f"{'was ' if group.is_gone else ''}{describe(group.failure)}"
            heading += f": {code(group.failure.message)}" if group.failure.message else ""
        else:
            heading = "no failure"
        sections[group.kind.label.capitalize()].append((heading, [_change_line(each) for each in group.changes]))
    return sections


def _change_line(change: Change) -> str:
    was = f", was {code(change.old.message)}" if change.kind is Kind.CHANGED_CAUSE and change.old else ""
    return f"{code(cell_name(change.after))}: {change.transition}{was}"


def _unexpected(cells: Sequence[JudgedCell], status: Status) -> list[CauseItem]:
    items: dict[object, CauseItem] = {}
    for row in cells:
        if row.judgement.status is status:
            verdict = row.judged_verdict
            heading = describe(verdict) + (f": {code(verdict.message)}" if verdict.message else "")
            items.setdefault(row.result.signature(verdict), (heading, []))[1].append(code(cell_name(row.result)))
    return list(items.values())


def _host_errors(cells: Sequence[JudgedCell]) -> list[CauseItem]:
    items: dict[str, list[str]] = defaultdict(list)
    for row in cells:
        if host_error := row.host_error:
            items[code(f"{host_error.message} {host_error.advice}")].append(code(cell_name(row.result)))
    return list(items.items())


def _slower_releases(results: Sequence[Result]) -> list[CauseItem]:
    items: dict[str, list[str]] = defaultdict(list)
    for each in slowdowns(results):
        heading = f"{code(each.older.column)} to {code(each.newer.column)}"
        items[heading].append(f"{code(cell_name(each.newer))}: {describe_slowdown(each.old, each.new)}")
    return list(items.items())


def _table(results: Sequence[Result]) -> Iterator[str]:
    columns: dict[str, Counter[Outcome]] = defaultdict(Counter)
    for result in results:
        columns[column_name(result)][result.outcome] += 1
    outcomes = [outcome for outcome in Outcome if any(counts[outcome] for counts in columns.values())]
    yield f"| Target | {' | '.join(outcomes)} |"
    yield "|---|" + "--:|" * len(outcomes)
    for name, counts in columns.items():
        yield table_row([code(name), *(str(counts[outcome] or "") for outcome in outcomes)])
