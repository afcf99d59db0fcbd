"""``trtmatrix new``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.errors import InputError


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
) -> None:
    """Start a case that runs as it stands: a torch module, unless --graph or --from is given."""
    from trtmatrix.logs import printable
    from trtmatrix.workflows.new.scaffold import start_from_file, start_from_template

    if source is None:
        if shapes or inputs:
            raise InputError("--shapes and --inputs go with --from. A template's inputs are in its model.py.")
        folder = start_from_template(name, graph=graph)
    else:
        from trtmatrix.sources.check_options import CheckOptions, parse_shapes

        files = tuple(str(file.resolve()) for file in inputs or ())
        check_options = CheckOptions(shapes=tuple(map(parse_shapes, shapes or ())), inputs=files)
        folder, notes = start_from_file(name, source, check_options)
        for note in notes:
            typer.echo(printable(note))
    typer.echo(f"Made {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}")
    typer.echo(f"Run it with: trtmatrix run --case {name}")
