"""What `run` and `diff` print: the table of cells, host errors, limits and changes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trtmatrix.cli.console import STYLES, count, say, short_verdict
from trtmatrix.enums import Outcome
from trtmatrix.formats.cells import cell_name, tally
from trtmatrix.knowledge.changes import Change, ChangeGroup, Kind, describe, group_by_cause
from trtmatrix.knowledge.expectations import Judgement, Status
from trtmatrix.logs import one_line
from trtmatrix.runner.matrix import Summary
from trtmatrix.store.records import Result

#: A larger matrix is shown as totals for each column. The report has it whole.
_MOST_ROWS, _MOST_COLUMNS = 200, 8
_CAUSES_SHOWN, _CELLS_SHOWN = 30, 4
_CHANGE_STYLES = {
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


def print_summary(console: Console, summary: Summary) -> None:
    cells = list(zip(summary.results, summary.judgements, strict=True))
    if cells:
        console.print(_table(cells))
    print_host_errors(console, summary.results)
    _print_unexpected(console, cells)
    say(console, _totals(cells), "bold")
    print_limits(console, summary)


def print_repairs(console: Console, results: Sequence[Result]) -> None:
    for column in dict.fromkeys(each.column for each in results if each.repair):
        tried = [each.repair for each in results if each.repair and each.column == column]
        found = [each for each in tried if each.verdict]
        proved = sum(each.is_proved for each in found)
        details = f"{proved} with checked numbers, {sum(bool(each.kinds) for each in found)} only with --allow"
        say(console, f"Repaired on {column}: {len(found)} of {count(len(tried), 'failing cell')} ({details}).")


def print_host_errors(console: Console, results: Sequence[Result]) -> None:
    """Print each cause of `error` and `skipped` once, with its advice."""
    groups: defaultdict[tuple[Outcome, str, str], list[Result]] = defaultdict(list)
    for result in results:
        verdict = result.target_verdict or result.verdict
        if not verdict.outcome.is_conclusive:
            groups[verdict.outcome, verdict.message, verdict.advice].append(result)
    for (outcome, message, advice), members in sorted(groups.items())[:_CAUSES_SHOWN]:
        places = dict.fromkeys(each.column if each.export is None else each.title for each in members)
        named = ", ".join(list(places)[:_CELLS_SHOWN]) + (", ..." if len(places) > _CELLS_SHOWN else "")
        say(console, f"{outcome} ({count(len(members), 'cell')}: {named}): {message}", STYLES[outcome])
        if advice:
            say(console, f"    {advice}")


def print_caveats(console: Console, summary: Summary) -> None:
    """Say what the results do not show, although they are no failures."""
    built = {each.observed.limit for each in summary.results if each.outcome is Outcome.BUILT and each.observed.limit}
    for limit in sorted(built):
        say(console, f"'built' is not a pass. Those engines were not run, so their numbers were not checked: {limit}")
    if marked := {f"{each.target} on {each.gpu}" for each in summary.results if each.observed.unsupported_gpu}:
        advice = "A fault seen only here may not occur on other GPUs."
        say(console, f"Not officially supported by NVIDIA: {', '.join(sorted(marked))}. {advice}", "yellow")
    for warning in summary.warnings:
        say(console, warning, "yellow")


def print_limits(console: Console, summary: Summary) -> None:
    """Say what the run could not test."""
    print_caveats(console, summary)
    if summary.results and not any(each.is_conclusive for each in summary.results):
        say(console, "This run tested nothing. Earlier results still apply.", "yellow")
    if unconfirmed := sum(each.unconfirmed for each in summary.results):
        say(console, f"{count(unconfirmed, 'failure')} left unconfirmed. Run again without --no-confirm.", "yellow")
    if summary.undone:
        say(console, f"Stopped with {count(summary.undone, 'cell')} to go. The same command resumes.", "yellow")
    elif summary.results and not summary.reaches_required_stage:
        say(console, f"No target reaches the required stage, {summary.plan.require}, on this host.", "yellow")


def _table(cells: list[tuple[Result, Judgement]]) -> Table:
    several_gpus = len({result.gpu for result, _ in cells}) > 1
    rows: defaultdict[tuple[str, ...], dict[str, Text]] = defaultdict(dict)
    outcomes: defaultdict[str, Counter[Outcome]] = defaultdict(Counter)
    for result, judgement in cells:
        column = one_line(f"{result.column} on {result.gpu}" if several_gpus else result.column)
        rows[result.title, result.exporter or "", str(result.opset or "")][column] = _cell(result, judgement)
        outcomes[column][result.outcome] += 1
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    if len(rows) > _MOST_ROWS or len(outcomes) > _MOST_COLUMNS:
        for heading in ("target", *Outcome):
            table.add_column(heading, justify="left" if heading == "target" else "right", overflow="fold")
        for column, counts in outcomes.items():
            table.add_row(Text(column), *(Text(str(counts[each] or ""), STYLES[each]) for each in Outcome))
        return table
    for heading in ("case", "exporter", "opset", *outcomes):
        table.add_column(Text(heading), overflow="fold")
    for names, row in rows.items():
        table.add_row(*(Text(one_line(name)) for name in names), *(row.get(column, "") for column in outcomes))
    return table


def _cell(result: Result, judgement: Judgement) -> Text:
    text = Text(
        short_verdict(result.verdict), "yellow" if judgement.status is Status.KNOWN_FAILURE else STYLES[result.outcome]
    )
    if judgement.status.fails_run:
        text.append(" !", "bold red")
    remarks = {"flaky": result.flaky, "unconfirmed": result.unconfirmed, "trigger absent": result.trigger_absent}
    for remark, applies in remarks.items():
        text.append(f", {remark}" if applies else "", "dim")
    return text


def _print_unexpected(console: Console, cells: list[tuple[Result, Judgement]]) -> None:
    groups: defaultdict[object, list[tuple[str, Result]]] = defaultdict(list)
    for result, judgement in cells:
        if judgement.status is Status.UNEXPECTED_FAILURE:
            failure = judgement.attempt or result.verdict
            groups[result.signature(failure)].append(
                (f"! unexpected {short_verdict(failure)}: {failure.message}", result)
            )
        elif judgement.status is Status.UNEXPECTED_PASS and (known := judgement.expectation):
            heading = f"! unexpected pass: {result.case} expects {known.outcome} at {known.stage}"
            groups[heading].append((f"{heading} on {known.product} {known.versions}", result))
    for members in list(groups.values())[:_CAUSES_SHOWN]:
        say(console, members[0][0], "red")
        for _, result in members[:_CELLS_SHOWN]:
            say(console, f"    {cell_name(result)}")
        if len(members) > _CELLS_SHOWN:
            say(console, f"    and {len(members) - _CELLS_SHOWN} more", "dim")


def _totals(cells: list[tuple[Result, Judgement]]) -> str:
    outcomes = Counter(result.outcome for result, _ in cells)
    statuses = Counter(judgement.status for _, judgement in cells)
    remarks = {
        "known to fail": 0 if any(result.suite for result, _ in cells) else statuses[Status.KNOWN_FAILURE],
        "unexpected": sum(number for status, number in statuses.items() if status.fails_run),
        "reused": sum(result.reused for result, _ in cells),
    }
    counted = ", ".join(f"{outcomes[each]} {each}" for each in Outcome if outcomes[each])
    remarked = ", ".join(f"{number} {remark}" for remark, number in remarks.items() if number)
    return count(len(cells), "cell") + (f": {counted}" if counted else "") + (f" ({remarked})" if remarked else "")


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


def _print_group(console: Console, group: ChangeGroup, limit: int) -> None:
    heading = Text.assemble((group.kind.label, _CHANGE_STYLES[group.kind]))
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
