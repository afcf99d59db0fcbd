"""The commands that work on stored results: `report`, `diff`, `merge` and `clean`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.errors import InputError

_OPERAND = "A run's id or the start of one, a store's folder, or a file written by --json."
DEFAULT_NIGHTS = 30
_MAX_DAYS = 36500


def report(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the results.")] = Path("reports"),
) -> None:
    """Write the HTML report of the stored results to DIR/site, and print the path of its front page."""
    from trtmatrix.cli.progress import write_report
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.store.nights import future_warnings
    from trtmatrix.workflows.maintenance import open_results

    store, corpus = open_results(out), load_corpus()
    _warn([*future_warnings(store.runs()), *(f"Warning: {problem}" for problem in corpus.problems.values())])
    typer.echo(write_report(store, corpus.files))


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
    from trtmatrix.cli.console import open_console, say
    from trtmatrix.cli.run_output import print_changes
    from trtmatrix.formats.files import write_files
    from trtmatrix.workflows import diff as workflow

    inputs = {Path(name).resolve() for name in (before, after) if name}
    if overwritten := [path for path in (json, junit, markdown, csv) if path and path.resolve() in inputs]:
        raise InputError(f"{overwritten[0]} is being compared. Write to another file.")
    result = workflow.diff(before, after, out)

    screen = open_console()
    say(screen, result.title)
    print_changes(screen, result.changes, everything=everything)
    for caveat in result.caveats:
        say(screen, caveat, "yellow")
    cells, judgements = [cell for cell, _ in result.cells], [judgement for _, judgement in result.cells]
    write_files(cells, judgements, result.changes, json=json, junit=junit, markdown=markdown, csv=csv)
    raise typer.Exit(result.exit_code)


def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The --out folders of other runs or shards.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The store to add them to.")] = Path("reports"),
) -> None:
    """Add the results of shards or other hosts to a store, and write its site. Merging twice changes nothing."""
    from trtmatrix.cli.progress import write_report
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.store.store import Store
    from trtmatrix.workflows import maintenance

    store = Store(out)
    result = maintenance.merge(sources, store)
    typer.echo(f"Runs added to {out}: {result.added}. Already there: {result.already_there}.")
    _warn(result.warnings)
    if result.missing_shards:
        typer.echo(f"Missing shards: {', '.join(result.missing_shards)}.")
    typer.echo(f"Report: {write_report(store, load_corpus().files).resolve()}")


def clean(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The store.")] = Path("reports"),
    keep: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help=f"Keep N nights: {DEFAULT_NIGHTS}, unless --older-than is given."),
    ] = None,
    older_than: Annotated[
        int | None, typer.Option(metavar="DAYS", min=0, max=_MAX_DAYS, help="Drop nights older than this.")
    ] = None,
    exports_older_than: Annotated[
        int, typer.Option(metavar="DAYS", min=0, max=_MAX_DAYS, help="Drop cached exports unused for this long.")
    ] = 30,
    venvs: Annotated[bool, typer.Option("--venvs", help="Also remove all cached virtual environments.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
) -> None:
    """Apply a retention limit to the store and the cache.

    Each cell's newest result, whatever the next diff needs, and runs in progress always stay.
    """
    from rich.filesize import decimal

    from trtmatrix.files import cache_dir
    from trtmatrix.workflows.maintenance import clean_cache, clean_store

    verb = "Would remove" if dry_run else "Removed"
    nights = DEFAULT_NIGHTS if keep is None and older_than is None else keep
    store = clean_store(out, nights, older_than, dry_run=dry_run)
    _warn(store.warnings)
    runs = f"{store.removed_runs} of {store.runs_before} runs"
    typer.echo(f"{verb} {store.removed_results} old results and {runs} from {out}.")
    for kind, days in {"exports": exports_older_than, **({"venvs": 0} if venvs else {})}.items():
        cache = clean_cache(kind, days, dry_run=dry_run)
        in_use = f" In use, and left: {cache.in_use}." if cache.in_use else ""
        typer.echo(f"{verb} {cache.removed} {kind} ({decimal(cache.freed_bytes)}) from {cache_dir()}.{in_use}")


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(warning, err=True)
