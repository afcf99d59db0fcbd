"""``trtmatrix schema``."""

from __future__ import annotations

from typing import Annotated

import typer

from trtmatrix.errors import InputError, suggest


def schema(
    kind: Annotated[str, typer.Argument(help="`case` for case.toml, `catalog` for a file in containers/.")] = "case",
) -> None:
    """Print the JSON Schema of case or catalogue files, for an editor to complete and check them."""
    from trtmatrix.config.schemas import SCHEMAS, schema_text

    if kind not in SCHEMAS:
        raise InputError(f"There is no schema '{kind}'. {suggest(kind, SCHEMAS)}")
    typer.echo(schema_text(kind), nl=False)
