"""Groups the repairs that ``run --fix`` stored, for the page of a case or of an operator."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trtmatrix.logs import printable
from trtmatrix.report.addresses import cell_href
from trtmatrix.report.cell_style import CellStyle
from trtmatrix.report.labels import natural, target_name
from trtmatrix.store.records import Result, Rewrite, StoredRepair

_PROVED = CellStyle("pass", "Proved")
_UNCHECKED = CellStyle("built", "Avoids the failure, outputs unchecked")
_NOT_FOUND = CellStyle("none", "No repair was found")


class RepairGroup(NamedTuple):
    """The cells that the same rules and settings repair. Without any, the cells for which no repair was found."""

    rewrites: Sequence[Rewrite]
    settings: Sequence[str]
    #: For each style, the targets, each with its number of cells and the address of one failing cell.
    targets: dict[CellStyle, list[tuple[str, int, str]]]
    #: The variants of a case, or the tests of an operator.
    subjects: Sequence[str]
    #: The largest error, if it is approximate.
    error: float | None
    #: The command that writes the repaired file. Empty for a suite's tests.
    command: str


def repair_groups(results: Iterable[Result]) -> list[RepairGroup]:
    """The repairs that need nothing to be allowed come first, and of those the ones with the most cells."""
    groups: defaultdict[object, list[tuple[Result, StoredRepair]]] = defaultdict(list)
    for result in results:
        if repair := result.repair:
            groups[frozenset(each.rule for each in repair.rewrites), repair.settings].append((result, repair))
    ordered = sorted(groups.values(), key=lambda each: (not each[0][1].verdict, bool(each[0][1].kinds), -len(each)))
    return [_group(members) for members in ordered]


def _group(members: Sequence[tuple[Result, StoredRepair]]) -> RepairGroup:
    result, repair = members[-1]
    counts = Counter((repair_style(found), target_name(each)) for each, found in members)
    hrefs = {(repair_style(found), target_name(each)): cell_href(each.cell) for each, found in members}
    targets: dict[CellStyle, list[tuple[str, int, str]]] = {_PROVED: [], _UNCHECKED: [], _NOT_FOUND: []}
    for style, name in sorted(counts, key=lambda each: natural(each[1])):
        targets[style].append((name, counts[style, name], hrefs[style, name]))
    return RepairGroup(
        repair.rewrites,
        repair.settings,
        {style: named for style, named in targets.items() if named},
        sorted({each.title.partition("/")[2] if each.suite else each.variant for each, _ in members}, key=natural),
        max((found.error for _, found in members if found.error is not None), default=None),
        "" if result.suite or not repair.verdict else fix_command(result, repair),
    )


def repair_style(repair: StoredRepair) -> CellStyle:
    if repair.verdict is None:
        return _NOT_FOUND
    return _PROVED if repair.is_proved else _UNCHECKED


def fix_command(result: Result, repair: StoredRepair) -> str:
    options = [*result.options(), *(("--allow", kind) for kind in repair.kinds), ("--output", "fixed.onnx")]
    return printable(shlex.join(["trtmatrix", "fix", result.title, *(word for each in options for word in each)]))
