"""Drops the settings of a pasted trtexec command that a release does not have, and names them in a note."""

from __future__ import annotations

from trtmatrix.config.entries import Settings, Target, describe_settings
from trtmatrix.export.manifest import Export
from trtmatrix.runner.executor import Attempts, CellOptions, Executor
from trtmatrix.store.records import Observed
from trtmatrix.verdict.attempt import Attempt

_NOT_APPLIED = "Not applied, since the release lacks it: "


def with_settings(export: Export, settings: Settings) -> Export:
    return export.with_workload(settings=settings)


class LenientExecutor:
    """Repeats a cell without each setting that its worker reports as missing.

    An old trtexec command should still get a verdict from a new release. Only the model's own settings are dropped,
    since they come from that command. Those of ``--setting`` belong to the target, and stay.
    """

    def __init__(self, executor: Executor) -> None:
        self.gpu_name, self.slots = executor.gpu_name, executor.slots
        self._executor = executor
        self._applied: dict[str, Settings] = {}

    def without_unsupported(self, export: Export, target: Target) -> Export:
        """Return the export with only the settings that the target's last cell applied."""
        return with_settings(export, self._applied.get(target.column, export.workload.settings))

    def try_cell(self, target: Target, export: Export, options: CellOptions) -> Attempts:
        dropped = []
        while True:
            attempts = self._executor.try_cell(target, export, options)
            reduced = _without(export.workload.settings, attempts.verdict.missing_setting)
            if reduced is None:
                break
            export = with_settings(export, reduced[0])
            dropped.append(reduced[1])
        self._applied[target.column] = export.workload.settings
        notes = [_NOT_APPLIED + ", ".join(dropped)] if dropped else []
        noted = (each.model_copy(update={"notes": (*each.notes, *notes)}) for each in attempts.attempts)
        return attempts._replace(attempts=tuple(noted))

    def prepare_target(self, target: Target) -> Observed:
        return self._executor.prepare_target(target)

    def release(self, target: Target) -> None:
        self._executor.release(target)

    def close(self) -> None:
        self._executor.close()


def applied_settings(settings: Settings, verdict: Attempt) -> Settings:
    """Return the model's settings without those that the verdict's note names. A stored verdict has only that note."""
    lists = [note.removeprefix(_NOT_APPLIED) for note in verdict.notes if note.startswith(_NOT_APPLIED)]
    for key, value in settings.changed().items():
        for missing in [(key,), *((key, name) for name in (value if isinstance(value, dict) else ()))]:
            reduced = _without(settings, missing)
            if reduced and any(f", {reduced[1]}, " in f", {labels}, " for labels in lists):
                settings = reduced[0]
    return settings


def _without(settings: Settings, missing: tuple[str, ...]) -> tuple[Settings, str] | None:
    """Return the settings without the `missing` one, and its label. Return None if they do not include it."""
    changed = settings.changed()
    match missing:
        case (key,) if key in changed:
            removed = changed.pop(key)
        case (key, name) if name in changed.get(key, ()):
            removed = {name: changed[key].pop(name)}
        case _:
            return None
    return Settings(**changed), describe_settings({key: removed})
