"""``trtmatrix record``."""

from __future__ import annotations

from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.enums import ExitCode
from trtmatrix.errors import InputError, suggest

if TYPE_CHECKING:
    from trtmatrix.config.case import Case, Expectation


def record(
    case: Annotated[
        list[str] | None, typer.Option("--case", metavar="GLOB", help="Only these cases. May be repeated.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder that the run had as --out.")] = Path("reports"),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the expectations, and write nothing.")] = False,
) -> None:
    """Write each unexpected failure in the newest results into its case.toml, as a measured expectation.

    Exits with 1 if a cell would still fail a run, as an unexpected pass does.
    """
    from trtmatrix.cli import closing
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.formats.cells import cell_name
    from trtmatrix.store.store import Store
    from trtmatrix.workflows.record.expectations import known_releases, record

    corpus, console = load_corpus(), closing.open_console()
    results = [result for result in Store(out).latest().values() if not result.suite]
    names = _chosen({result.case for result in results} & {*corpus.cases, *corpus.problems}, case or [], out)
    releases = known_releases(load_catalog(), results)
    problems = [corpus.problems[name] for name in names if name in corpus.problems]
    added = left = 0
    for each in (corpus.cases[name] for name in names if name in corpus.cases):
        recording = record(each.file, [result for result in results if result.case == each.name], releases)
        try:
            _write(each, recording.added, dry_run)
            added += len(recording.added)
        except InputError as error:
            problems.append(str(error))
        for result, advice in recording.left:
            closing.say(console, f"! {cell_name(result)}: {advice}", "red")
        left += len(recording.left)
    closing.print_problems(problems)
    if not (added or left or problems):
        closing.say(console, "Nothing to record: every cell did what was expected.")
    raise typer.Exit(ExitCode.USAGE if problems else ExitCode.UNEXPECTED if left else ExitCode.OK)


def _chosen(names: set[str], globs: list[str], out: Path) -> list[str]:
    if not names:
        raise InputError(f"{out} holds no results of cases. Run `trtmatrix run` first, with the same --out.")
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in names):
            raise InputError(f"{out} holds no results of a case '{glob}'. {suggest(glob, names)}")
    return sorted(name for name in names if not globs or any(fnmatchcase(name, glob) for glob in globs))


def _write(case: Case, expectations: list[Expectation], dry_run: bool) -> None:
    from trtmatrix.logs import printable
    from trtmatrix.workflows.record.case_editor import add_expectations, as_toml

    if not expectations:
        return
    path = Path("cases", case.name, "case.toml")
    if not dry_run:
        if path.parent.resolve() != case.folder.resolve():
            raise InputError(f"{case.name} comes with trtmatrix. Copy {case.folder} into cases/, and record again.")
        add_expectations(path, expectations)
    typer.echo(printable(f"{'Would add' if dry_run else 'Added'} to {path}:\n\n{as_toml(expectations)}"))
