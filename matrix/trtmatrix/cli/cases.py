"""The commands for people who write cases: `new`, `record` and `schema`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.errors import InputError, suggest


def new(
    name: Annotated[str, typer.Argument(help="The folder to make under cases/.")],
    graph: Annotated[bool, typer.Option("--graph", help="Start from an ONNX graph, which needs no torch.")] = False,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL.onnx", help="Start from a copy of this file.")
    ] = None,
    shapes: Annotated[
        list[str] | None, typer.Option(metavar="NAME:SIZES", help="With --from: the sizes of one sample.")
    ] = None,
    inputs: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.npz", help="With --from: the values of one sample.")
    ] = None,
    memory: options.Memory = None,
) -> None:
    """Start a case that runs without any edit: a torch module, unless --graph or --from is given."""
    from trtmatrix.logs import printable
    from trtmatrix.workflows.new import start_from_file, start_from_template

    if source is None:
        if shapes or inputs:
            raise InputError("--shapes and --inputs go with --from. A template's inputs are in its model.py.")
        folder = start_from_template(name, graph=graph)
    else:
        from trtmatrix.cli.progress import open_session
        from trtmatrix.sources.check_options import CheckOptions, parse_shapes

        files = tuple(str(file.resolve()) for file in inputs or ())
        check_options = CheckOptions(shapes=tuple(map(parse_shapes, shapes or ())), inputs=files)
        with open_session(jobs=1, memory=memory) as session:
            folder, notes = start_from_file(session, name, source, check_options)
        for note in notes:
            typer.echo(printable(note))
    typer.echo(f"Made {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}")
    typer.echo(f"Run it with: trtmatrix run --case {name}")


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
    from trtmatrix.cli.console import open_console, print_problems, say
    from trtmatrix.formats.cells import cell_name
    from trtmatrix.logs import printable
    from trtmatrix.workflows.record.case_editor import as_toml, record_failures

    result, screen = record_failures(out, case or (), dry_run=dry_run), open_console()
    for path, expectations in result.added.items():
        typer.echo(printable(f"{'Would add' if dry_run else 'Added'} to {path}:\n\n{as_toml(expectations)}"))
    for cell, advice in result.unresolved:
        say(screen, f"! {cell_name(cell)}: {advice}", "red")
    print_problems(result.problems)
    if not (result.added or result.unresolved or result.problems):
        say(screen, "Nothing to record: every cell did what was expected.")
    raise typer.Exit(result.exit_code)


def schema(
    kind: Annotated[str, typer.Argument(help="`case` for case.toml, `catalog` for a file in containers/.")] = "case",
) -> None:
    """Print the JSON Schema of case or catalogue files, for an editor to complete and check them."""
    from trtmatrix.config.schemas import SCHEMAS, schema_text

    if kind not in SCHEMAS:
        raise InputError(f"There is no schema '{kind}'. {suggest(kind, SCHEMAS)}")
    typer.echo(schema_text(kind), nl=False)
