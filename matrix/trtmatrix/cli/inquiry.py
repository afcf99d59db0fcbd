"""What bisect, reduce and repro start from: one model, and the targets to try it on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trtmatrix.catalog.catalog import load_catalog
from trtmatrix.catalog.entries import Target
from trtmatrix.checking.probing import Prober
from trtmatrix.cli.closing import open_console, print_problems
from trtmatrix.cli.session import Session
from trtmatrix.cli.subjects import FileOptions, as_honoured, find_subject, find_targets, require_file
from trtmatrix.exporting.export import Export
from trtmatrix.running.bench import Bench, Order
from trtmatrix.store.records import Result


class Specimen(NamedTuple):
    """The model's one export, ready to be given to targets."""

    export: Export
    prober: Prober
    bench: Bench

    def try_on(self, target: Target) -> Result:
        """It is the first cell of its worker, so there is nothing left for a fresh one to confirm."""
        return self.prober.run(self.export, target, Order(confirm=False))

    def as_given_to(self, target: Target) -> Export:
        """Return the export without the settings that the target's release lacks."""
        return as_honoured(self.export, target, self.bench)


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
        recipe, bench = self.model.only, self.model.bench(session)
        prober = Prober(bench, session.studio)
        export = prober.export(recipe)
        require_file(export)
        return Specimen(export, prober, bench)
