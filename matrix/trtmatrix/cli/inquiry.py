"""What bisect, reduce and repro start from: one model, and the targets to try it on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trtmatrix.cli.closing import open_console, print_problems
from trtmatrix.cli.session import Session
from trtmatrix.cli.subjects import FileOptions, find_subject, find_targets, require_file, with_supported_settings
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.entries import Target
from trtmatrix.export.manifest import Export
from trtmatrix.runner.cell_runner import CellRunner
from trtmatrix.runner.executor import CellOptions, Executor
from trtmatrix.store.records import Result


class Specimen(NamedTuple):
    """The model's one export, ready to be given to targets."""

    export: Export
    cell_runner: CellRunner
    executor: Executor

    def try_on(self, target: Target) -> Result:
        """It is the first cell of its worker, so there is nothing left for a fresh one to confirm."""
        return self.cell_runner.run(self.export, target, CellOptions(confirm=False))

    def as_given_to(self, target: Target) -> Export:
        """Return the export without the settings that the target's release lacks."""
        return with_supported_settings(self.export, target, self.executor)


class Inquiry:
    """Takes the arguments as they were typed. A mistake in them is raised before any environment is made."""

    def __init__(
        self,
        subject: str,
        options: FileOptions,
        exporters: Sequence[str] | None,
        opset: int | None,
        targets: Sequence[str] | None,
        frontends: Sequence[str] | None,
        settings: Sequence[str] | None,
        plugins: Sequence[Path] | None,
    ) -> None:
        self.catalog, self.console = load_catalog(), open_console()
        print_problems(self.catalog.problems.values())
        self.model = find_subject(subject, options, exporters or (), opset, self.catalog, self.console)
        self.targets = find_targets(self.catalog, targets, frontends, settings, plugins, options, self.console)

    def specimen(self, session: Session) -> Specimen:
        """Export the model. Raises if it has several exporters, or if there is no file to give a target."""
        model_source, executor = self.model.only, self.model.executor(session)
        cell_runner = CellRunner(executor, session.export_service)
        export = cell_runner.export(model_source)
        require_file(export)
        return Specimen(export, cell_runner, executor)
