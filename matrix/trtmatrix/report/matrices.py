"""The two grids of cases: by TensorRT release, and by exporter."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.knowledge.case_summary import newest_exports
from trtmatrix.knowledge.expectations import judge_exporter
from trtmatrix.knowledge.snapshot import CellSummary, cell_state
from trtmatrix.knowledge.table import file_opset
from trtmatrix.report.addresses import CELL_LINK, case_href, cell_id, variant_href
from trtmatrix.report.cell_style import IN_OTHER_COLUMN, MEANINGS, style_of
from trtmatrix.report.columns import ColumnGroup, GridColumn, exporter_columns, target_columns
from trtmatrix.report.grid import Facet, Grid, GridEntry, GridRow
from trtmatrix.report.labels import day, gpu_name, opset_name
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt

#: The cells of each variant of each case, the most representative first.
Cases = Mapping[str, Mapping[str, list[CellSummary]]]
Entries = dict[str, list[GridEntry]]

_EXPORTER = Facet("exporter", "Exporter", "Newest")
_OPSET = Facet("opset", "Opset", "Default")
_GPU = Facet("gpu", "GPU", "Any")
_PRECISION = Facet("precision", "Precision", "Any")
_EXPORT_MEANINGS = MEANINGS | {
    "pass": ("Pass", "the ONNX file gives the same outputs in ONNX Runtime as the model does in PyTorch"),
    "ran": ("Exported", "an ONNX file was written, but no reference runtime could check it"),
    "torch": ("Fail", "no ONNX file was written (export), or the file's outputs are wrong (verify)"),
    "skipped": ("Skipped", "this exporter does not support the opset"),
}


def target_grid(cases: Cases, files: Mapping[str, CaseFile]) -> Grid:
    columns = target_columns(_results(cases))
    rows = list(_rows(cases, files, _target_entries, for_torch=False))
    for row in rows:
        row.entries = {**_in_other_columns(row, columns), **row.entries}
    facets = _EXPORTER, _OPSET, _GPU, _PRECISION
    exporters = _default_exporters(rows, columns)
    return Grid("matrix", "row", CELL_LINK, facets, columns, rows, MEANINGS, exporters, subjects="cases")


def _in_other_columns(row: GridRow, columns: Sequence[GridColumn]) -> Entries:
    """Return links to the results in hidden columns, for the main columns of the same releases."""
    hidden = {
        each.release: row.entries[each.key][0] for each in columns if each.key in row.entries and not each.is_main
    }
    return {
        each.key: [hidden[each.release]._replace(style=IN_OTHER_COLUMN)]
        for each in columns
        if each.is_main and each.release in hidden
    }


def _results(cases: Cases) -> Iterator[Result]:
    return (cell.result for variants in cases.values() for cells in variants.values() for cell in cells)


def _default_exporters(rows: Sequence[GridRow], columns: Sequence[GridColumn]) -> dict[ColumnGroup, str]:
    group_of = {column.key: column.group for column in columns}
    used: dict[ColumnGroup, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for column, entries in row.entries.items():
            if exporter := entries[0].facets[0]:
                used[group_of[column]][exporter] += 1
    return {
        group: names.most_common(1)[0][0] + (" and others" if len(names) > 1 else "") for group, names in used.items()
    }


def exporter_grid(cases: Cases, files: Mapping[str, CaseFile]) -> Grid:
    columns = exporter_columns(_results(cases))
    rows = list(_rows(cases, files, _exporter_entries, for_torch=True))
    return Grid("exporters", "row", CELL_LINK, (_OPSET, _PRECISION), columns, rows, _EXPORT_MEANINGS)


def _row_order(file: CaseFile | None, for_torch: bool) -> tuple[bool, bool, bool]:
    """Put the featured cases first, then those about the grid's product, then the controls. Results have no effect."""
    if file is None:
        return False, True, False
    return (
        file.control,
        for_torch or not file.featured,
        ({each.product for each in file.expect} == {"torch"}) != for_torch,
    )


def _rows(
    cases: Cases,
    files: Mapping[str, CaseFile],
    entries_of: Callable[[list[CellSummary], CaseFile | None], Entries],
    *,
    for_torch: bool,
) -> Iterator[GridRow]:
    for name in sorted(cases, key=lambda name: _row_order(files.get(name), for_torch)):
        file = files.get(name)
        for variant, members in cases[name].items():
            row = GridRow(name, file.title if file else name, case_href(name), entries=entries_of(members, file))
            row.keywords = " ".join(file.triggers) if file else ""
            if variant != DEFAULT_VARIANT:
                row.name, row.parent, row.href = variant, name, variant_href(name, variant)
                row.badge = "workaround" if file and variant in file.workarounds else ""
            elif file and file.control:
                row.badge = "control"
            if row.entries:
                yield row


def _target_entries(cells: list[CellSummary], file: CaseFile | None) -> Entries:
    found = defaultdict(list)
    for cell in cells:
        key = cell.key
        facets = _shared(key.exporter or "", opset_name(file_opset(cell.result)), gpu_name(key.gpu), key.precision)
        found[key.column].append(target_entry(cell, facets))
    return found


def _exporter_entries(cells: list[CellSummary], file: CaseFile | None) -> Entries:
    found = defaultdict(list)
    for cell in newest_exports(cells):
        if exporter := cell.key.exporter:
            facets = _shared(opset_name(file_opset(cell.result)), cell.key.precision)
            found[exporter].append(export_entry(cell, file, facets))
    return found


def target_entry(cell: CellSummary, facets: tuple[str, ...]) -> GridEntry:
    verdict = cell.result.verdict
    return GridEntry(style_of(cell.state), facets, day(verdict.date), cell_id(cell.key), _depth(verdict))


def export_entry(cell: CellSummary, file: CaseFile | None, facets: tuple[str, ...]) -> GridEntry:
    """Return the entry for the exporter's side of a cell that has an export."""
    result = cell.result
    assert result.export is not None
    status = judge_exporter(result, file.expect if file else ()).status
    state = cell_state(result.export.verdict, status, trigger_absent=result.trigger_absent)
    verdict = result.export.verdict
    return GridEntry(style_of(state), facets, day(verdict.date), f"{cell_id(cell.key)}&side=exporter", _depth(verdict))


def _depth(verdict: Attempt) -> int:
    stage = verdict.stage
    return -1 if stage is None else stage.order - (not verdict.outcome.is_failure and not verdict.cleared(stage))


@cache
def _shared(*facets: str) -> tuple[str, ...]:
    """Return the same object for equal tuples, to save memory."""
    return facets
