"""The data of cell.html. Cells share data files, since one file for each cell is too many for a static host."""

from __future__ import annotations

import glob
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from trtmatrix.config.entries import describe_settings
from trtmatrix.knowledge.expectations import Judgement, Status, judge_sides
from trtmatrix.knowledge.latency import latency_of
from trtmatrix.knowledge.snapshot import CellSummary, Snapshot
from trtmatrix.knowledge.table import file_opset
from trtmatrix.logs import printable
from trtmatrix.report.addresses import case_href, cell_id, operator_href
from trtmatrix.report.cell_style import style_of, verdict_style
from trtmatrix.report.labels import link_name, product_name
from trtmatrix.report.remedies import remedies
from trtmatrix.report.site_cache import SiteCache
from trtmatrix.report.writer import LogFiles, LogStore, Numbering, SiteWriter
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt

_CELLS_PER_FILE = 400


def write_cell_data(writer: SiteWriter, snapshot: Snapshot, logs: LogStore, cache: SiteCache) -> int:
    """Write the files, and return their number. cell.js finds a cell's file by the same rule."""
    total = 1 << (len(snapshot.cells) // _CELLS_PER_FILE).bit_length()  # It seldom changes, so most files stay valid.
    shards: list[dict[str, CellSummary]] = [{} for _ in range(total)]
    for cell in snapshot.cells.values():
        id_ = cell_id(cell.key)
        shards[int(id_[:4], 16) % total][id_] = cell

    def write(number: int) -> list[Path]:
        own_logs = LogFiles(logs, writer, count(number, total))
        shard = _Shard(snapshot, own_logs, shards[number].values())
        described = {id_: shard.describe(cell) for id_, cell in shards[number].items()}
        data = {"cells": described, "shared": shard.shared, "styles": [style._asdict() for style in shard.styles]}
        own_logs.flush()
        return [writer.data(f"cells-{number}", data), *own_logs.written]

    for number, cells in enumerate(shards):
        cache.write(["cells", number, total, snapshot.fingerprint(cells.values())], partial(write, number))
    return total


class _Shard:
    """Describes the cells of one file. A part that several cells share is written once, and they hold its index.

    A file has all cells of a case. It is written again only if one of its cells or case files changes.
    """

    def __init__(self, snapshot: Snapshot, logs: LogFiles, cells: Iterable[CellSummary]) -> None:
        self._by_case: defaultdict[str, list[Result]] = defaultdict(list)
        for cell in cells:
            self._by_case[cell.key.case].append(cell.result)
        self._snapshot = snapshot
        self._logs = logs
        self._numbers: dict[object, int] = {}
        self.shared: list[dict[str, Any]] = []
        self.styles = Numbering()

    def describe(self, cell: CellSummary) -> dict[str, Any]:
        result = cell.result
        return {
            "about": self._share((result.case, result.variant), lambda: self._about(cell)),
            "history": [(date, self.styles[style_of(state)]) for date, state in cell.history],
            "command": rerun_command(result, is_private=cell.is_private),
            **_without_empty({"command_note": _command_note(cell), "remedies": self._remedies(cell)}),
            "now": self._result(result, cell),
            "before": cell.before and self._result(cell.before, cell),
            "untested": cell.untested and self._result(cell.untested, cell),
        }

    def _share(self, key: object, describe: Callable[[], Mapping[str, Any]]) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.shared)
            self.shared.append(_without_empty(describe()))
        return self._numbers[key]

    def _remedies(self, cell: CellSummary) -> list[dict[str, Any]]:
        result = cell.result
        if cell.is_private or not result.outcome.is_failure:
            return []
        found = remedies(result, self._snapshot.files.get(result.case), self._by_case[result.case])
        return [_without_empty(each._asdict() | {"style": self.styles[each.style]}) for each in found]

    def _about(self, cell: CellSummary) -> dict[str, Any]:
        result = cell.result
        file = None if cell.is_private else self._snapshot.files.get(result.case)
        operators = result.export.triggers if result.export else ()
        if result.suite:
            parent = (operators[0], operator_href(operators[0])) if operators else None
        else:
            parent = file.title if file else result.case, case_href(result.case)
        subject = ("operators", operators[0]) if result.suite and operators else ("cases", result.case)
        links = [(link, link_name(link)) for link in file.links] if file else ()
        return {"name": result.title, "parent": parent, "suite": result.suite, "links": links, "subject": subject}

    def _result(self, result: Result, cell: CellSummary) -> dict[str, Any]:
        export, observed = result.export, result.observed
        described = {
            "column": self._share((cell.key.column, result.gpu, observed.product), lambda: _column(result)),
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
        return _without_empty(described)

    def _judgements(self, result: Result, cell: CellSummary) -> list[dict[str, Any] | None]:
        """Return how the exporter's verdict and the target's compare with the expectations."""
        if cell.is_private or result.suite or (result is cell.result and cell.judgement.status is Status.EXPECTED):
            return []
        file = self._snapshot.files.get(result.case)
        return [_judgement(side) for side in judge_sides(result, file.expect if file else ())]

    def _attempt(self, attempt: Attempt) -> dict[str, Any]:
        log = self._logs.publish(attempt.log) if attempt.log else None
        outputs = [_without_empty(vars(each)) for each in attempt.outputs]
        style = self.styles[verdict_style(attempt)]
        return _without_empty(vars(attempt) | {"log": log, "outputs": outputs, "style": style})


def _column(result: Result) -> dict[str, Any]:
    return {
        "key": result.column,
        "target": result.target,
        "product": product_name(result.observed.product),
        "frontend": result.frontend,
        "settings": describe_settings(result.settings),
        "gpu": result.gpu,
    }


def _judgement(judgement: Judgement | None) -> dict[str, Any] | None:
    if judgement is None:
        return None
    matched = judgement.expectation
    link = matched and matched.link and (matched.link, link_name(matched.link))
    return {"status": judgement.status, "note": matched and matched.note, "link": link}


def _without_empty(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out empty values, but keep zeros."""
    return {key: value for key, value in values.items() if value or (value is not False and value == 0)}


def rerun_command(result: Result, *, is_private: bool = False) -> str:
    """Return the command that runs a result's cell again. It is empty if the model or its inputs were no files."""
    stored = result.arguments or ()
    own = " ".join(_option(name, value) for name, value in result.options())
    if not is_private:
        case = _option("--case", f"{glob.escape(result.case)}/{result.variant}")
        suite = _option("--suite", result.suite) if result.suite and "--from" not in stored else ""
        latency = "--latency" if latency_of(result) else ""
        return " ".join(filter(None, ["trtmatrix run", case, suite, own, _words(stored), latency, "--fresh"]))
    if result.arguments is None:  # An earlier release stored neither the path nor the sizes.
        path = f"{'./' if result.case.startswith('-') else ''}{result.case}.onnx"
        precision = () if result.precision == "fp32" else ("--precision", result.precision)
        return f"trtmatrix check {_words((path, *precision))} {own}"
    return f"trtmatrix check {_words(stored)} {own} --fresh" if stored else ""


def _command_note(cell: CellSummary) -> str:
    if not cell.is_private or cell.result.arguments:
        return ""
    if cell.result.arguments is None:
        return "An earlier trtmatrix stored this result without the model's path and options. Add those that you used."
    return "The model or its inputs were Python objects, so no command can name them. Make the same call again."


def _words(words: Sequence[str]) -> str:
    return printable(shlex.join(words))


@lru_cache(maxsize=1024)
def _option(name: str, value: str) -> str:
    return f"{name} {shlex.quote(printable(value))}"
