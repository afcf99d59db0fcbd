"""``trtmatrix clean``."""

from __future__ import annotations

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.errors import InputError

DEFAULT_NIGHTS = 30
_MAX_DAYS = 36500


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
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is not a folder. Give the folder that a run had as --out.")
    age = None if older_than is None else timedelta(days=older_than)
    _clean_store(out, DEFAULT_NIGHTS if keep is None and age is None else keep, age, dry_run)
    _clean_cache("exports", timedelta(days=exports_older_than), dry_run)
    if venvs:
        _clean_cache("venvs", timedelta(), dry_run)


def _clean_store(out: Path, keep: int | None, age: timedelta | None, dry_run: bool) -> None:
    from trtmatrix.knowledge.changes import baselines
    from trtmatrix.store.nights import future_warnings
    from trtmatrix.store.retention import apply_trim, plan_trims
    from trtmatrix.store.store import Store

    runs = Store(out).runs()
    for warning in future_warnings(runs):
        typer.echo(warning, err=True)
    trims = plan_trims(runs, baselines, keep=keep, age=age)
    if not dry_run:
        for trim in trims:
            apply_trim(trim)
    removed = sum(trim.removes_run for trim in trims)
    results = sum(trim.dropped for trim in trims)
    typer.echo(f"{_verb(dry_run)} {results} old results and {removed} of {len(runs)} runs from {out}.")


def _clean_cache(name: str, age: timedelta, dry_run: bool) -> None:
    from rich.filesize import decimal

    from trtmatrix.files import cache_dir
    from trtmatrix.store.retention import remove_folder, size_of, unused_folders
    from trtmatrix.tempfiles import sweep

    if not dry_run:
        sweep(cache_dir() / name)
    sizes = {folder: size_of(folder) for folder in unused_folders(cache_dir() / name, age)}
    gone = [size for folder, size in sizes.items() if dry_run or remove_folder(folder)]
    busy = f" In use, and left: {len(sizes) - len(gone)}." if len(gone) < len(sizes) else ""
    typer.echo(f"{_verb(dry_run)} {len(gone)} {name} ({decimal(sum(gone))}) from {cache_dir()}.{busy}")


def _verb(dry_run: bool) -> str:
    return "Would remove" if dry_run else "Removed"
