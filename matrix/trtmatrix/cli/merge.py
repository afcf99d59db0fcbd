"""``trtmatrix merge``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The --out folders of other runs or shards.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The store to add them to.")] = Path("reports"),
) -> None:
    """Add the results of shards or other hosts to a store, and write its site. Merging twice changes nothing."""
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.report.site import write_site
    from trtmatrix.store import merge
    from trtmatrix.store.nights import future_warnings, missing_shards, nights
    from trtmatrix.store.store import Store

    store = Store(out)
    merged = merge.merge(sources, store)
    typer.echo(f"Runs added to {out}: {len(merged.added)}. Already there: {len(merged.known)}.")
    for warning in future_warnings(store.runs()):
        typer.echo(warning, err=True)
    if missing := missing_shards(nights(store.runs())[-1]):
        typer.echo(f"Missing shards: {', '.join(missing)}.")
    cases = load_corpus().files
    typer.echo(f"Report: {write_site(store, cases).resolve()}")
