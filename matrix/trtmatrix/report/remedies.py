"""What to do about one failing cell: the workarounds of its case, and its stored repair."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.knowledge.case_summary import WorkaroundStatus, failure_status, workaround_for
from trtmatrix.report.addresses import cell_href, variant_href
from trtmatrix.report.cell_style import CellStyle
from trtmatrix.report.labels import target_name
from trtmatrix.report.repairs import fix_command, repair_style
from trtmatrix.store.records import Result

WORKAROUND_STYLES = {
    WorkaroundStatus.WRONG: CellStyle("wrong", "Silently wrong"),
    WorkaroundStatus.WORKS: CellStyle("pass", "Works"),
    WorkaroundStatus.EXPORTS: CellStyle("pass", "Exports correctly"),
    WorkaroundStatus.UNCHECKED: CellStyle("built", "Avoids the failure, outputs unchecked"),
    WorkaroundStatus.FAILS: CellStyle("fail", "Also fails"),
    WorkaroundStatus.UNTESTED: CellStyle("none", "Not tested"),
}


class Remedy(NamedTuple):
    #: Such as "Workaround frozen-ratio", with the address of its description.
    name: str
    href: str | None
    description: str
    #: What it did in the place of the failing cell, with the address of that result.
    style: CellStyle
    result_href: str | None = None
    #: The target and settings of that result, if they are not those of the failing cell.
    condition: str = ""
    command: str = ""


def remedies(failed: Result, file: CaseFile | None, others: Sequence[Result]) -> Iterator[Remedy]:
    """`others` are the results of the same case."""
    for name, description in file.workarounds.items() if file else ():
        if name != failed.variant:
            result, status = workaround_for(failed, [each for each in others if each.variant == name])
            condition = target_name(result) if result and result.column != failed.column else ""
            if result and result.outcome.is_failure:  # It may repair the export, and then fail on this target.
                status = failure_status(result)
            href, style = variant_href(failed.case, name), WORKAROUND_STYLES[status]
            yield Remedy(
                f"Workaround {name}",
                href,
                description,
                style,
                cell_href(result.cell) if result else None,
                condition,
            )
    if (repair := failed.repair) and repair.verdict:
        rules = ", ".join([*(each.rule for each in repair.rewrites), *repair.settings])
        sentences = [each.description for each in repair.rewrites]
        sentences += [f"It needs `--allow {kind}`." for kind in repair.kinds]
        command = "" if failed.suite else fix_command(failed, repair)
        yield Remedy(f"Repair {rules}", None, " ".join(sentences), repair_style(repair), command=command)
