"""The lists of changes on the front page and on changes.html."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from trtmatrix.knowledge.changes import Change, ChangeGroup, Kind, group_by_cause, once_per_export
from trtmatrix.knowledge.snapshot import Alert, CellSummary, Snapshot
from trtmatrix.report.addresses import cell_href
from trtmatrix.report.cell_style import CellStyle, style_of, verdict_style
from trtmatrix.report.labels import day, natural, target_name
from trtmatrix.store.records import Result

#: How many cells an item lists.
_MAX_LINES = 50

#: The heading and CSS class of each kind of item, in the order of the page.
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


class ChangeLine(NamedTuple):
    """One cell of an item."""

    title: str
    #: The exporter, the target, or both.
    environment: str
    old: CellStyle | None
    new: CellStyle
    #: None if the site no longer has the old result.
    old_href: str | None
    new_href: str
    #: Shown instead of `old` and `new`, for a flaky or slower cell.
    remark: str = ""


class ChangeItem(NamedTuple):
    """Cells that changed in one way, for one cause."""

    kind: str
    message: str
    total: int
    cases: list[str]
    #: The targets or exporters.
    environments: list[str]
    lines: list[ChangeLine]
    #: Whether `message` is of a failure that no longer occurs.
    is_gone: bool = False


class NightView(NamedTuple):
    date: str
    items: list[ChangeItem]

    @property
    def totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for item in self.items:
            totals[item.kind] += item.total
        return totals


class ChangesView(NamedTuple):
    latest: NightView
    #: Of the cells that the latest night tested, how many had an earlier result, and how many had none.
    compared: int
    first: int
    earlier: list[NightView]
    warnings: list[str]


def changes_view(snapshot: Snapshot) -> ChangesView:
    if not snapshot.nights:
        return ChangesView(NightView("", []), 0, 0, [], [])
    *earlier, (started, found) = snapshot.nights
    latest = NightView(day(started), [*_items(found, snapshot), *map(_alert_item, snapshot.alerts())])
    nights = [NightView(day(date), _items(changes, snapshot)) for date, changes in reversed(earlier) if changes]
    return ChangesView(latest, found.compared, found.tested - found.compared, nights, snapshot.warnings)


def _items(changes: Iterable[Change], snapshot: Snapshot) -> list[ChangeItem]:
    items = [
        ChangeItem(
            group.kind,
            _message(group),
            len(group.changes),
            list(dict.fromkeys(change.after.title for change in group.changes)),
            sorted({_side_name(change) for change in group.changes}, key=natural),
            [_line(change, snapshot.cells[change.cell]) for change in group.changes[:_MAX_LINES]],
            group.is_gone,
        )
        for group in group_by_cause(once_per_export(changes))
    ]
    return sorted(items, key=lambda item: list(KINDS).index(item.kind))


def _message(group: ChangeGroup) -> str:
    if group.failure and group.failure.silent and len({change.after.case for change in group.changes}) > 1:
        return "wrong output, with no error reported"  # The message has figures that apply to one case only.
    return group.failure.message if group.failure else ""


def _side_name(change: Change) -> str:
    return (change.after.exporter if change.side == "exporter" else None) or target_name(change.after)


def _line(change: Change, cell: CellSummary) -> ChangeLine:
    href = cell_href(cell.key, change.side)
    return ChangeLine(
        cell.result.title,
        _side_name(change) if change.side == "exporter" else _exporter_and_target(cell.result),
        old=verdict_style(change.old) if change.old else None,
        new=verdict_style(change.new, trigger_absent=change.after.trigger_absent),
        old_href=f"{href}&result=before" if change.before is cell.before else None,
        new_href=href,
        remark=change.transition.replace("->", "→") if change.kind in (Kind.SLOWER, Kind.FLAKY) else "",
    )


def _alert_item(alert: Alert) -> ChangeItem:
    return ChangeItem(
        alert.kind,
        alert.cells[0].newest.message if alert.kind == "error" else "",
        len(alert.cells),
        list(dict.fromkeys(cell.result.title for cell in alert.cells)),
        sorted({target_name(cell.result) for cell in alert.cells}, key=natural),
        [_alert_line(cell) for cell in alert.cells[:_MAX_LINES]],
    )


def _alert_line(cell: CellSummary) -> ChangeLine:
    href = cell_href(cell.key) + ("&result=untested" if cell.untested else "")
    _, state = cell.history[-1]
    return ChangeLine(cell.result.title, _exporter_and_target(cell.result), None, style_of(state), None, href)


def _exporter_and_target(result: Result) -> str:
    return " → ".join(filter(None, (result.exporter, target_name(result))))
