"""What changed: in the newest night, and before it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from trtmatrix.enums import Outcome
from trtmatrix.knowledge.changes import Change, Group, Kind, group_by_cause
from trtmatrix.knowledge.expectations import Status
from trtmatrix.report.cell_style import Look, look_of
from trtmatrix.report.labels import day, natural, target_name
from trtmatrix.report.snapshot import Cell, Snapshot
from trtmatrix.verdict.comparison import normalized

#: Of an item's cells, how many are listed.
_LISTED = 50

#: The heading and tone of each kind of item, in the order of the page.
KINDS = {
    "regressed": ("Regressed", "fail"),
    "new": ("New failure", "fail"),
    "changed-cause": ("Changed cause", "torch"),
    "flaky": ("Flaky", "error"),
    "slower": ("Slower", "timeout"),
    "fixed": ("Fixed", "pass"),
    "case-edited": ("Case edited", "skipped"),
    "unexpected-pass": ("Unexpected pass", "pass"),
    "error": ("Host error", "error"),
}


class Line(NamedTuple):
    cell: Cell
    place: str
    old: Look | None
    new: Look
    #: None where the site no longer has that result.
    old_href: str | None
    new_href: str
    remark: str = ""


class Item(NamedTuple):
    """Cells that changed in one way, for one cause."""

    kind: str
    message: str
    total: int
    cases: list[str]
    #: The targets or exporters.
    places: list[str]
    lines: list[Line]
    #: Whether `message` is of a failure that is no longer there.
    is_gone: bool = False


class Night(NamedTuple):
    date: str
    items: list[Item]

    @property
    def totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for item in self.items:
            totals[item.kind] += item.total
        return totals


class News(NamedTuple):
    latest: Night
    #: How many cells the latest night tested that had a result before, and how many that had none.
    compared: int
    first: int
    earlier: list[Night]
    warnings: list[str]


def gather_news(snapshot: Snapshot) -> News:
    if not snapshot.nights:
        return News(Night("", []), 0, 0, [], [])
    *earlier, (started, latest) = snapshot.nights
    cells = [cell for key, cell in snapshot.cells.items() if key in snapshot.tonight]
    items = _items(latest, snapshot) + _notices(cells, {change.cell for change in latest})
    nights = [Night(day(date), _items(found, snapshot)) for date, found in reversed(earlier) if found]
    return News(Night(day(started), items), latest.compared, latest.tested - latest.compared, nights, snapshot.warnings)


def _items(changes: Iterable[Change], snapshot: Snapshot) -> list[Item]:
    # One export feeds many cells, and its change is told once.
    distinct = {
        (each.kind, each.cell._replace(column="", gpu=None) if each.side == "exporter" else each.cell, each.side): each
        for each in changes
    }
    items = [
        Item(
            group.kind,
            _message(group),
            len(group.changes),
            list(dict.fromkeys(change.after.title for change in group.changes)),
            sorted({_side_name(change) for change in group.changes}, key=natural),
            [_line(change, snapshot.cell_of(change.after)) for change in group.changes[:_LISTED]],
            group.is_gone,
        )
        for group in group_by_cause(distinct.values())
    ]
    return sorted(items, key=lambda item: list(KINDS).index(item.kind))


def _message(group: Group) -> str:
    if group.failure and group.failure.silent and len({change.after.case for change in group.changes}) > 1:
        return "wrong output, with no complaint"  # One case's figures would not speak for the others.
    return group.failure.message if group.failure else ""


def _side_name(change: Change) -> str:
    return (change.after.exporter if change.side == "exporter" else None) or target_name(change.after)


def _line(change: Change, cell: Cell) -> Line:
    result, href = change.after, f"{cell.href}&side={change.side}"
    place = _side_name(change) if change.side == "exporter" else _place(cell)
    old_href = f"{href}&result=before" if change.before is cell.before else None
    remark = change.transition.replace("->", "→") if change.kind in (Kind.SLOWER, Kind.FLAKY) else ""
    new = look_of(change.new, absent=result.trigger_absent)
    return Line(cell, place, look_of(change.old) if change.old else None, new, old_href, href, remark)


def _notices(cells: list[Cell], changed: set[object]) -> list[Item]:
    """Return what needs attention although no verdict changed."""
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        newest = cell.untested or cell.result
        if newest.outcome is Outcome.ERROR:
            groups["error", normalized(newest.message)].append(cell)
        elif cell.judgement.status is Status.UNEXPECTED_PASS and cell.key not in changed and not cell.untested:
            groups["unexpected-pass", ""].append(cell)
    return [
        Item(
            kind,
            (members[0].untested or members[0].result).message if kind == "error" else "",
            len(members),
            list(dict.fromkeys(cell.result.title for cell in members)),
            sorted({target_name(cell.result) for cell in members}, key=natural),
            [_notice(cell) for cell in members[:_LISTED]],
        )
        for (kind, _), members in sorted(groups.items(), key=lambda group: (group[0][0] == "error", -len(group[1])))
    ]


def _notice(cell: Cell) -> Line:
    href = f"{cell.href}&result=untested" if cell.untested else cell.href
    return Line(cell, _place(cell), None, cell.history[-1][1], None, href)


def _place(cell: Cell) -> str:
    return " → ".join(filter(None, (cell.key.exporter, target_name(cell.result))))
