"""The two grids of cases: by TensorRT release, and by exporter."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.knowledge.expectations import judge_exporter
from trtmatrix.report.cell_style import MEANINGS, Look, look_of
from trtmatrix.report.columns import Column, Track, exporter_columns, target_columns
from trtmatrix.report.grid import Entry, Facet, Grid, Row
from trtmatrix.report.labels import day, gpu_name
from trtmatrix.report.output import file_name
from trtmatrix.report.snapshot import Cell
from trtmatrix.store.records import Result
from trtmatrix.versions import release

#: The cells of each variant of each case, the most fitting first.
Cases = Mapping[str, Mapping[str, list[Cell]]]
Entries = dict[str, list[Entry]]

_EXPORTER = Facet("exporter", "Exporter", "Newest")
_OPSET = Facet("opset", "Opset", "Default")
_GPU = Facet("gpu", "GPU", "Any")
_PRECISION = Facet("precision", "Precision", "Any")
_LINK = "cell.html?id="
_EXPORT_MEANINGS = MEANINGS | {
    "pass": ("Pass", "the file gives the same numbers in ONNX Runtime as the model does in PyTorch"),
    "ran": ("Exported", "a file was written, but no runtime could check it"),
    "torch": ("Fail", "no file was written (export), or its numbers are wrong (verify)"),
    "skipped": ("Skipped", "this exporter cannot write the opset"),
}


def case_href(name: str) -> str:
    return f"cases/{file_name(name)}"


def target_grid(cases: Cases, files: Mapping[str, CaseFile]) -> Grid:
    columns = target_columns(_cells(cases))
    rows = list(_rows(cases, files, _target_entries, is_torchs=False))
    facets = _EXPORTER, _OPSET, _GPU, _PRECISION
    return Grid("matrix", "row", _LINK, facets, columns, rows, MEANINGS, _sources(rows, columns))


def _cells(cases: Cases) -> Iterator[Cell]:
    return (cell for variants in cases.values() for cells in variants.values() for cell in cells)


def _sources(rows: Sequence[Row], columns: Sequence[Column]) -> dict[Track, str]:
    track_of = {column.key: column.track for column in columns}
    used: dict[Track, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for column, entries in row.entries.items():
            if exporter := entries[0].facets[0]:
                used[track_of[column]][exporter] += 1
    return {
        track: names.most_common(1)[0][0] + (" and others" if len(names) > 1 else "") for track, names in used.items()
    }


def exporter_grid(cases: Cases, files: Mapping[str, CaseFile]) -> Grid:
    columns = exporter_columns(_cells(cases))
    rows = list(_rows(cases, files, _exporter_entries, is_torchs=True))
    return Grid("exporters", "row", _LINK, (_OPSET, _PRECISION), columns, rows, _EXPORT_MEANINGS)


def by_variant(cells: Sequence[Cell], file: CaseFile | None) -> dict[str, list[Cell]]:
    """Group a case's cells in the order of its file. Within a variant, the cell that best stands for it is first."""
    found: dict[str, list[Cell]] = {name: [] for name in (DEFAULT_VARIANT, *(file.variants if file else ()))}
    for cell in cells:
        found.setdefault(cell.key.variant, []).append(cell)
    for name, members in found.items():
        opset = _own_opset(file, name)
        members.sort(key=lambda cell: _fitness(cell.result, opset), reverse=True)
    return {name: members for name, members in found.items() if members}


def export_look(result: Result, file: CaseFile | None) -> Look:
    """Return the look of the exporter's side alone."""
    assert result.export is not None
    status = judge_exporter(result, file.expect if file else ()).status
    return look_of(result.export.verdict, status, absent=result.trigger_absent)


def _own_opset(file: CaseFile | None, variant: str) -> int | None:
    own = file.variants.get(variant) if file else None
    return own.opset if own and "opset" in own.model_fields_set else file.opset if file else None


def _fitness(result: Result, own_opset: int | None) -> tuple[object, ...]:
    """Never depends on whether the cell failed, so that the default view flatters no release."""
    export, verdict = result.export, result.verdict
    return (
        verdict.outcome.is_finding,
        result.opset == own_opset,
        not result.trigger_absent,
        result.gpu is not None,
        export is not None and export.mode != "dynamo",
        release(export.versions.get("torch", "")) if export else (),
        verdict.date,
    )


def _rank(file: CaseFile | None, is_torchs: bool) -> tuple[bool, bool]:
    """Put the cases that are about a grid's own product first, and the controls last. Results never move a row."""
    if file is None:
        return False, False
    return file.control, ({each.product for each in file.expect} == {"torch"}) != is_torchs


def _rows(
    cases: Cases,
    files: Mapping[str, CaseFile],
    entries_of: Callable[[list[Cell], CaseFile | None], Entries],
    *,
    is_torchs: bool,
) -> Iterator[Row]:
    for name in sorted(cases, key=lambda name: _rank(files.get(name), is_torchs)):
        file = files.get(name)
        for variant, members in cases[name].items():
            row = Row(name, file.title if file else name, case_href(name), entries=entries_of(members, file))
            row.keywords = " ".join(file.triggers) if file else ""
            if variant != DEFAULT_VARIANT:
                row.name, row.parent = variant, name
                own = file.variants.get(variant) if file else None
                row.badge = "workaround" if own and own.workaround else ""
            elif file and file.control:
                row.badge = "control"
            if row.entries:
                yield row


def _target_entries(cells: list[Cell], file: CaseFile | None) -> Entries:
    found = defaultdict(list)
    for cell in cells:
        key = cell.key
        facets = _shared(key.exporter or "", _opset(key.opset), gpu_name(key.gpu), key.precision)
        found[key.column].append(Entry(cell.look, facets, day(cell.result.verdict.date), cell.id))
    return found


def _exporter_entries(cells: list[Cell], file: CaseFile | None) -> Entries:
    found = defaultdict(list)
    for cell in newest_exports(cells):
        result = cell.result
        if result.exporter and result.export:
            facets = _shared(_opset(result.opset), result.precision)
            date = day(result.export.verdict.date)
            found[result.exporter].append(Entry(export_look(result, file), facets, date, f"{cell.id}&side=exporter"))
    return found


def newest_exports(cells: Sequence[Cell]) -> list[Cell]:
    """Of the cells of one variant, return one for each export: the one that saw it last."""
    found: dict[tuple[object, ...], tuple[tuple[bool, str], Cell]] = {}
    for cell in cells:
        if export := cell.result.export:
            key = cell.key.exporter, cell.key.opset, cell.key.precision
            rank = export.verdict.outcome.is_finding, export.verdict.date
            if key not in found or rank > found[key][0]:
                found[key] = rank, cell
    return [cell for _, cell in found.values()]


def _opset(opset: int | None) -> str:
    return f"opset {opset}" if opset else ""


@cache
def _shared(*facets: str) -> tuple[str, ...]:
    return facets
