"""The data behind cell.html. Cells share files, since a file for each would swamp a disk or a static host."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from trtmatrix.config.entries import describe_settings
from trtmatrix.knowledge.expectations import Judgement, Status, judge_sides
from trtmatrix.knowledge.table import file_opset
from trtmatrix.report.cell_style import look_of
from trtmatrix.report.commands import rerun_command
from trtmatrix.report.grid import Numbering
from trtmatrix.report.labels import link_name, product_name
from trtmatrix.report.log_store import Logbook
from trtmatrix.report.matrices import case_href
from trtmatrix.report.operators import operator_href
from trtmatrix.report.output import Output
from trtmatrix.report.snapshot import Cell, Snapshot
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt

_CELLS_A_FILE = 400


def write_details(output: Output, snapshot: Snapshot, logbook: Logbook) -> int:
    """Write the files, and return their number. cell.js finds a cell's file by the same rule."""
    shards: list[list[Cell]] = [[] for _ in range(len(snapshot.cells) // _CELLS_A_FILE + 1)]
    for cell in snapshot.cells.values():
        shards[int(cell.id[:4], 16) % len(shards)].append(cell)
    for number, cells in enumerate(shards):
        shard = _Shard(snapshot, logbook)
        described = {cell.id: shard.describe(cell) for cell in cells}
        looks = [look._asdict() for look in shard.looks]
        output.data(f"cells-{number}", {"cells": described, "shared": shard.shared, "looks": looks})
    logbook.flush()
    return len(shards)


class _Shard:
    """Describes the cells of one file. What several have in common is written once, and they hold its number."""

    def __init__(self, snapshot: Snapshot, logbook: Logbook) -> None:
        self._snapshot = snapshot
        self._logbook = logbook
        self._numbers: dict[object, int] = {}
        self.shared: list[dict[str, Any]] = []
        self.looks = Numbering()

    def describe(self, cell: Cell) -> dict[str, Any]:
        result = cell.result
        return {
            "about": self._share((result.case, result.variant), lambda: self._about(cell)),
            "history": [(date, self.looks[look]) for date, look in cell.history],
            "command": rerun_command(result, is_users=cell.is_users),
            "now": self._result(result, cell),
            "before": cell.before and self._result(cell.before, cell),
            "untested": cell.untested and self._result(cell.untested, cell),
        }

    def _share(self, key: object, describe: Callable[[], Mapping[str, Any]]) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.shared)
            self.shared.append(_filled(describe()))
        return self._numbers[key]

    def _about(self, cell: Cell) -> dict[str, Any]:
        result = cell.result
        file = None if cell.is_users else self._snapshot.files.get(result.case)
        operators = result.export.triggers if result.export else ()
        if result.suite:
            home = (operators[0], operator_href(operators[0])) if operators else None
        else:
            home = file.title if file else result.case, case_href(result.case)
        links = [(link, link_name(link)) for link in file.links] if file else ()
        return {"name": result.title, "home": home, "suite": result.suite, "links": links}

    def _result(self, result: Result, cell: Cell) -> dict[str, Any]:
        export, observed = result.export, result.observed
        described = {
            "place": self._share((cell.key.column, result.gpu, observed.product), lambda: _place(result)),
            "observed": self._share(id(observed), lambda: vars(observed)),
            "export": export
            and self._share(id(export), lambda: vars(export) | {"verdict": self._attempt(export.verdict)}),
            "exporter": result.exporter,
            "opset": file_opset(result),
            "precision": result.precision,
            "case_settings": result.case_settings and describe_settings(result.case_settings),
            "attempts": [self._attempt(attempt) for attempt in result.attempts],
            "chosen": result.chosen,
            "flaky": result.flaky,
            "unconfirmed": result.unconfirmed,
            "judgements": self._judgements(result, cell),
        }
        return _filled(described)

    def _judgements(self, result: Result, cell: Cell) -> list[dict[str, Any] | None]:
        """Return how the exporter's side and the target's stand against what was expected."""
        if cell.is_users or result.suite or (result is cell.result and cell.judgement.status is Status.EXPECTED):
            return []
        file = self._snapshot.files.get(result.case)
        return [_judgement(side) for side in judge_sides(result, file.expect if file else ())]

    def _attempt(self, attempt: Attempt) -> dict[str, Any]:
        log = self._logbook.publish(attempt.log) if attempt.log else None
        outputs = [_filled(vars(output)) for output in attempt.outputs]
        return _filled(vars(attempt) | {"log": log, "outputs": outputs, "look": self.looks[look_of(attempt)]})


def _place(result: Result) -> dict[str, Any]:
    return {
        "target": result.target,
        "product": product_name(result.observed.product),
        "frontend": result.frontend,
        "settings": describe_settings(result.settings),
        "gpu": result.gpu,
    }


def _judgement(judgement: Judgement | None) -> dict[str, Any] | None:
    if judgement is None:
        return None
    status, met = judgement.status, judgement.expectation
    return {"status": status, "note": met and met.note, "link": met and met.link and (met.link, link_name(met.link))}


def _filled(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what is empty. Zero is a figure, and stays."""
    return {key: value for key, value in values.items() if value or (value is not False and value == 0)}
