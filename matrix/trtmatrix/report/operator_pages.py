"""The operator table, and the page of each operator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from trtmatrix.config.case import CaseFile
from trtmatrix.knowledge.conditions import Conditions
from trtmatrix.knowledge.documented import contradictions, listing_of
from trtmatrix.knowledge.known_issues import trigger_sets
from trtmatrix.knowledge.operator_support import (
    OperatorSupport,
    OperatorTestOutcome,
    SupportByTarget,
    SupportLevel,
    TargetKey,
    most_tested_first,
)
from trtmatrix.knowledge.snapshot import cell_state
from trtmatrix.report.addresses import case_href, cell_id, operator_file, operator_href
from trtmatrix.report.cell_style import CellStyle, style_of
from trtmatrix.report.columns import GridColumn
from trtmatrix.report.condition_cards import condition_cards
from trtmatrix.report.failures import failure_groups
from trtmatrix.report.grid import Facet, Grid, GridEntry, GridRow
from trtmatrix.report.labels import day, gpu_name, natural, type_name
from trtmatrix.report.repairs import repair_groups
from trtmatrix.store.records import Result

_NOT_TESTED = "not tested"
_FACETS = (Facet("type", "Type", "All", breakdown=True), Facet("gpu", "GPU", "Any"))
_MEANINGS = {
    "pass": ("Yes", "every test passed. “Partly tested” means that some tests have no result, and the others passed"),
    "built": ("Builds", "every test built an engine, but the outputs are unchecked"),
    "partial": (
        "Partial",
        "some tests fail. “Some types” means that each failing test has a data type that no working test has."
        " “works in a case” means that every test fails, but a case that uses the operator works",
    ),
    "built-partial": ("Partly builds", "some tests fail. The others build an engine, but their outputs are unchecked"),
    "wrong": (
        "Wrong",
        "at least one test gave wrong values or shapes, and no error was reported."
        " The third line says when, or that those tests pass at an older opset or with constant inputs",
    ),
    "fail": ("No", "every test failed, and no case that uses the operator works"),
    "skipped": (
        "Untested",
        "the tests have no conclusive result."
        " “parses in a case” means that they fail, but a case that uses the operator parses."
        " The host could not build that case",
    ),
    "none": (_NOT_TESTED, "no test has a result, or none has this data type"),
}
_CSS_CLASSES = {
    SupportLevel.SUPPORTED: "pass",
    SupportLevel.UNCHECKED: "built",
    SupportLevel.PARTIAL: "partial",
    SupportLevel.WRONG: "wrong",
    SupportLevel.UNSUPPORTED: "fail",
    SupportLevel.UNTESTED: "skipped",
}
_TYPES_SHOWN = 3


def operator_grid(
    operators: Mapping[str, SupportByTarget],
    conditions: Conditions,
    columns: Sequence[GridColumn],
    files: Mapping[str, CaseFile],
) -> Grid:
    rows = []
    for name, targets in operators.items():
        entries, page = defaultdict(list), operator_file(name)
        for target, support in most_tested_first(targets):
            gpu, date = gpu_name(target.gpu), day(max(result.verdict.date for result in support.results))
            style = support_style(support, _remark(support) or _summary(name, target, support, conditions))
            entries[target.column].append(GridEntry(style, ("", gpu), date, page))
            for type_, part in support.by_type().items():
                entries[target.column].append(GridEntry(_type_style(part), (type_, gpu), date, page))
        # The names of cases hold PyTorch's names for operators, such as avg_pool.
        cases = " ".join(case for case, file in files.items() if file.triggers == (name,))
        rows.append(GridRow(name, name, operator_href(name), keywords=cases, entries=entries))
    return Grid(
        "operators",
        "operator",
        "operators/",
        _FACETS,
        columns,
        rows,
        _MEANINGS,
        blank=_NOT_TESTED,
        subjects="operators",
    )


def operator_page(
    name: str,
    targets: SupportByTarget,
    conditions: Conditions,
    columns: Sequence[GridColumn],
    files: Mapping[str, CaseFile],
) -> dict[str, Any]:
    """Return the variables of operator.html."""
    by_column: dict[str, OperatorSupport] = {}
    for target, support in most_tested_first(targets):
        by_column.setdefault(target.column, support)
    types: dict[str, dict[str, CellStyle]] = defaultdict(dict)
    rows: dict[tuple[str, str], dict[str, GridEntry]] = defaultdict(dict)
    test_types = {}
    for column, support in by_column.items():
        for type_, part in support.by_type().items():
            types[type_][column] = _type_style(part)
        for test in support.tests:
            for result in test.results:
                test_name = result.case.rpartition("/")[2]
                rows[test_name, result.variant][column] = _test_entry(result)
                test_types[test_name] = test.types
    shown, supports = [column for column in columns if column.key in by_column], by_column.values()
    tested = [result for support in supports for test in support.tests for result in test.results]
    return {
        "name": name,
        "conditions": condition_cards(name, conditions, targets),
        "is_swept": any(support.generated for support in supports),
        "listing": listing_of(name),
        "contradictions": list(contradictions(name, conditions)),
        "reports": [
            (file.title, case_href(case), each)
            for case, file in sorted(files.items())
            for each in file.own_failures
            if each.evidence == "reported"
            and each.product != "torch"
            and any(name in own for own in trigger_sets(file, each))
        ],
        "cases": [(file.title, case_href(case)) for case, file in sorted(files.items()) if name in file.triggers],
        "columns": shown,
        "overall": {column: support_style(support) for column, support in by_column.items()},
        "types": sorted(types.items(), key=lambda item: natural(item[0])),
        "tests": sorted(rows.items(), key=lambda item: (natural(item[0][0]), item[0][1])),
        "test_types": test_types,
        "realistic_only": any(test.realistic_only for support in supports for test in support.tests),
        "wrong_only_as_written": any(test.wrong_only_as_written for support in supports for test in support.tests),
        "works_only_in_cases": any(support.works_only_in_cases for support in supports),
        "wrong_only_in_cases": any(support.wrong_only_in_cases for support in supports),
        "repairs": repair_groups(each for support in supports for each in support.results),
        "failures": failure_groups(tested, shown, exporters=False),
    }


def _test_entry(result: Result) -> GridEntry:
    verdict = result.target_verdict or result.verdict
    state = cell_state(
        verdict, trigger_absent=result.trigger_absent, flaky=result.flaky, unconfirmed=result.unconfirmed
    )
    return GridEntry(style_of(state), (gpu_name(result.gpu),), day(verdict.date), cell_id(result.cell))


def _remark(support: OperatorSupport) -> str:
    if support.works_only_in_cases:
        return "works in a case"
    if support.level is SupportLevel.UNTESTED and support.tested:
        return "parses in a case"
    if support.wrong_only_in_cases:
        return "wrong in a case"
    if not support.wrong_only_as_written:
        return ""
    # Name the opset: a model with constant axes and a new opset can be as wrong as the test.
    opset = support.older_passing_opset
    return "constant inputs pass" if opset is None else f"opset {opset} passes"


def _summary(operator: str, target: TargetKey, support: OperatorSupport, conditions: Conditions) -> str:
    """Return when the operator is wrong, or else the types for which it works."""
    if support.level is SupportLevel.WRONG:
        names = [name for name, each in conditions.releases.items() if (each.column, each.gpu) == target]
        own = [
            each
            for each in conditions.by_operator.get(operator, ())
            if each.failure == "wrong" and each.evidence.keys() & names
        ]
        tests = [
            test.results[0].case.rpartition("/")[2].removeprefix("test_") for test in support.tests if test.is_wrong
        ]
        causes = [each.when.replace("`", "") for each in own] or [f"in {name}" for name in tests]
        return causes[0] + f", and {len(causes) - 1} more" * (len(causes) > 1) if causes else ""
    names = [type_name(name) for name in support.working_types]
    return " ".join(names[:_TYPES_SHOWN]) + (f" +{len(names) - _TYPES_SHOWN}" if len(names) > _TYPES_SHOWN else "")


def _type_style(part: OperatorSupport) -> CellStyle:
    return support_style(part)._replace(extra="works in a case" * part.works_only_in_cases)


def support_style(support: OperatorSupport, extra: str | None = None) -> CellStyle:
    """`extra` is the third line of a cell that stands for all types."""
    level, counts = support.level, support.counts
    partly_builds = level is SupportLevel.PARTIAL and not counts[OperatorTestOutcome.PASS]
    css_class = "built-partial" if partly_builds else _CSS_CLASSES[level]
    only_ran = level is SupportLevel.UNCHECKED and not counts[OperatorTestOutcome.BUILT]
    word = "Runs" if only_ran else _MEANINGS[css_class][0]
    note = f"in {counts[OperatorTestOutcome.WRONG]}" if level is SupportLevel.WRONG else f"{support.working}"
    note += f" of {support.tested}"
    if counts[OperatorTestOutcome.UNTESTED]:
        note += f", {counts[OperatorTestOutcome.UNTESTED]} untested"
        word = "Partly tested" if level is SupportLevel.SUPPORTED else word
    elif partly_builds and support.working:
        note += " build"
    if level is SupportLevel.PARTIAL:
        word = "Some types" if extra is not None and support.working and support.fails_only_for_types else "Partial"
    works = level in (SupportLevel.SUPPORTED, SupportLevel.UNCHECKED)
    tag = "crash" if counts[OperatorTestOutcome.CRASHED] else ""
    failed = None if level is SupportLevel.UNTESTED else not works
    return CellStyle(
        css_class, word, note if support.tested else "", tag, extra or "", failed, level is SupportLevel.WRONG
    )
