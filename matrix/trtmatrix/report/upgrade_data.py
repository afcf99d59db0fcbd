"""The data of upgrade.html: a file for each column, and a table that compares each pair of verdicts.

upgrade.js only joins two columns and looks the pairs up, so the rules of knowledge/upgrade.py have no second copy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trtmatrix.knowledge.latency import latency_of, slower_columns
from trtmatrix.knowledge.snapshot import Snapshot
from trtmatrix.knowledge.table import file_opset
from trtmatrix.knowledge.upgrade import Effect, cause_of, effect_of
from trtmatrix.report.addresses import cell_id
from trtmatrix.report.cell_style import verdict_style
from trtmatrix.report.columns import GridColumn
from trtmatrix.report.labels import gpu_name, opset_name
from trtmatrix.report.writer import Numbering, SiteWriter
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import FailureSignature, Shift, failure_signature, shift

_FLAGS = (False, True)


class _UpgradeCell(NamedTuple):
    """It is written as an array, which `loadColumn` in upgrade.js reads in this order."""

    name: str
    #: The exporter, opset and precision.
    conditions: str
    gpu: str
    id: str
    #: The index of its verdict in the table.
    state: int
    #: The number of its failure signature, its message, and its `cause_of` as a number and an operator.
    failure: tuple[int, str, int, str] | None
    latency: float | None
    #: The indexes of the columns where the same file is slower.
    slower: list[int]
    suite: bool


def write_upgrade_data(writer: SiteWriter, snapshot: Snapshot, columns: Sequence[GridColumn]) -> None:
    indexes = {column.key: index for index, column in enumerate(columns)}
    slower = slower_columns(snapshot.results())
    states: dict[tuple[object, ...], tuple[int, Attempt]] = {}
    signatures, causes = Numbering(), Numbering()
    operators = {each.case: each.export.triggers for each in snapshot.results() if each.suite and each.export}
    files: list[list[_UpgradeCell]] = [[] for _ in columns]
    for key, cell in snapshot.cells.items():
        result, verdict = cell.result, cell.result.target_verdict
        if verdict is None or not verdict.outcome.is_conclusive:
            continue
        kind = verdict.outcome, verdict.stage, verdict.silent, verdict.reason
        opset, cause = opset_name(file_opset(result), key.opset), cause_of(verdict)
        conditions = key.exporter, opset, "" if key.precision == "fp32" else key.precision
        failure = None
        if verdict.outcome.is_failure:
            number = causes[cause._replace(operator="")]
            failure = signatures[_signature(result, verdict, operators)], verdict.message, number, cause.operator
        entry = _UpgradeCell(
            name=result.title,
            conditions=" · ".join(filter(None, conditions)),
            gpu=gpu_name(key.gpu),
            id=cell_id(key),
            state=states.setdefault(kind, (len(states), verdict))[0],
            failure=failure,
            latency=latency.median if (latency := latency_of(result)) else None,
            slower=[indexes[column] for column in slower.get(key, ())],
            suite=bool(result.suite),
        )
        files[indexes[key.column]].append(entry)
    for index, entries in enumerate(files):
        writer.data(f"column-{index}", entries)
    verdicts = [verdict for _, verdict in states.values()]
    table = {
        "styles": [verdict_style(verdict)._asdict() for verdict in verdicts],
        "shifts": [[shift(old, new) for new in verdicts] for old in verdicts],
        "effects": {
            each: [[effect_of(each, same_cause=same, slower=slower) for slower in _FLAGS] for same in _FLAGS]
            for each in Shift
        },
        "sections": [(each, each.heading) for each in Effect if each not in (Effect.UNCHECKED, Effect.HOLDS)],
    }
    writer.data("upgrade", table)


def _signature(result: Result, verdict: Attempt, operators: Mapping[str, Sequence[str]]) -> FailureSignature:
    """ONNX's ``_expanded`` tests have no operator of their own. They are grouped by the operator that they expand."""
    plain, expanded, _ = result.case.partition("_expanded")
    if expanded and operators.get(plain):
        return failure_signature(verdict, "+".join(operators[plain]) + expanded)
    return result.signature(verdict)
