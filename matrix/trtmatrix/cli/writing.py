"""Writes a file that the user named."""

from __future__ import annotations

from pathlib import Path

import typer

from trtmatrix.errors import InputError


def write_file(path: Path, text: str) -> None:
    from trtmatrix.files import write_atomically

    try:
        write_atomically(path, text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_output(path: Path, text: str) -> None:
    """Like `write_file`, but ``-`` prints the text."""
    if path == Path("-"):
        typer.echo(text, nl=False)
    else:
        write_file(path, text)
