"""Writes every file of the site into an empty folder."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from trtmatrix import __version__
from trtmatrix.config.case import CaseFile
from trtmatrix.contributions.files import Loaded
from trtmatrix.knowledge.case_summary import by_variant
from trtmatrix.knowledge.compat import Compat, compat_cells, compat_facts
from trtmatrix.knowledge.conditions import Conditions
from trtmatrix.knowledge.contributed import ContributedResults
from trtmatrix.knowledge.derive_conditions import derive_conditions
from trtmatrix.knowledge.operator_support import operator_support
from trtmatrix.knowledge.releases import ReleaseChoices, release_id
from trtmatrix.knowledge.snapshot import Snapshot, take_snapshot
from trtmatrix.knowledge.table import CellRow
from trtmatrix.knowledge.version_ranges import Releases, ranges_by_case
from trtmatrix.report import addresses, labels
from trtmatrix.report.addresses import case_href, operator_href, short_hash
from trtmatrix.report.case_page import case_page
from trtmatrix.report.cell_data import write_cell_data
from trtmatrix.report.cell_style import FAILURE_STYLES
from trtmatrix.report.changes_page import KINDS, changes_view
from trtmatrix.report.columns import GridColumn, target_columns
from trtmatrix.report.contributed_pages import write_contributed_pages
from trtmatrix.report.failures import write_search_data
from trtmatrix.report.grid import Grid, across, column_groups
from trtmatrix.report.headlines import headlines
from trtmatrix.report.local_paths import LocalPaths
from trtmatrix.report.matrices import exporter_grid, target_grid
from trtmatrix.report.operator_pages import operator_grid, operator_page
from trtmatrix.report.release_findings import findings_by_release
from trtmatrix.report.release_pages import ReleasePages
from trtmatrix.report.site_cache import SiteCache
from trtmatrix.report.upgrade_data import write_upgrade_data
from trtmatrix.report.writer import LogStore, SiteWriter
from trtmatrix.store.records import gc_paused
from trtmatrix.store.store import StoredRun

_STATIC = Path(__file__).with_name("static")
_FILTERS: dict[str, Any] = {
    "day": labels.day,
    "count_of": labels.count,
    "product": labels.product_name,
    "settings_name": partial(labels.configuration_name, None),
    "prose": labels.prose,
    "link_name": labels.link_name,
    "range_name": labels.range_name,
    "conditions_name": labels.conditions_name,
    "failure_name": labels.failure_name,
    "release_name": labels.release_name,
    "target_name": labels.target_name,
    "tooltip": labels.tooltip,
    "case_href": case_href,
    "cell_href": addresses.cell_href,
    "operator_href": operator_href,
    "release_href": addresses.release_href,
    "variant_anchor": addresses.variant_anchor,
    "variant_href": addresses.variant_href,
    "column_groups": column_groups,
    "across": across,
}


class SiteSources(NamedTuple):
    runs: Sequence[StoredRun]
    #: They replace the stored case files of the same names.
    cases: Mapping[str, CaseFile]
    in_catalog: Releases
    choices: ReleaseChoices
    contributions: Loaded


def write_pages(folder: Path, sources: SiteSources, cache: SiteCache) -> None:
    for name in ("assets", "cases", "data", "more", "operators", "releases"):
        (folder / name).mkdir(parents=True)
    for path in _STATIC.iterdir():
        shutil.copyfile(path, folder / "assets" / path.name)
    writer = SiteWriter(folder, _FILTERS)
    with tempfile.TemporaryFile(dir=folder) as spool, gc_paused():
        logs = LogStore(spool)
        snapshot = take_snapshot(sources.runs, sources.cases, logs.save)
        writer.local_paths = LocalPaths(name for each in snapshot.results() for name in (each.target, each.exporter))
        shards = write_cell_data(writer, snapshot, logs, cache)
        _write_views(writer, snapshot, sources, cache)
        writer.page("cell.html", "cell.html", shards=shards)
        del snapshot  # Otherwise the garbage collector's next pass would visit all of it.
    cache.finish()


def _write_views(writer: SiteWriter, snapshot: Snapshot, sources: SiteSources, cache: SiteCache) -> None:
    results, files = snapshot.results(), snapshot.files
    columns, support = target_columns(results), operator_support(results)
    cases = {name: by_variant(cells, files.get(name)) for name, cells in snapshot.by_case().items()}
    matrix, exporters = target_grid(cases, files), exporter_grid(cases, files)
    conditions = _conditions(snapshot, cache)
    operators = operator_grid(support, conditions, target_columns(each for each in results if each.suite), files)
    measured = findings_by_release(columns, cases, files, support, conditions)
    wrong, featured = headlines(measured, files)
    writer.templates.globals.update(
        version=__version__,
        # Part of every script's address, so that a browser never uses cached data with a newer page.
        edition=short_hash(
            __version__, snapshot.runs, len(results), files, sorted(sources.contributions.contributions)
        ),
        updated=snapshot.updated or "",
        private=snapshot.is_private,
        kinds=KINDS,
        failure_styles=FAILURE_STYLES,
    )
    changes = changes_view(snapshot)
    targets = {result.target for result in results}
    totals = {"cases": len(cases), "operators": len(support), "targets": len(targets), "cells": len(results)}
    _write_grid(writer, "index.html", matrix, changes=changes, totals=totals, wrong=wrong, featured=featured)
    _write_grid(writer, "exporters.html", exporters)
    _write_grid(writer, "operators.html", operators)
    writer.page("changes.html", "changes.html", changes=changes)
    writer.page("upgrade.html", "upgrade.html", columns=columns, pair=_first_pair(columns))
    writer.page("search.html", "search.html")
    write_upgrade_data(writer, snapshot, columns)
    write_search_data(writer, snapshot)

    contributed = ContributedResults(sources.contributions.contributions, results)
    write_contributed_pages(writer, contributed, sources.contributions.refused)
    choices = sources.choices.including([*measured, *(release_id(*each) for each in contributed.releases())])
    ReleasePages(choices, measured, files, support, conditions, contributed, wrong).write(writer)

    ranges = ranges_by_case(snapshot, sources.in_catalog)
    for name, cells in cases.items():
        page = case_page(name, files.get(name), cells, ranges[name], matrix.columns)
        writer.page(case_href(name), "case.html", **page)
    for name, by_target in support.items():
        page = operator_page(name, by_target, conditions, operators.columns, files)
        writer.page(operator_href(name), "operator.html", **page)
    _write_compat(writer, compat_facts(snapshot, ranges, support, conditions, case_href), compat_cells(snapshot))


def _conditions(snapshot: Snapshot, cache: SiteCache) -> Conditions:
    cells = [cell for cell in snapshot.cells.values() if cell.result.suite]
    results = (cell.result for cell in cells)
    return cache.value("conditions", snapshot.fingerprint(cells), Conditions, partial(derive_conditions, results))


def _write_compat(writer: SiteWriter, facts: Compat, cells: Iterable[CellRow]) -> None:
    folder, hidden, serializer = writer.folder, writer.local_paths.hidden, TypeAdapter(CellRow).serializer
    with (folder / "compat.json").open("w", encoding="utf-8") as stream:
        stream.write(hidden(facts.model_dump_json()).removesuffix("]}"))  # The empty list of cells is its last field.
        for at, row in enumerate(cells):
            stream.write(f"{',' if at else ''}\n{hidden(serializer.to_json(row).decode())}")
        stream.write("]}\n")
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Compat.model_json_schema()}
    (folder / "compat.schema.json").write_text(json.dumps(schema, indent=1), encoding="utf-8")


def _write_grid(writer: SiteWriter, path: str, grid: Grid, **values: Any) -> None:
    """Write the grid's page, and the further pages that readers without JavaScript need."""
    pages = grid.pages()
    paths = [path, *(f"more/{grid.name}-{number}.html" for number in range(2, len(pages) + 1))]
    for number, rows in enumerate(pages):
        template = "more.html" if number else path
        writer.page(paths[number], template, grid=grid, rows=rows, paths=paths, number=number, **values)
    writer.data(grid.name, grid.as_data())


def _first_pair(columns: Sequence[GridColumn]) -> list[GridColumn]:
    """Return the upgrade page's default columns: the last two releases of the first group that has two."""
    return next((members[-2:] for _, members in column_groups(columns) if len(members) > 1), list(columns[:2]))
