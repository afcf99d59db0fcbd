"""Prints what changed, for `diff` and the end of each run."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from trtmatrix.formats.cells import cell_name, tally
from trtmatrix.knowledge.changes import Change, Group, Kind, describe, group_by_cause
from trtmatrix.logs import one_line

_STYLES = {
    Kind.REGRESSED: "bold red",
    Kind.CHANGED_CAUSE: "bold yellow",
    Kind.FLAKY: "bold magenta",
    Kind.SLOWER: "bold yellow",
    Kind.FIXED: "bold green",
    Kind.EDITED: "bold cyan",
    Kind.NEW: "bold blue",
}
_GROUP_LIMIT = 10
_CELL_LIMIT = 5


def print_changes(console: Console, changes: Sequence[Change], *, everything: bool = False) -> None:
    """Print the changes by kind and cause. Unless `everything` is asked for, new cells are only counted."""
    console.print(Text(f"Changes: {tally(changes) or 'none'}.", "bold"), soft_wrap=True)
    groups = group_by_cause(changes)
    for kind in Kind:
        own = [group for group in groups if group.kind is kind]
        if kind is Kind.NEW and not everything:
            # The first run is all new, and the run itself lists its failures.
            own = [group for group in own if group.failure and any(each.kind is not kind for each in groups)]
        shown = own if everything else own[:_GROUP_LIMIT]
        for group in shown:
            _print_group(console, group, len(group.changes) if everything else _CELL_LIMIT)
        if len(own) > len(shown):
            rest = f"{kind.label}: {len(own) - len(shown)} more causes. `trtmatrix diff --all` lists them."
            console.print(Text(rest, "dim"), soft_wrap=True)


def _print_group(console: Console, group: Group, limit: int) -> None:
    heading = Text.assemble((group.kind.label, _STYLES[group.kind]))
    if failure := group.failure:
        heading.append(f"  {'was ' if group.is_gone else ''}{describe(failure)}")
        heading.append(f": {one_line(failure.message)}" if failure.message else "")
    lines = [heading]
    for change in group.changes[:limit]:
        lines.append(Text(f"    {one_line(cell_name(change.after))}: {change.transition}"))
        if change.kind is Kind.CHANGED_CAUSE and change.old and change.old.message:
            lines.append(Text(f"        was: {one_line(change.old.message)}", "dim"))
    if len(group.changes) > limit:
        lines.append(Text(f"    and {len(group.changes) - limit} more", "dim"))
    console.print(Text("\n").join(lines), soft_wrap=True)
