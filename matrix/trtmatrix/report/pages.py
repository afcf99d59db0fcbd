"""Makes a whole site in an empty folder."""

from __future__ import annotations

import gc
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from trtmatrix import __version__
from trtmatrix.config.case import CaseFile
from trtmatrix.knowledge.operator_support import operator_support
from trtmatrix.knowledge.version_ranges import Releases, ranges, releases_in
from trtmatrix.report import labels
from trtmatrix.report.cases import case_page
from trtmatrix.report.cell_data import write_details
from trtmatrix.report.changes_page import KINDS, gather_news
from trtmatrix.report.columns import Column, target_columns
from trtmatrix.report.compat import write_compat
from trtmatrix.report.grid import Grid, across, tracks
from trtmatrix.report.log_store import Logbook
from trtmatrix.report.matrices import by_variant, case_href, exporter_grid, target_grid
from trtmatrix.report.operators import operator_grid, operator_href, operator_page
from trtmatrix.report.output import Output, short_hash
from trtmatrix.report.search_data import write_search_data, write_upgrade_data
from trtmatrix.report.snapshot import Snapshot, take_snapshot
from trtmatrix.store.store import StoredRun

_STATIC = Path(__file__).with_name("static")
_FILTERS: dict[str, Any] = {
    "day": labels.day,
    "count_of": labels.count,
    "product": labels.product_name,
    "settings_name": partial(labels.route_name, None),
    "prose": labels.prose,
    "link_name": labels.link_name,
    "range_name": labels.range_name,
    "limits": labels.limits,
    "hint": labels.hint,
    "tracks": tracks,
    "across": across,
}


def write_pages(folder: Path, runs: Sequence[StoredRun], cases: Mapping[str, CaseFile], catalogued: Releases) -> None:
    for name in ("assets", "cases", "data", "more", "operators"):
        (folder / name).mkdir(parents=True)
    for path in _STATIC.iterdir():
        shutil.copyfile(path, folder / "assets" / path.name)
    output = Output(folder, _FILTERS)
    with tempfile.TemporaryFile(dir=folder) as spool, _without_collector():
        logbook = Logbook(spool, output)
        snapshot = take_snapshot(runs, cases, logbook)
        shards = write_details(output, snapshot, logbook)
        _write_views(output, snapshot, catalogued)
        output.page("cell.html", "cell.html", shards=shards)
        del snapshot  # Or the collector's first pass would walk all of it.


def _write_views(output: Output, snapshot: Snapshot, catalogued: Releases) -> None:
    cells = snapshot.cells.values()
    cases, columns = snapshot.by_case(), target_columns(cells)
    support = operator_support(cell.result for cell in cells)
    variants = {name: by_variant(members, snapshot.files.get(name)) for name, members in cases.items()}
    matrix, exporters = target_grid(variants, snapshot.files), exporter_grid(variants, snapshot.files)
    operators = operator_grid(support, target_columns(cell for cell in cells if cell.result.suite))
    output.templates.globals.update(
        version=__version__,
        # Goes in the address of every script, or a browser could pair a new page with data that it has cached.
        edition=short_hash(__version__, snapshot.runs, len(cells), snapshot.files),
        updated=snapshot.updated or "",
        private=any(run.profile == "check" for run in snapshot.runs),
        kinds=KINDS,
    )
    news = gather_news(snapshot)
    targets = {cell.result.target for cell in cells}
    totals = {"cases": len(cases), "operators": len(support), "targets": len(targets), "cells": len(cells)}
    _write_grid(output, "index.html", matrix, news=news, totals=totals)
    _write_grid(output, "exporters.html", exporters)
    _write_grid(output, "operators.html", operators)
    output.page("changes.html", "changes.html", news=news)
    output.page("upgrade.html", "upgrade.html", columns=columns, pair=_first_pair(columns))
    output.page("search.html", "search.html")
    write_upgrade_data(output, snapshot, columns)
    write_search_data(output, snapshot)

    seen = releases_in(cell.result for cell in cells)
    known = {product: {*found, *catalogued.get(product, ())} for product, found in seen.items()}
    found = {name: ranges((cell.result for cell in members), known) for name, members in cases.items()}
    for name, forms in variants.items():
        output.page(case_href(name), "case.html", **case_page(name, forms, found[name], matrix.columns, snapshot))
    for name, places in support.items():
        output.page(operator_href(name), "operator.html", **operator_page(name, places, operators.columns, snapshot))
    write_compat(output.folder, snapshot, found, support)


def _write_grid(output: Output, path: str, grid: Grid, **values: Any) -> None:
    """Write the grid's page, and further plain ones for readers without JavaScript."""
    pages = grid.pages()
    paths = [path, *(f"more/{grid.name}-{number}.html" for number in range(2, len(pages) + 1))]
    for number, rows in enumerate(pages):
        template = "more.html" if number else path
        output.page(paths[number], template, grid=grid, rows=rows, paths=paths, number=number, **values)
    output.data(grid.name, grid.as_data())


def _first_pair(columns: Sequence[Column]) -> list[Column]:
    """Return the upgrade to show until the visitor chooses one: the last step of the first track that has one."""
    return next((members[-2:] for _, members in tracks(columns) if len(members) > 1), list(columns[:2]))


@contextmanager
def _without_collector() -> Iterator[None]:
    """The results hold no cycles, and walking them again and again would only slow the writing down."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
