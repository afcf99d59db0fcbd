"""``trtmatrix list --refresh``: catalogue entries for the registry's new tags."""

from __future__ import annotations

import re
from pathlib import Path

import typer

from trtmatrix.cli.writing import write_output
from trtmatrix.config.catalog import Catalog
from trtmatrix.config.toml_reader import read_toml, text_encoding
from trtmatrix.environments.docker.ngc_tags import MONTH, new_entries
from trtmatrix.errors import InputError


def refresh_catalog(catalog: Catalog, since: str | None, mirror: str | None, output: Path | None) -> None:
    """Print the entries that the catalogue lacks, or add them to the file `output`."""
    if since is not None and not re.fullmatch(MONTH, since):
        raise InputError(f"--since: '{since}' is not a month such as 25.06")
    # The file may lie where the catalogue does not look, and a name written twice would break it.
    written = read_toml(output) if output is not None and output.is_file() else {}
    entries = [each for each in new_entries(catalog, since, mirror) if each.name not in written.get(each.section, ())]
    text = "\n".join(entry.as_toml() for entry in entries)
    if not entries:
        typer.echo("The registry has no new tags.", err=True)
    elif output is None:
        typer.echo(text, nl=False)
    else:
        write_output(output, _text_of(output) + text)
        typer.echo(f"Added to {output}: {', '.join(entry.name for entry in entries)}.")


def _text_of(path: Path) -> str:
    data = path.read_bytes() if path.is_file() else b""
    return data.decode(text_encoding(data)).rstrip() + "\n\n" if data else ""
