"""Lets targets parse a user's file before it is exported, and decides from their answers how much to export.

Choosing sizes and computing the reference can take minutes, and a parser that refuses the model needs neither.
"""

from __future__ import annotations

import threading
from collections.abc import Collection
from typing import NamedTuple

from trtmatrix.enums import Stage
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ExportService, StagedSource
from trtmatrix.runner.column import ColumnState
from trtmatrix.runner.executor import Attempts, CellOptions
from trtmatrix.runner.result_cache import ResultCache
from trtmatrix.verdict.comparison import failure_signature

#: A cell that only parses uses the Python API. Another front end may accept what that refuses.
_PARSING_FRONTENDS = ("python", "python-bindings")


class Refusal(NamedTuple):
    """A failure at `parse`, which becomes the verdict of its cell."""

    attempts: Attempts
    #: Whether the parser was given an FP16 graph, which the export may yet find to be wrong.
    has_fp16_model: bool

    def applies_to(self, export: Export) -> bool:
        return export.manifest.workload is None or self.has_fp16_model == (export.fp16_model is not None)


class PendingExport:
    """A model source whose export waits for the parsers. Only `parse` may be called outside the scheduler's thread."""

    def __init__(self, source: StagedSource, export_service: ExportService, result_cache: ResultCache) -> None:
        self.source = source
        self._export_service, self._result_cache = export_service, result_cache
        #: The last stage that each column may reach with the model, once that is known.
        self._reach: dict[ColumnState, Stage] = {}
        self._lock = threading.Lock()

    def add(self, column: ColumnState) -> bool:
        """Take a column that has passed its smoke test. Return whether it should parse the model now."""
        reach, find = _reach_of(column), self.source.find
        is_quick = self.source.is_trivial(reach) or find(self._export_service, reach)
        if is_quick or column.target.frontend not in _PARSING_FRONTENDS:
            self._reach[column] = reach
        elif (export := find(self._export_service, Stage.PARSE)) and export.manifest.workload:
            stored = self._result_cache.reusable(column.key(export))
            self._reach |= {column: Stage.PARSE} if stored and _is_refusal(stored) else {}
        return column not in self._reach

    def options_for(self, column: ColumnState) -> CellOptions:
        last = self._result_cache.last_conclusive(column.cell(self.source.label))
        return CellOptions(parse_only=True, previous_signature=failure_signature(last) if last else None)

    def parse(self, column: ColumnState, options: CellOptions) -> Refusal | None:
        """Raises HostError."""
        with self._lock:  # An FP16 graph is converted once for all columns.
            draft = self.source.for_parser(self._export_service)
        attempts = column.executor.try_cell(column.target, draft, options)
        return Refusal(attempts, draft.fp16_model is not None) if _is_refusal(attempts) else None

    def answer(self, column: ColumnState, *, is_refused: bool) -> None:
        self._reach[column] = Stage.PARSE if is_refused else _reach_of(column)

    def reach(self, open_columns: Collection[ColumnState], unopened: Collection[ColumnState]) -> Stage | None:
        """Return the last stage that any of the model's columns may reach, or None if it is too early to tell.

        A column that is still being installed is waited for only if its answer could change anything. One that is not
        open yet waits for others to finish, so it cannot be waited for.
        """
        known = [self._reach[column] for column in open_columns if column in self._reach]
        unknown = [column for column in open_columns if column not in self._reach]
        if any(column.observed or Stage.COMPARE not in known for column in unknown):
            return None
        return max([*known, *map(_reach_of, unopened)], key=lambda stage: stage.order, default=None)


def _reach_of(column: ColumnState) -> Stage:
    can_run = not column.observed.limit if column.observed else column.executor.gpu_name is not None
    return Stage.COMPARE if can_run else Stage.BUILD


def _is_refusal(attempts: Attempts) -> bool:
    return attempts.verdict.outcome.is_failure and attempts.verdict.stage is Stage.PARSE
