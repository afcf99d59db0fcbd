"""The page of one case: the releases on which it fails, its workarounds, and all its cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.knowledge.case_summary import newest_exports, workaround_results, workarounds_by_status
from trtmatrix.knowledge.snapshot import HISTORY, CellSummary
from trtmatrix.knowledge.table import file_opset
from trtmatrix.knowledge.version_ranges import ReleaseRange, SpanGroup, informative_ranges
from trtmatrix.report.addresses import cell_href
from trtmatrix.report.cell_style import CellStyle, style_of, verdict_style
from trtmatrix.report.columns import GridColumn
from trtmatrix.report.failures import failure_groups
from trtmatrix.report.grid import GridEntry
from trtmatrix.report.labels import configuration_name, gpu_name, natural, opset_name, product_name, target_name
from trtmatrix.report.matrices import export_entry, target_entry
from trtmatrix.report.plots import plots
from trtmatrix.report.remedies import WORKAROUND_STYLES
from trtmatrix.report.repairs import repair_groups


class RangeView(NamedTuple):
    product: str
    conditions: str
    summary: str
    #: Each with its style and the address of its newest release's cell.
    groups: list[tuple[SpanGroup, CellStyle, str]]


class ExportRow(NamedTuple):
    """One export of a variant, on every target."""

    exporter: str
    conditions: str
    export: GridEntry | None
    entries: dict[str, GridEntry]


class WorkaroundView(NamedTuple):
    style: CellStyle
    #: The targets and exporters where the workaround has this status, each with the address of a cell.
    environments: dict[str, str | None]


class VariantView(NamedTuple):
    name: str
    description: str
    is_workaround: bool
    ranges: list[RangeView]
    statuses: list[WorkaroundView]
    rows: list[ExportRow]


def case_page(
    name: str,
    file: CaseFile | None,
    variants: Mapping[str, list[CellSummary]],
    ranges: Sequence[ReleaseRange],
    columns: Sequence[GridColumn],
) -> dict[str, Any]:
    """Return the variables of case.html."""
    cells = [cell for members in variants.values() for cell in members]
    used = {cell.key.column for cell in cells}
    columns = [column for column in columns if column.key in used]
    views = []
    for variant, members in variants.items():
        entry = file.variants.get(variant) if file else None
        is_workaround = file is not None and variant in file.workarounds
        own_ranges = _range_views([each for each in ranges if each.conditions.variant == variant])
        statuses = _workaround_views(variants.get(DEFAULT_VARIANT, []), members) if is_workaround else []
        description = entry.description if entry else ""
        views.append(VariantView(variant, description, is_workaround, own_ranges, statuses, _rows(members, file)))
    # Reversed, so that each column keeps its most representative cell.
    shown = {cell.key.column: cell for cell in reversed(next(iter(variants.values())))}
    histories = {key: {date: style_of(state) for date, state in cell.history} for key, cell in shown.items()}
    return {
        "name": name,
        "file": file,
        "columns": columns,
        "variants": views,
        "failures": failure_groups((cell.result for cell in cells), columns),
        "repairs": repair_groups(cell.result for cell in cells if not cell.is_private),
        "plots": plots(shown, columns),
        "days": sorted({date for history in histories.values() for date in history})[-HISTORY:],
        "history": [(column, histories[column.key]) for column in columns if column.key in histories],
    }


def _range_views(ranges: list[ReleaseRange]) -> list[RangeView]:
    return [
        RangeView(
            product_name(each.conditions.product),
            _conditions_text(each),
            each.summary,
            [_span_view(group, each.conditions.product) for group in each.groups],
        )
        for each in sorted(informative_ranges(ranges), key=_failures_first)
    ]


def _failures_first(found: ReleaseRange) -> tuple[object, ...]:
    fails = any(span.last.verdict.outcome.is_failure for span in found.spans)
    return not fails, found.conditions.product, natural(_conditions_text(found))


def _conditions_text(found: ReleaseRange) -> str:
    conditions = found.conditions
    words = [
        configuration_name(conditions.frontend, conditions.settings, conditions.mode),
        "" if conditions.product == "torch" else gpu_name(conditions.gpu),
        ", ".join(sorted(found.exporters, key=natural)),
        opset_name(conditions.opset, conditions.requested_opset),
        conditions.precision,
    ]
    return " · ".join(filter(None, words))


def _span_view(group: SpanGroup, product: str) -> tuple[SpanGroup, CellStyle, str]:
    style = verdict_style(group.last.verdict, trigger_absent=group.last.trigger_absent)
    style = style._replace(css_class="torch") if group.last.wrong_export else style
    return group, style, cell_href(group.last.result.cell, "exporter" if product == "torch" else "target")


def _workaround_views(default: list[CellSummary], workaround: list[CellSummary]) -> list[WorkaroundView]:
    found = workaround_results((cell.result for cell in default), (cell.result for cell in workaround))
    views = []
    for status, members in workarounds_by_status(found, target_name).items():
        ordered = sorted(members.items(), key=lambda item: natural(item[0]))
        hrefs = {name: cell_href(result.cell) if result else None for name, result in ordered}
        views.append(WorkaroundView(WORKAROUND_STYLES[status], hrefs))
    return views


def _rows(cells: list[CellSummary], file: CaseFile | None) -> list[ExportRow]:
    exports: dict[tuple[object, ...], GridEntry] = {
        (cell.key.exporter, cell.key.opset, cell.key.precision): export_entry(cell, file, ())
        for cell in newest_exports(cells)
        if cell.key.exporter
    }
    rows: dict[tuple[object, ...], ExportRow] = {}
    for cell in cells:
        key, gpu = cell.key, gpu_name(cell.key.gpu)
        export = key.exporter, key.opset, key.precision
        # The same export on the same target with another GPU gets its own row.
        other_gpu = export in rows and key.column in rows[export].entries
        if (name := (*export, key.gpu) if other_gpu else export) not in rows:
            opset = opset_name(file_opset(cell.result), key.opset)
            conditions = " · ".join(filter(None, [opset, key.precision, gpu if other_gpu else ""]))
            rows[name] = ExportRow(key.exporter or "ONNX graph", conditions, exports.get(export), {})
        rows[name].entries[key.column] = target_entry(cell, (gpu,))
    return sorted(rows.values(), key=lambda row: (natural(row.exporter), natural(row.conditions)))
