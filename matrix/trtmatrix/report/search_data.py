"""The data behind the two pages that answer a visitor's own question: upgrade.html and search.html."""

from __future__ import annotations

import signal
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from trtmatrix.knowledge.known_issues import message_rules
from trtmatrix.knowledge.latency import latency_of
from trtmatrix.knowledge.upgrade import slower_columns
from trtmatrix.report.cell_style import Look, look_of
from trtmatrix.report.columns import Column
from trtmatrix.report.failure_groups import failures
from trtmatrix.report.grid import Numbering
from trtmatrix.report.labels import gpu_name, natural, product_name, range_name
from trtmatrix.report.matrices import case_href
from trtmatrix.report.operators import operator_href
from trtmatrix.report.output import Output
from trtmatrix.report.snapshot import Cell, Snapshot
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import message_of, shift


def write_upgrade_data(output: Output, snapshot: Snapshot, columns: Sequence[Column]) -> None:
    """Write a file for each column, and a table of what each pair of verdicts means. upgrade.js only joins them."""
    places = {column.key: place for place, column in enumerate(columns)}
    slower = slower_columns(cell.result for cell in snapshot.cells.values())
    states: dict[tuple[object, ...], tuple[int, Attempt]] = {}
    causes = Numbering()
    files: list[list[tuple[object, ...]]] = [[] for _ in columns]
    for key, cell in snapshot.cells.items():
        result = cell.result
        verdict = result.target_verdict
        if verdict is None or not verdict.outcome.is_finding:
            continue
        state, _ = states.setdefault(
            (verdict.outcome, verdict.stage, verdict.silent, verdict.reason), (len(states), verdict)
        )
        words = (key.exporter, key.opset and f"opset {key.opset}", key.precision != "fp32" and key.precision)
        latency, failed = latency_of(result), verdict.outcome.is_failure
        files[places[key.column]].append(
            (
                result.title,
                " · ".join(word for word in words if isinstance(word, str)),
                gpu_name(key.gpu),
                cell.id,
                state,
                (causes[result.signature(verdict)], verdict.message) if failed else None,
                latency.median if latency else None,
                [places[column] for column in slower.get(key, ())],
                bool(result.suite),
            )
        )
    for place, rows in enumerate(files):
        output.data(f"column-{place}", rows)
    verdicts = [verdict for _, verdict in states.values()]
    table = {
        "looks": [look_of(verdict)._asdict() for verdict in verdicts],
        "shifts": [[shift(old, new) for new in verdicts] for old in verdicts],
    }
    output.data("upgrade", table)


def write_search_data(output: Output, snapshot: Snapshot) -> None:
    """Write each distinct error with the cases that gave it, and the patterns of errors that were only reported."""
    samples: dict[tuple[str, Look], Attempt] = {}
    homes: dict[tuple[str, Look], dict[tuple[str, str, str], dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for cell in snapshot.cells.values():
        for failure, place, href in failures(cell):
            key = _words(failure), look_of(failure)
            samples.setdefault(key, failure)
            homes[key][_home(cell, snapshot)].setdefault(place, href)
    errors = [
        {
            "words": words,
            "message": sample.message,
            "look": look._asdict(),
            "homes": [
                {"kind": kind, "title": title, "href": href, "places": sorted(seen.items(), key=_by_name)}
                for (kind, title, href), seen in sorted(homes[words, look].items())
            ],
        }
        for (words, look), sample in samples.items()
    ]
    reported = [
        {
            **rule._asdict(),
            "title": file.title,
            "href": case_href(name),
            "where": f"{product_name(each.product)} {range_name(each.versions)}",
            "evidence": each.evidence,
        }
        for name, file in snapshot.files.items()
        for each in file.expect
        for rule in message_rules(file, each)
    ]
    output.data("errors", {"errors": errors, "reported": reported})


def _by_name(item: tuple[str, str]) -> Any:
    return natural(item[0])


def _words(failure: Attempt) -> str:
    """Return the wordings to match a pasted text against, one a line. A shell reports a signal in its own words."""
    words = message_of(failure)
    if failure.signal and failure.signal in signal.Signals.__members__:
        return f"{words}\n{failure.signal}\n{signal.strsignal(signal.Signals[failure.signal])}"
    return words


def _home(cell: Cell, snapshot: Snapshot) -> tuple[str, str, str]:
    result = cell.result
    if not result.suite:
        file = snapshot.files.get(result.case)
        return "case", file.title if file else result.case, case_href(result.case)
    if result.export and result.export.triggers:
        return "operator", result.export.triggers[0], operator_href(result.export.triggers[0])
    return "test", result.case, cell.href
