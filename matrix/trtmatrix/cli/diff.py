"""``trtmatrix diff``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.enums import ExitCode
from trtmatrix.errors import InputError

_OPERAND = "A run's id or the start of one, a store's folder, or a file written by --json."


def diff(
    before: Annotated[str | None, typer.Argument(help=_OPERAND, show_default=False)] = None,
    after: Annotated[str | None, typer.Argument(help="Likewise. Left out, it is the store in --out.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The store.")] = Path("reports"),
    everything: Annotated[bool, typer.Option("--all", help="List every changed cell, new ones too.")] = False,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write cells and changes as JSON.")] = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
    csv: options.CsvFile = None,
) -> None:
    """Show what regressed, was fixed, changed cause, is new, flaky or slower.

    With no arguments, the newest night is compared with all that came before it. Exits with 1 on a regression, and
    with 3 if nothing could be compared.
    """
    from rich.console import Console

    from trtmatrix.cli.changes import print_changes
    from trtmatrix.formats.files import write_files
    from trtmatrix.knowledge.changes import Kind
    from trtmatrix.workflows.diff import between, newest_night

    inputs = {Path(name).resolve() for name in (before, after) if name}
    if overwritten := [path for path in (json, junit, markdown, csv) if path and path.resolve() in inputs]:
        raise InputError(f"{overwritten[0]} is being compared. Write to another file.")
    comparison = newest_night(out) if before is None else between(before, str(out) if after is None else after, out)
    results = [result for result, _ in comparison.after]
    judgements = [judgement for _, judgement in comparison.after]
    found = comparison.changes()

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(comparison.title)
    print_changes(console, found, everything=everything)
    for caveat in comparison.caveats(found):
        console.print(caveat, style="yellow")
    write_files(results, judgements, found, json=json, junit=junit, markdown=markdown, csv=csv)
    if any(change.kind is Kind.REGRESSED for change in found):
        raise typer.Exit(ExitCode.UNEXPECTED)
    if not found.compared:
        raise typer.Exit(ExitCode.INCOMPLETE)
