"""The page of one case: since when it fails, and what to do about it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import DEFAULT_VARIANT, Outcome
from trtmatrix.knowledge.upgrade import workaround_shifts
from trtmatrix.knowledge.version_ranges import Clause, Range
from trtmatrix.report.cell_style import Look, look_of
from trtmatrix.report.columns import Column
from trtmatrix.report.failure_groups import reasons
from trtmatrix.report.grid import Entry
from trtmatrix.report.labels import day, gpu_name, natural, product_name, route_name, target_name
from trtmatrix.report.matrices import export_look, newest_exports
from trtmatrix.report.plots import plots
from trtmatrix.report.snapshot import HISTORY, Cell, Snapshot
from trtmatrix.verdict.comparison import Shift


class Story(NamedTuple):
    """One range, ready to be told."""

    product: str
    conditions: str
    sentence: str
    clauses: list[tuple[Clause, Look, str]]


class Line(NamedTuple):
    """One export of a variant, on every target."""

    exporter: str
    conditions: str
    export: Entry | None
    entries: dict[str, Entry]


class Remedy(NamedTuple):
    """How a workaround did in some of the places where the case fails, each with the address of a cell."""

    look: Look
    places: dict[str, str | None]


class VariantView(NamedTuple):
    name: str
    description: str
    workaround: bool
    stories: list[Story]
    remedies: list[Remedy]
    lines: list[Line]


_REMEDIES = {
    "works": Look("pass", "Works"),
    "exports": Look("pass", "Exports rightly"),
    "unchecked": Look("built", "Gets past the failure, numbers unchecked"),
    "fails": Look("fail", "Fails too"),
    "unknown": Look("none", "Not tested"),
}


def case_page(
    name: str, variants: Mapping[str, list[Cell]], found: Sequence[Range], columns: Sequence[Column], snapshot: Snapshot
) -> dict[str, Any]:
    file = snapshot.files.get(name)
    cells = [cell for members in variants.values() for cell in members]
    used = {cell.key.column for cell in cells}
    columns = [column for column in columns if column.key in used]
    views = []
    for variant, members in variants.items():
        own = file.variants.get(variant) if file else None
        workaround = bool(own and own.workaround)
        stories = _stories([each for each in found if each.conditions.variant == variant], snapshot)
        remedies = _remedies(variants.get(DEFAULT_VARIANT, []), members, snapshot) if workaround else []
        description = own.description if own else ""
        views.append(VariantView(variant, description, workaround, stories, remedies, _lines(members, file)))
    # Reversed, so that the most fitting cell of a column is the one that stays.
    standing = {cell.key.column: cell for cell in reversed(next(iter(variants.values())))}
    days = sorted({date for cell in standing.values() for date, _ in cell.history})[-HISTORY:]
    return {
        "name": name,
        "file": file,
        "columns": columns,
        "variants": views,
        "reasons": reasons(cells, columns),
        "plots": plots(standing, columns),
        "days": days,
        "history": [(each, dict(standing[each.key].history)) for each in columns if each.key in standing],
    }


def _stories(found: list[Range], snapshot: Snapshot) -> list[Story]:
    """Tell each range but those that only repeat part of a longer one. The tables below them have every cell."""
    told: list[tuple[tuple[object, ...], frozenset[object], Range]] = []
    # A file without the trigger says nothing about a target, and PyTorch's range already tells that it lacks it.
    found = [each for each in found if not (each.exporters and all(span.last.trigger_absent for span in each.spans))]
    for each in sorted(found, key=lambda each: (-len(each.findings), each.conditions.frontend != "python")):
        setting, findings = each.conditions._replace(opset=None, frontend=None), each.findings
        if not any(setting == other and findings <= longer for other, longer, _ in told):
            told.append((setting, findings, each))
    ordered = sorted((each for *_, each in told), key=_story_order)
    return [
        Story(
            product_name(each.conditions.product),
            _conditions(each),
            each.sentence,
            [_clause(clause, each, snapshot) for clause in each.clauses],
        )
        for each in ordered
    ]


def _story_order(found: Range) -> tuple[object, ...]:
    """Put the ranges that hold a failure first, since those are what the page is about."""
    fails = any(span.last.verdict.outcome.is_failure for span in found.spans)
    return not fails, found.conditions.product, natural(_conditions(found))


def _conditions(found: Range) -> str:
    held = found.conditions
    words = [
        route_name(held.frontend, held.settings, held.mode),
        "" if held.product == "torch" else gpu_name(held.gpu),
        ", ".join(sorted(found.exporters, key=natural)),
        f"opset {held.opset}" if held.opset else "",
        held.precision,
    ]
    return " · ".join(filter(None, words))


def _clause(clause: Clause, found: Range, snapshot: Snapshot) -> tuple[Clause, Look, str]:
    side = "exporter" if found.conditions.product == "torch" else "target"
    look = look_of(clause.last.verdict, absent=clause.last.trigger_absent)
    return clause, look, f"{snapshot.cell_of(clause.last.result).href}&side={side}"


def _remedies(own: list[Cell], workaround: list[Cell], snapshot: Snapshot) -> list[Remedy]:
    places: dict[str, dict[str, str | None]] = defaultdict(dict)
    for failed, other, moved in workaround_shifts((c.result for c in own), (c.result for c in workaround)):
        is_exporters = failed.blame == "torch"
        if moved is Shift.FIXED and other:
            verdict = other.export.verdict if is_exporters and other.export else other.verdict
            kind = "unchecked" if verdict.outcome is not Outcome.PASS else "exports" if is_exporters else "works"
        else:
            kind = "fails" if moved is Shift.FAILS_ON_BOTH else "unknown"
        place = (failed.exporter if is_exporters else None) or target_name(failed)
        places[kind].setdefault(place, snapshot.cell_of(other).href if other else None)
    tested = {place for kind, members in places.items() if kind != "unknown" for place in members}
    places["unknown"] = {place: href for place, href in places["unknown"].items() if place not in tested}
    return [
        Remedy(look, dict(sorted(places[kind].items(), key=lambda item: natural(item[0]))))
        for kind, look in _REMEDIES.items()
        if places[kind]
    ]


def _lines(cells: list[Cell], file: CaseFile | None) -> list[Line]:
    exports: dict[tuple[object, ...], Entry] = {
        (cell.key.exporter, cell.key.opset, cell.key.precision): Entry(
            export_look(cell.result, file), (), day(cell.result.export.verdict.date), f"{cell.id}&side=exporter"
        )
        for cell in newest_exports(cells)
        if cell.result.export and cell.key.exporter
    }
    lines: dict[tuple[object, ...], Line] = {}
    for cell in cells:
        key = cell.key
        export = key.exporter, key.opset, key.precision
        # The same export on the same target with another GPU gets a line of its own.
        second = export in lines and key.column in lines[export].entries
        if (name := (*export, key.gpu) if second else export) not in lines:
            words = [f"opset {key.opset}" if key.opset else "", key.precision, gpu_name(key.gpu) if second else ""]
            lines[name] = Line(key.exporter or "ONNX graph", " · ".join(filter(None, words)), exports.get(export), {})
        lines[name].entries[key.column] = Entry(cell.look, (gpu_name(key.gpu),), day(cell.result.verdict.date), cell.id)
    return sorted(lines.values(), key=lambda line: (natural(line.exporter), natural(line.conditions)))
