"""The arguments that are stored with a result, so that the site's command makes the same cell again.

A result's own fields give its case, exporter, opset, target, front end and settings. These functions add the rest.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Target, setting_words
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ModelSource
from trtmatrix.runner.result_cache import ArgumentsOf
from trtmatrix.sources.module_spec import is_module, module_names, parse_module
from trtmatrix.sources.onnx_file import case_names
from trtmatrix.tempfiles import is_temporary
from trtmatrix.workflows.load_model import FileOptions
from trtmatrix.workflows.selection import TargetOptions


def run_arguments(
    catalog: Catalog, sources: Sequence[ModelSource], options: TargetOptions, targets: Sequence[Target]
) -> ArgumentsOf:
    """These results may be published, so their paths are relative to the working folder."""
    folder = next((each.folder.parent for each in sources if isinstance(each, Export)), None)
    shared = ["--from", _relative(folder)] if folder else []
    shared += [word for plugin in options.plugins or () for word in ("--plugins", _relative(plugin))]
    by_column = {target.column: (*shared, *_restored_defaults(catalog, target)) for target in targets}
    return lambda result: by_column[result.column] or None


def check_arguments(
    catalog: Catalog,
    models: Mapping[str, str],
    file_options: FileOptions,
    options: TargetOptions,
    targets: Sequence[Target],
) -> ArgumentsOf:
    """`models` has the argument that gave each model, by its name. These results are private, so paths are absolute."""
    shared = list(_file_words(replace(file_options, exporter=None, opset=None)))
    shared += [word for plugin in options.plugins or () for word in ("--plugins", os.path.abspath(plugin))]
    by_column = {target.column: (*shared, *_restored_defaults(catalog, target)) for target in targets}
    by_model = {}
    for name, model in models.items():
        # Objects that were given from Python lie in temporary files, which no later command can read.
        if not any(is_temporary(path.parent) for path in [Path(model), *(file_options.inputs or ())]):
            # Among files with one name, a model is named with its folders. Alone, it would get another name.
            path = Path(model)
            is_renamed = [name] != (module_names([parse_module(path)]) if is_module(path) else case_names([path]))
            by_model[name] = (os.path.abspath(model), *(("--name", name) if is_renamed else ()))
    return lambda result: (*by_model[result.case], *by_column[result.column]) if result.case in by_model else ()


def _file_words(options: FileOptions) -> Iterator[str]:
    """Each field is named after its option, so a new option needs no change here."""
    for field in fields(options):
        given = getattr(options, field.name)
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None:
                yield f"--{field.name.replace('_', '-')}"
                yield os.path.abspath(value) if isinstance(value, Path) else str(value)


def _restored_defaults(catalog: Catalog, target: Target) -> Iterator[str]:
    """A result holds what differs from the defaults, so it does not show an option that undid a catalogue's choice."""
    listed = catalog.targets.get(target.name, target)
    if target.frontend == "python" != listed.frontend:
        yield from ("--frontend", "python")
    restored = listed.settings.changed().keys() - target.settings.changed().keys()
    for setting in setting_words({key: getattr(target.settings, key) for key in restored}):
        yield from ("--setting", setting)


def _relative(path: Path) -> str:
    return os.path.relpath(path.resolve())
