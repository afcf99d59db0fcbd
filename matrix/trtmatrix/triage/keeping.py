"""Keeps the smallest failing model where the user asked for it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from trtmatrix.checking.saving import save_model, save_samples
from trtmatrix.checking.wishes import describe_shapes
from trtmatrix.errors import InputError
from trtmatrix.exporting import graphs
from trtmatrix.exporting.export import Export
from trtmatrix.report.commands import setting_words


class SmallModel:
    def __init__(self, path: Path, sources: Sequence[Path]) -> None:
        """Raises InputError if writing it would replace one of the user's `sources`."""
        if path.exists() and not path.is_file():
            raise InputError(f"--output {path} is not a file. Give a name such as small.onnx.")
        self.path = path
        #: The files of its inputs, one for each sample.
        self.inputs: list[Path] = []
        self._stem = path.with_name(f"{path.name.removesuffix('.onnx')}.inputs")
        self._has_written_weights = False
        own = re.compile(rf"{re.escape(path.name)}(\.data)?|{re.escape(self._stem.name)}(-\d+)?\.npz")
        for source in sources:
            if source.resolve() == path.resolve() or (
                source.parent.resolve() == path.parent.resolve() and own.fullmatch(source.name)
            ):
                raise InputError(f"--output {path} would replace {source}. Choose another name.")

    def save(self, export: Export) -> None:
        model = graphs.load_graph(export.model)
        try:
            self.inputs = save_samples([sample for sample in export.inputs() if sample], self._stem)
            save_model(model, export.model.parent, self.path)
            has_weights = bool(graphs.external_files(model))
            if self._has_written_weights and not has_weights:
                self.path.with_name(f"{self.path.name}.data").unlink()
            self._has_written_weights = has_weights
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from None

    def options(self, export: Export) -> Iterator[str]:
        """Yield the options with which another command gives a target the same work."""
        workload = export.workload
        for path in self.inputs:
            yield from ("--inputs", str(path))
        ranges = {name: bounds for name, bounds in workload.profile.items() if bounds.min != bounds.max}
        for bound in ("min", "opt", "max") if ranges else ():
            yield from (f"--{bound}-shapes", describe_shapes({name: getattr(ranges[name], bound) for name in ranges}))
        yield from ("--precision", workload.precision) if workload.precision != "fp32" else ()
        yield from ("--rtol", f"{workload.compare.rtol:g}") if workload.compare.rtol is not None else ()
        for setting in setting_words(workload.settings.changed()):
            yield from ("--setting", setting)
