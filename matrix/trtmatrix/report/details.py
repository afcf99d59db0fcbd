"""The data behind cell.html. Cells share files, since a file for each would swamp a disk or a static host."""

from __future__ import annotations

from typing import Any

from trtmatrix.analysis.expectations import Judgement, Status
from trtmatrix.analysis.sides import judge_sides
from trtmatrix.analysis.table import file_opset
from trtmatrix.catalog.settings import describe_settings
from trtmatrix.report.commands import rerun_command
from trtmatrix.report.grid import Numbering
from trtmatrix.report.logbook import Logbook
from trtmatrix.report.looks import look_of
from trtmatrix.report.matrices import case_href
from trtmatrix.report.operators import operator_href
from trtmatrix.report.output import Output
from trtmatrix.report.snapshot import Cell, Snapshot
from trtmatrix.report.wording import link_name, product_name
from trtmatrix.store.records import Attempt, Result

_CELLS_A_FILE = 400


def write_details(output: Output, snapshot: Snapshot, logbook: Logbook) -> int:
    """Write the files, and return their number. cell.js finds a cell's file by the same rule."""
    shards: list[list[Cell]] = [[] for _ in range(len(snapshot.cells) // _CELLS_A_FILE + 1)]
    for cell in snapshot.cells.values():
        shards[int(cell.id[:6], 16) % len(shards)].append(cell)
    for number, cells in enumerate(shards):
        shard = _Shard(snapshot, logbook)
        described = {cell.id: shard.describe(cell) for cell in cells}
        output.data(f"cells-{number}", {"cells": described, "looks": [look._asdict() for look in shard.looks]})
    logbook.flush()
    return len(shards)


class _Shard:
    def __init__(self, snapshot: Snapshot, logbook: Logbook) -> None:
        self._snapshot = snapshot
        self._logbook = logbook
        self.looks = Numbering()

    def describe(self, cell: Cell) -> dict[str, Any]:
        result = cell.result
        file = None if cell.is_users else self._snapshot.files.get(result.case)
        operators = result.export.triggers if result.export else ()
        if result.suite:
            home = (operators[0], operator_href(operators[0])) if operators else None
        else:
            home = file.title if file else result.case, case_href(result.case)
        return _filled(
            name=result.title,
            home=home,
            suite=result.suite,
            links=[(link, link_name(link)) for link in file.links] if file else (),
            history=[(date, self.looks[look]) for date, look in cell.history],
            command=rerun_command(result, is_users=cell.is_users),
            now=self._result(result, cell),
            before=self._result(cell.before, cell) if cell.before else None,
        )

    def _result(self, result: Result, cell: Cell) -> dict[str, Any]:
        export, observed = result.export, result.observed
        exporters, targets = self._judgements(result, cell)
        exported = export and export.__dict__ | {"verdict": self._attempt(export.verdict), "judgement": exporters}
        return _filled(
            judgement=targets,
            exporter=result.exporter,
            opset=file_opset(result),
            precision=result.precision,
            target=result.target,
            product=product_name(observed.product),
            frontend=result.frontend,
            settings=describe_settings(result.settings),
            case_settings=describe_settings(result.case_settings),
            gpu=result.gpu,
            observed=_filled(**observed.__dict__),
            export=exported and _filled(**exported),
            attempts=[self._attempt(attempt) for attempt in result.attempts],
            chosen=result.chosen,
            flaky=result.flaky,
            run=result.run,
        )

    def _judgements(self, result: Result, cell: Cell) -> tuple[object, object]:
        """Return how the exporter's side and the target's stand against what was expected."""
        if cell.is_users or result.suite or (result is cell.result and cell.judgement.status is Status.EXPECTED):
            return None, None
        file = self._snapshot.files.get(result.case)
        exporters, targets = judge_sides(result, file.expect if file else ())
        return _judgement(exporters), _judgement(targets)

    def _attempt(self, attempt: Attempt) -> dict[str, Any]:
        log = self._logbook.publish(attempt.log) if attempt.log else None
        return _filled(**attempt.__dict__ | {"log": log, "look": self.looks[look_of(attempt)]})


def _judgement(judgement: Judgement | None) -> dict[str, Any] | None:
    if judgement is None:
        return None
    status, met = judgement
    return _filled(status=status, note=met and met.note, link=met and met.link and (met.link, link_name(met.link)))


def _filled(**values: Any) -> dict[str, Any]:
    """Leave out what is empty. Zero is a figure, and stays."""
    return {key: value for key, value in values.items() if value or type(value) in (int, float)}
