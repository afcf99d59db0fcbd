"""Builds an engine on each target, and loads and runs it on each of the others."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from trtmatrix import tempfiles
from trtmatrix.config.entries import Target
from trtmatrix.enums import Outcome, Stage
from trtmatrix.errors import StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.runner.cell_runner import CellRunner, with_settings
from trtmatrix.runner.executor import CellOptions
from trtmatrix.verdict.attempt import Attempt


@dataclass
class PortabilityGrid:
    case: str
    version_compatible: bool
    columns: list[str]
    #: By the column that built the engine and the one that loaded it. A pair is absent if there was no engine, or
    #: the run was stopped first.
    verdicts: dict[tuple[str, str], Attempt] = field(default_factory=dict)


def is_refusal(verdict: Attempt) -> bool:
    """A runtime may turn down another release's engine. It may not crash on it, or run it wrongly."""
    return verdict.outcome is Outcome.FAIL and verdict.stage is Stage.LOAD and not verdict.silent


def portability(export: Export, targets: Sequence[Target], cell_runner: CellRunner) -> list[PortabilityGrid]:
    """Return the grid for plain engines, and that for version-compatible ones."""
    grids = [PortabilityGrid(export.label.case, flag, [target.column for target in targets]) for flag in (False, True)]
    with suppress(StoppedError):
        for grid in grids:
            settings = export.workload.settings.model_copy(update={"version_compatible": grid.version_compatible})
            _fill(grid, with_settings(export, settings), targets, cell_runner)
    return grids


def _fill(grid: PortabilityGrid, export: Export, targets: Sequence[Target], cell_runner: CellRunner) -> None:
    with tempfiles.scratch() as folder:
        engines = {target.column: Path(folder, f"{number}.plan") for number, target in enumerate(targets)}

        def build(target: Target) -> None:
            verdict = _verdict(cell_runner, export, target, CellOptions(save_engine=engines[target.column]))
            grid.verdicts[target.column, target.column] = verdict
            if not verdict.cleared(Stage.BUILD):
                engines[target.column].unlink(missing_ok=True)

        def load_others(target: Target) -> None:
            for builder, engine in engines.items():
                if builder != target.column and engine.exists():
                    grid.verdicts[builder, target.column] = _load(cell_runner, export, target, engine)

        cell_runner.each(build, targets)
        cell_runner.each(load_others, targets)


def _load(cell_runner: CellRunner, export: Export, target: Target, engine: Path) -> Attempt:
    observed = cell_runner.column(target).observed
    if observed is not None and observed.limit:
        return Attempt(outcome=Outcome.SKIPPED, message=f"not loaded: {observed.limit}")
    attempt = partial(_verdict, cell_runner, export, target)
    verdict = attempt(CellOptions(load_engine=engine, confirm=False))
    needs_confirming = verdict.outcome.is_failure and not is_refusal(verdict)
    return attempt(CellOptions(load_engine=engine)) if needs_confirming else verdict


def _verdict(cell_runner: CellRunner, export: Export, target: Target, order: CellOptions) -> Attempt:
    result = cell_runner.run(export, target, order)
    return result.target_verdict or result.verdict
