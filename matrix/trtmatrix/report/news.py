"""What changed: in the last day of results, and before it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from trtmatrix.analysis.causes import signature
from trtmatrix.analysis.changes import Change, Group, Kind, group_by_cause
from trtmatrix.analysis.expectations import Status
from trtmatrix.report.looks import Look, look_of
from trtmatrix.report.snapshot import Cell, Snapshot
from trtmatrix.report.wording import day, natural, target_name
from trtmatrix.store.records import RunHeader
from trtmatrix.vocabulary import Outcome

#: Results arrive from several hosts, each at its own hour. Runs this close to the newest one count as one night.
#: It is less than a day, so that last night's run is left out even if it started late.
_NIGHT = timedelta(hours=20)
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
    #: How many of the latest night's cells had a result before, and how many had none.
    compared: int
    first: int
    earlier: list[Night]


def gather_news(snapshot: Snapshot) -> News:
    if not snapshot.runs:
        return News(Night("", []), 0, 0, [])
    newest = max(snapshot.runs, key=_start)
    tonight = {run.id for run in snapshot.runs if _start(newest) - _start(run) < _NIGHT}
    latest: list[Change] = []
    earlier: dict[str, list[Change]] = defaultdict(list)
    for run in reversed(snapshot.runs):
        for change in snapshot.changes.get(run.id, ()):
            stands = run.id in tonight and _stands(change, snapshot.cell_of(change.after))
            (latest if stands else earlier[day(run.started)]).append(change)
    cells = [cell for cell in snapshot.cells.values() if cell.run.id in tonight]
    items = _items(latest, snapshot) + _notices(cells, {change.cell for change in latest})
    compared = sum(len(cell.history) > 1 for cell in cells)
    nights = [Night(date, _items(found, snapshot)) for date, found in earlier.items()]
    return News(Night(day(newest.started), items), compared, len(cells) - compared, nights)


def _start(run: RunHeader) -> datetime:
    return datetime.fromisoformat(run.started)


def _stands(change: Change, cell: Cell) -> bool:
    """A change stays news when a rerun confirms it, and goes when a rerun undoes it."""
    was, now = change.after, cell.result
    return now is was or not now.outcome.is_finding or (now.outcome, now.stage) == (was.outcome, was.stage)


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
        if cell.judgement.status is Status.UNEXPECTED_PASS and cell.key not in changed:
            groups["unexpected-pass", ""].append(cell)
        elif cell.result.outcome is Outcome.ERROR:
            groups["error", signature(cell.result.message)].append(cell)
    return [
        Item(
            kind,
            members[0].result.message if kind == "error" else "",
            len(members),
            list(dict.fromkeys(cell.result.title for cell in members)),
            sorted({target_name(cell.result) for cell in members}, key=natural),
            [Line(cell, _place(cell), None, cell.look, None, cell.href) for cell in members[:_LISTED]],
        )
        for (kind, _), members in sorted(groups.items(), key=lambda group: (group[0][0] == "error", -len(group[1])))
    ]


def _place(cell: Cell) -> str:
    return " → ".join(filter(None, (cell.key.exporter, target_name(cell.result))))
