"""``trtmatrix report``"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.errors import InputError


def report(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the results.")] = Path("reports"),
) -> None:
    """Write the HTML report of the stored results to DIR/site, and print the path of its front page."""
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.report.site import write_site
    from trtmatrix.store.nights import future_warnings
    from trtmatrix.store.store import Store

    store = Store(out)
    if not store.runs():
        raise InputError(f"There are no results in {out}. Make some with `trtmatrix run`, or name a store with --out.")
    corpus = load_corpus()
    for warning in future_warnings(store.runs()):
        typer.echo(warning, err=True)
    for problem in corpus.problems.values():
        typer.echo(f"Warning: {problem}", err=True)
    typer.echo(write_site(store, corpus.files))
