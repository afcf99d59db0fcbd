"""The commands `list` and `doctor`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.enums import ExitCode
from trtmatrix.errors import InputError

if TYPE_CHECKING:
    from trtmatrix.environments.doctor import Diagnostic
    from trtmatrix.workflows.catalog import EntryJson

#: The kinds of entry, and the keys that the terminal shows of each. The JSON has more.
_COLUMNS = {
    "cases": ("name", "title", "variants"),
    "targets": ("name", "version", "source", "compute_capability", "note"),
    "exporters": ("name", "version", "mode", "source", "note"),
    "profiles": ("name", "description"),
    "rules": ("name", "kind", "description", "operators"),
}
_HEADINGS = {"compute_capability": "GPUs"}
_ANY_WIDTH = 1000
_COLOURS = {"ok": "green", "warning": "yellow", "missing": "red"}
_NAMES_SHOWN = 6


def list_entries(
    kind: Annotated[
        str | None, typer.Argument(help="cases, targets, exporters, profiles or rules. Left out: all but the rules.")
    ] = None,
    glob: Annotated[str, typer.Argument(help="Only names like this.", show_default=False)] = "*",
    tensorrt: Annotated[
        str | None, typer.Option(metavar="RANGE", help="Only the targets with this TensorRT: 10.8, or '>=8.5,<10'.")
    ] = None,
    torch: Annotated[str | None, typer.Option(metavar="RANGE", help="Only the exporters with this PyTorch.")] = None,
    json_file: Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write JSON; - prints it.")] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Print entries for the registry's new tags.")] = False,
    since: Annotated[str | None, typer.Option(metavar="YY.MM", help="With --refresh: fill gaps from here on.")] = None,
    registry: Annotated[str | None, typer.Option(metavar="HOST", help="With --refresh: a mirror of nvcr.io.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="With --refresh: add them to this file.")] = None,
) -> None:
    """List the cases, targets, exporters and profiles, or say which image has a TensorRT release."""
    from trtmatrix.workflows import catalog as workflow

    if refresh:
        if kind or tensorrt or torch or json_file:
            raise InputError("--refresh goes only with --since, --registry and --output.")
        new = workflow.find_new_entries(since, registry, output)
        if not new.names:
            typer.echo("The registry has no new tags.", err=True)
            return
        _write(output or Path("-"), new.text)
        if output is not None:
            typer.echo(f"Added to {output}: {', '.join(new.names)}.")
        return
    if since or registry or output:
        raise InputError("--since, --registry and --output need --refresh.")
    result = workflow.list_entries(kind, glob, tensorrt, torch)
    for problem in result.problems:
        typer.echo(f"Left out: {problem}", err=True)
    if json_file is not None:
        _write(json_file, json.dumps({"format": 1, **result.entries, "problems": result.problems}, indent=2) + "\n")
    if json_file != Path("-"):
        _print_entries(result.entries)
        if result.nearest is not None:
            nearest = ", ".join(result.nearest) or "none"
            typer.echo(f"Nearest: {nearest}. `trtmatrix list --refresh` looks for newer images.")


def _write(path: Path, text: str) -> None:
    """The path ``-`` means standard output."""
    from trtmatrix.cli.console import write_file

    if path == Path("-"):
        typer.echo(text, nl=False)
    else:
        write_file(path, text)


def _print_entries(sections: dict[str, list[EntryJson]]) -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:  # One line an entry, for grep.
        console.width = _ANY_WIDTH
    for name, rows in sections.items():
        if not rows:
            console.print(f"No {name} match.")
            continue
        keys = [key for key in _COLUMNS[name] if any(row[key] for row in rows)]
        table = Table(box=None, pad_edge=False)
        for key in keys:
            table.add_column(name if key == "name" else _HEADINGS.get(key, key), overflow="fold", no_wrap=key == "name")
        for row in rows:
            table.add_row(*(", ".join(row[key]) if isinstance(row[key], list) else row[key] for key in keys))
        with console.capture() as captured:
            console.print(table)
        typer.echo(re.sub(r" +$", "", captured.get(), flags=re.MULTILINE), nl=len(sections) > 1)


def doctor(
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Look at this profile only, and exit with 3 if it cannot run.")
    ] = None,
) -> None:
    """Say what this host can run, and how to fix the rest. Nothing is installed, pulled or changed."""
    from trtmatrix.workflows import catalog as workflow

    result = workflow.doctor(profile)
    _print_diagnostics("This host", result.host)
    _print_diagnostics("Exporters", _grouped(result.exporters))
    _print_diagnostics("Targets", _grouped(result.targets))
    if profile is not None:
        can = "can" if result.can_run else "cannot"
        typer.echo(f"The profile '{profile}' {can} reach the {result.required_stage} stage here.")
    raise typer.Exit(ExitCode.OK if result.can_run else ExitCode.INCOMPLETE)


def _grouped(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Merge the diagnostics that differ only in their subject."""
    groups: dict[Diagnostic, list[str]] = {}
    for diagnostic in diagnostics:
        groups.setdefault(replace(diagnostic, subject=""), []).append(diagnostic.subject)
    merged = [replace(shared, subject=shared.text, text=_shortened(names)) for shared, names in groups.items()]
    return sorted(merged, key=lambda diagnostic: list(_COLOURS).index(diagnostic.state))


def _shortened(names: Sequence[str]) -> str:
    if len(names) <= _NAMES_SHOWN:
        return ", ".join(names)
    return f"{', '.join(names[:3])} ... {', '.join(names[-2:])} ({len(names)} in all)"


def _print_diagnostics(title: str, diagnostics: Iterable[Diagnostic]) -> None:
    typer.secho(title, bold=True)
    for diagnostic in diagnostics:
        state = typer.style(f"{diagnostic.state:<8}", fg=_COLOURS[diagnostic.state])
        typer.echo(f"  {state} {diagnostic.subject}: {diagnostic.text}")
        if diagnostic.advice:
            typer.echo(f"{'':<11}{diagnostic.advice}")
    typer.echo()
