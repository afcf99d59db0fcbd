"""The operator table, and the page of each operator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from trtmatrix.knowledge.operator_support import OperatorTestOutcome, Support, SupportLevel, TargetKey
from trtmatrix.report.cell_style import MEANINGS, Look, look_of
from trtmatrix.report.columns import Column
from trtmatrix.report.failure_groups import reasons
from trtmatrix.report.grid import Entry, Facet, Grid, Row
from trtmatrix.report.labels import day, gpu_name, natural, type_name
from trtmatrix.report.matrices import case_href
from trtmatrix.report.output import file_name
from trtmatrix.report.snapshot import Snapshot

Places = Mapping[TargetKey, Support]

_FACETS = (Facet("type", "Type", "All", breakdown=True), Facet("gpu", "GPU", "Any"))
_MEANINGS = {
    "pass": ("Yes", "every test ran and gave the right numbers. “So far” says that some are untried"),
    "built": ("Builds", "every test was accepted, but the numbers are unchecked"),
    "partial": ("Partial", "some tests are refused. “Some types” says that only those with other types are"),
    "built-partial": ("Partly builds", "likewise, but the numbers of the accepted tests are unchecked"),
    "wrong": ("Wrong", "at least one test gave wrong numbers or shapes, and nothing complained"),
    "fail": ("No", "every test was refused, and no case shows it to work"),
    "skipped": ("Untested", "the tests were not run, or the host could not tell"),
    "none": MEANINGS["none"],
}
_TONES = {
    SupportLevel.SUPPORTED: "pass",
    SupportLevel.UNCHECKED: "built",
    SupportLevel.PARTIAL: "partial",
    SupportLevel.WRONG: "wrong",
    SupportLevel.UNSUPPORTED: "fail",
    SupportLevel.UNTESTED: "skipped",
}
_TYPES_SHOWN = 3


def operator_href(name: str) -> str:
    return f"operators/{_page(name)}"


def _page(name: str) -> str:
    return file_name(name.lower() if name.isalnum() else name)


def operator_grid(support: Mapping[str, Places], columns: Sequence[Column]) -> Grid:
    rows = []
    for name, places in support.items():
        entries = defaultdict(list)
        for place, found in _best_first(places):
            gpu, date = gpu_name(place.gpu), _date(found)
            entries[place.column].append(Entry(_look(found, with_types=True), ("", gpu), date, _page(name)))
            for type_, part in found.by_type().items():
                entries[place.column].append(Entry(_look(part), (type_, gpu), date, _page(name)))
        rows.append(Row(name, name, operator_href(name), entries=entries))
    return Grid("operators", "operator", "operators/", _FACETS, columns, rows, _MEANINGS)


def operator_page(name: str, places: Places, columns: Sequence[Column], snapshot: Snapshot) -> dict[str, Any]:
    best: dict[str, Support] = {}
    for place, found in _best_first(places):
        best.setdefault(place.column, found)
    types: dict[str, dict[str, Look]] = defaultdict(dict)
    tests: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
    test_types, cells = {}, []
    for column, found in best.items():
        for type_, part in found.by_type().items():
            types[type_][column] = _look(part)
        for trial in found.trials:
            for result in trial.results:
                cells.append(cell := snapshot.cell_of(result))
                verdict, test = result.target_verdict or result.verdict, result.case.rpartition("/")[2]
                look = look_of(verdict, absent=result.trigger_absent, flaky=result.flaky, once=result.unconfirmed)
                tests[test, result.variant][column] = Entry(look, (gpu_name(result.gpu),), day(verdict.date), cell.id)
                test_types[test] = trial.types
    shown = [column for column in columns if column.key in best]
    return {
        "name": name,
        "cases": [
            (file.title, case_href(case)) for case, file in sorted(snapshot.files.items()) if name in file.triggers
        ],
        "columns": shown,
        "overall": {column: _look(found) for column, found in best.items()},
        "types": sorted(types.items(), key=lambda item: natural(item[0])),
        "tests": sorted(tests.items(), key=lambda item: (natural(item[0][0]), item[0][1])),
        "test_types": test_types,
        "realistic_only": any(trial.realistic_only for found in best.values() for trial in found.trials),
        "wrong_as_written": any(trial.wrong_only_as_written for found in best.values() for trial in found.trials),
        "only_in_cases": any(map(_works_only_in_cases, best.values())),
        "wrong_in_cases": any(map(_is_wrong_only_in_cases, best.values())),
        "reasons": reasons(cells, shown, exporters=False),
    }


def _best_first(places: Places) -> list[tuple[TargetKey, Support]]:
    return sorted(places.items(), key=lambda item: (item[1].tested == 0, item[0].gpu is None, -item[1].tested))


def _date(support: Support) -> str:
    return day(max(result.verdict.date for trial in support.trials for result in trial.results))


def _works_only_in_cases(support: Support) -> bool:
    return support.level is SupportLevel.PARTIAL and not support.working


def _is_wrong_only_in_cases(support: Support) -> bool:
    return bool(support.wrong_cases) and support.level is not SupportLevel.WRONG


def _remark(support: Support) -> str:
    if _works_only_in_cases(support):
        return "but a case does"
    if support.level is SupportLevel.UNTESTED and support.tested:
        return "but a case may"
    if _is_wrong_only_in_cases(support):
        return "a case is wrong"
    if not support.wrong_only_as_written:
        return ""
    # Name the opset: a model with constant axes and a new opset can be as wrong as the test.
    results = [
        result for trial in support.trials if trial.answer is OperatorTestOutcome.WRONG for result in trial.results
    ]
    opsets = [(result.outcome.is_success, result.export.opset or 0) for result in results if result.export]
    right, wrong = (max(opset for passed, opset in opsets if passed is wanted) for wanted in (True, False))
    return f"right at opset {right}" if right < wrong else "right with constants"


def _types(support: Support) -> str:
    names = [type_name(name) for name in support.working_types]
    return " ".join(names[:_TYPES_SHOWN]) + (f" +{len(names) - _TYPES_SHOWN}" if len(names) > _TYPES_SHOWN else "")


def _look(support: Support, *, with_types: bool = False) -> Look:
    level, counts = support.level, support.counts
    tone = "built-partial" if level is SupportLevel.PARTIAL and not counts[OperatorTestOutcome.PASS] else _TONES[level]
    word = "Runs" if level is SupportLevel.UNCHECKED and not counts[OperatorTestOutcome.BUILT] else _MEANINGS[tone][0]
    note = f"in {counts[OperatorTestOutcome.WRONG]}" if level is SupportLevel.WRONG else f"{support.working}"
    note += f" of {support.tested}"
    if counts[OperatorTestOutcome.UNTESTED]:
        note += f", {counts[OperatorTestOutcome.UNTESTED]} untried"
        word = "So far" if level is SupportLevel.SUPPORTED else word
    elif tone == "built-partial":
        note += " build"
    if level is SupportLevel.PARTIAL:
        word = "Some types" if with_types and support.working and support.fails_only_for_types else "Partial"
    extra = (_remark(support) or _types(support)) if with_types else ""
    failed = None if level is SupportLevel.UNTESTED else level not in (SupportLevel.SUPPORTED, SupportLevel.UNCHECKED)
    return Look(
        tone,
        word,
        note if support.tested else "",
        "crash" if counts[OperatorTestOutcome.CRASHED] else "",
        extra,
        failed,
    )
