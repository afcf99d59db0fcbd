"""Refuses output files that would replace one of a command's inputs, or each other."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from trtmatrix.errors import InputError
from trtmatrix.files import is_stream

#: After ``--markdown *.onnx``, the shell has made the first model the output, and so it is not among the inputs.
_INPUT_SUFFIXES = (".onnx", ".npz", ".py")


def check_reports(reports: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Raise InputError, before any work is done, for a path such as ``--json`` that cannot be used."""
    paths = [path for path in reports if path is not None]
    check_not_inputs(paths, inputs)
    seen = set()
    for path in paths:
        if os.path.isdir(path):
            raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        if os.path.isfile(path) and path.suffix.lower() in _INPUT_SUFFIXES:
            raise InputError(f"{path} looks like a model or its inputs, and would be replaced. Write to another file.")
        if os.path.realpath(path) in seen and not is_stream(path):
            raise InputError(f"{path} is named for two outputs. Give each its own file.")
        seen.add(os.path.realpath(path))


def check_model_output(model: Path, reports: Iterable[Path | None], inputs: Sequence[Path]) -> None:
    """Like `check_reports`, for a command that also writes a model. Its external weights go beside it."""
    if os.path.isdir(model):
        raise InputError(f"Cannot write {model}: it is a folder. Give the name of a file.")
    reports, written = [path for path in reports if path], [model, model.with_name(f"{model.name}.data")]
    check_reports(reports, inputs)
    check_not_inputs(written, inputs)
    if {*map(os.path.realpath, reports)} & {*map(os.path.realpath, written)}:
        raise InputError(f"{model} is named for two outputs. Give each its own file.")
    folder = next(each for each in model.absolute().parents if os.path.lexists(each))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {model}: {folder} is not a folder that you may write to.")


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Links and other spellings of a path count as the same file."""
    read = set(map(_identity, inputs)) - {None}
    for path in outputs:
        if _identity(path) in read:
            raise InputError(f"{path} is an input of this command, and would be replaced. Write to another place.")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
