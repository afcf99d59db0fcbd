"""Leaves out, and names, the settings of a pasted trtexec line that a release does not have."""

from __future__ import annotations

import re
from typing import Any

from trtmatrix.config.entries import Settings, Target, describe_settings
from trtmatrix.enums import Outcome
from trtmatrix.export.manifest import Export
from trtmatrix.runner.cell_runner import with_settings
from trtmatrix.runner.executor import Attempts, CellOptions, Executor
from trtmatrix.store.records import Observed


class LenientExecutor:
    """A line from 2022 should still get a verdict from today's releases. Only a worker knows what a release lacks.

    A file's own settings come from that line alone. Those of ``--setting`` belong to the target, and stay.
    """

    def __init__(self, executor: Executor) -> None:
        self.gpu_name, self.slots = executor.gpu_name, executor.slots
        self._executor = executor
        self._honoured: dict[str, Settings] = {}

    def without_unsupported(self, export: Export, target: Target) -> Export:
        """Return the export with only the settings that the target's last cell took."""
        return with_settings(export, self._honoured.get(target.column, export.workload.settings))

    def try_cell(self, target: Target, export: Export, order: CellOptions) -> Attempts:
        dropped = []
        while True:
            trial = self._executor.try_cell(target, export, order)
            is_skipped = trial.verdict.outcome is Outcome.SKIPPED
            lacking = _without_lacking(export.workload.settings, trial.verdict.message) if is_skipped else None
            if lacking is None:
                break
            export = with_settings(export, lacking[0])
            dropped.append(lacking[1])
        self._honoured[target.column] = export.workload.settings
        notes = [f"Not honoured, since the release lacks it: {', '.join(dropped)}"] if dropped else []
        attempts = (each.model_copy(update={"notes": (*each.notes, *notes)}) for each in trial.attempts)
        return trial._replace(attempts=tuple(attempts))

    def observe(self, target: Target) -> Observed:
        return self._executor.observe(target)

    def release(self, target: Target) -> None:
        self._executor.release(target)

    def close(self) -> None:
        self._executor.close()


def _without_lacking(settings: Settings, message: str) -> tuple[Settings, str] | None:
    """Return the settings without the one that the message names, and that one's label."""
    changed: dict[str, Any] = settings.changed()
    for key, value in changed.items():
        for name in value if isinstance(value, dict) else ():
            if re.search(rf"\b{re.escape(name)}\b", message):
                others = {each: on for each, on in value.items() if each != name}
                return Settings(**changed | {key: others}), describe_settings({key: {name: value[name]}})
        if _letters(key) in _letters(message):  # Each front end spells it in its own way.
            return Settings(**{each: changed[each] for each in changed if each != key}), describe_settings({key: value})
    return None


def _letters(text: str) -> str:
    return re.sub(r"[^a-z]", "", text.lower())
