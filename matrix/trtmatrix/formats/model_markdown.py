"""The ``--markdown`` files of `check` and `upgrade`, for a pull request.

Every name and message is in a code span. Warnings come before the table, so that a summary that is cut keeps them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from trtmatrix.enums import ExitCode, Outcome
from trtmatrix.formats.cells import cell_name, column_name, model_name
from trtmatrix.formats.diagnosis_text import cause_lines, closing_lines, finding_lines
from trtmatrix.formats.markdown_parts import CauseItem, code, section, table_row
from trtmatrix.knowledge.changes import describe
from trtmatrix.knowledge.upgrade import Effect, Pair
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker.log_parser import MESSAGE_LIMIT
from trtmatrix.workflows.check import CheckResult, is_portability_failure
from trtmatrix.workflows.upgrade import UpgradeResult

#: GitHub refuses a comment of more than 65,536 characters.
SIZE_LIMIT = 60_000
ROW_LIMIT = 100
_WARNINGS = {
    Outcome.BUILT: "**`built` is not a pass.** Those engines were not run, so their numbers were not checked.",
    Outcome.RAN: "**`ran` is not a pass.** Those engines ran, but their numbers could not be checked.",
}


def check_markdown(result: CheckResult) -> str:
    cells = result.summary.results
    lines = ["# trtmatrix check", "", f"**{_check_headline(result)}**"]
    lines += _quoted([*_check_gaps(result), *_warnings(result)])
    lines += _check_table(result)
    lines += section("Failures", _failures(result, [cell for cell in cells if cell.outcome.is_failure]))
    lines += section("Engines that fail on another release", _portability_failures(result))
    return _fitted([*lines, *_closing_sections(result)])


def upgrade_markdown(result: UpgradeResult) -> str:
    old, new = code(result.old.column), code(result.new.column)
    gaps = [gap.sentence(code) for gap in result.gaps]
    lines = [f"# trtmatrix upgrade from {old} to {new}", "", f"**{result.conclusion}**"]
    lines += _quoted([*gaps, *_warnings(result.checked)])
    has_several_gpus = len({pair.after.gpu for pair in result.pairs}) > 1
    lines += _table(["Model", old, new, "Effect"], [_pair_row(pair, has_several_gpus) for pair in result.pairs])
    for effect in (Effect.BREAKS, Effect.FIXED, Effect.DIFFERENT, Effect.UNKNOWN, Effect.FAILS_ON_BOTH):
        sides = [side for pair in result.pairs if pair.effect is effect for side in (pair.before, pair.after)]
        lines += section(effect.heading, _failures(result.checked, [each for each in sides if each.outcome.is_failure]))
    return _fitted([*lines, *_closing_sections(result.checked)])


def _check_headline(result: CheckResult) -> str:
    cells, total = result.summary.results, len(result.models)
    if failing := {cell.case for cell in cells if cell.outcome.is_failure}:
        return f"Models that fail on at least one release: {len(failing)} of {total}."
    if result.exit_code is ExitCode.UNEXPECTED:
        return "An engine fails on another release."
    if not any(cell.is_conclusive for cell in cells):
        return "Nothing was tested."
    if not result.ok:
        return "No failure found, but the check is incomplete."
    if all(cell.outcome is Outcome.PASS for cell in cells):
        return "Every model passes on every release."
    return "No failure found, but not every result is a pass."


def _check_gaps(result: CheckResult) -> Iterator[str]:
    summary = result.summary
    if summary.undone or result.has_unfinished_grids:
        yield "The run was stopped before every cell had a result."
    elif not summary.reaches_required_stage:
        yield f"No target reaches the required stage, {summary.plan.require}, on this host."


def _warnings(result: CheckResult) -> Iterator[str]:
    cells = result.summary.results
    outcomes = {(cell.target_verdict or cell.verdict).outcome for cell in cells}
    yield from (warning for outcome, warning in _WARNINGS.items() if outcome in outcomes)
    if marked := sorted({f"{each.target} on {each.gpu}" for each in cells if each.observed.unsupported_gpu}):
        yield f"Not officially supported by NVIDIA: {', '.join(map(code, marked))}."
    predicted = ((cell.case, line) for cell in cells for line in result.warnings.get(cell.cell, ()))
    yield from (f"{code(case)}: {code(line, MESSAGE_LIMIT)}" for case, line in dict.fromkeys(predicted))
    if result.not_applied:
        yield f"Not applied: {code(' '.join(result.not_applied), MESSAGE_LIMIT)}."
    if result.problems:
        yield f"The catalogue has mistakes: {code(' '.join(result.problems), MESSAGE_LIMIT)}"


def _quoted(paragraphs: Iterable[str]) -> list[str]:
    return [line for paragraph in paragraphs for line in ("", f"> {paragraph}")]


def _check_table(result: CheckResult) -> list[str]:
    """Models by release. Models that fail come first, so that a table that is cut keeps them."""
    order = {target.column: number for number, target in enumerate(result.summary.plan.targets)}
    cells = result.summary.results
    columns = list(dict.fromkeys(map(column_name, sorted(cells, key=lambda cell: order[cell.column]))))
    models: defaultdict[str, dict[str, Result]] = defaultdict(dict)
    for cell in cells:
        models[model_name(cell)][column_name(cell)] = cell
    names = sorted(models, key=lambda name: not any(cell.outcome.is_failure for cell in models[name].values()))
    rows = [[code(name), *(_cell_field(models[name].get(column)) for column in columns)] for name in names]
    return _table(["Model", *map(code, columns)], rows)


def _cell_field(cell: Result | None) -> str:
    return _field(cell, cell.verdict) if cell else "no result"


def _pair_row(pair: Pair, with_gpu: bool) -> list[str]:
    name = code(model_name(pair.after) + f" on {pair.after.gpu}" * with_gpu)
    effect = f"**{pair.effect.heading}**" if pair.effect is Effect.BREAKS else pair.effect.heading
    if pair.effect is Effect.FIXED and pair.new.outcome is not Outcome.PASS:
        effect += ", numbers not checked"
    return [name, _field(pair.before, pair.old), _field(pair.after, pair.new), effect]


def _field(result: Result, verdict: Attempt) -> str:
    words = [f"**{describe(verdict)}**" if verdict.outcome.is_failure else describe(verdict)]
    words += ["the model's own fault"] * verdict.is_models_fault + ["flaky"] * result.flaky
    words += [f"{verdict.latency.median:.3g} ms"] if verdict.latency and verdict.outcome.is_success else []
    return ", ".join(words)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    lines = ["", table_row(headings), "|" + "---|" * len(headings), *map(table_row, rows[:ROW_LIMIT])] if rows else []
    return lines + (["", f"And {len(rows) - ROW_LIMIT} more rows."] if len(rows) > ROW_LIMIT else [])


def _failures(result: CheckResult, cells: Sequence[Result]) -> list[CauseItem]:
    """An item for each model and cause, with the releases that have it."""
    groups: defaultdict[object, list[Result]] = defaultdict(list)
    for cell in cells:
        groups[model_name(cell), cell.signature(cell.verdict), result.diagnoses.of(cell).signature].append(cell)
    items = []
    for members in groups.values():
        cell, columns = members[-1], ", ".join(code(column_name(each)) for each in members)
        items.append((f"{code(model_name(cell))} on {columns}: {describe(cell.verdict)}", _causes(result, cell)))
    return items


def _causes(result: CheckResult, cell: Result) -> list[str]:
    """The lines that explain a failed cell."""
    verdict = cell.verdict
    place = [f"{word} {code(name)}" for word, name in (("node", verdict.node), ("operator", verdict.operator)) if name]
    lines = [", ".join(place), verdict.message and code(verdict.message, MESSAGE_LIMIT)]
    diagnosis = result.diagnoses.of(cell)
    found = [
        ": ".join(code(line, MESSAGE_LIMIT) for line in cause_lines(cause, cell.target_verdict or verdict))
        for cause in diagnosis.causes
    ]
    if found:
        lines = found if verdict == cell.target_verdict else lines + found
    elif verdict.unsupported:
        lines.append(f"unsupported operators: {code(', '.join(verdict.unsupported))}")
    lines += [code(line, MESSAGE_LIMIT) for line in closing_lines(diagnosis)]
    for known in [each for each in result.known_cases[cell.cell] if each.same_message][:2]:
        lines.append(f"known case {code(known.case)}: {code(known.title)}")
        lines += [f"workaround: {code(text)}" for text in list(known.workarounds.values())[:1]]
    return list(filter(None, lines))


def _portability_failures(result: CheckResult) -> list[CauseItem]:
    return [
        (
            f"{code(grid.case)}, built on {code(builder)} and loaded on {code(loader)}: {describe(verdict)}",
            [code(verdict.message, MESSAGE_LIMIT)],
        )
        for grid in result.grids
        for (builder, loader), verdict in sorted(grid.verdicts.items())
        if builder != loader and is_portability_failure(verdict)
    ]


def _closing_sections(result: CheckResult) -> list[str]:
    """Why cells were not tested, and at which sizes and settings the others were."""
    untested: defaultdict[str, list[str]] = defaultdict(list)
    notes: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for cell in result.summary.results:
        verdict = cell.target_verdict or cell.verdict
        if not verdict.outcome.is_conclusive or verdict.outcome is Outcome.RAN:
            cause = code(f"{verdict.message} {verdict.advice}", MESSAGE_LIMIT)
            untested[f"{verdict.outcome}: {cause}"].append(code(cell_name(cell)))
        findings = finding_lines(result.diagnoses.findings_of(cell))
        own = [f"{column_name(cell)}: {note}" for note in verdict.notes] if cell.attempts else []
        for note in (*(cell.export.verdict.notes if cell.export else ()), *findings, *own):
            notes[code(model_name(cell))][code(note, MESSAGE_LIMIT)] = None
    noted = [(name, list(lines)) for name, lines in notes.items()]
    return [*section("Not checked", list(untested.items())), *section("Notes", noted)]


def _fitted(lines: Sequence[str]) -> str:
    """Cut between lines, since no code span crosses one."""
    kept = sum(size <= SIZE_LIMIT for size in accumulate(len(line.encode()) + 1 for line in lines))
    ending = ["", "This summary was cut to fit a comment. `--json` has everything."] if kept < len(lines) else []
    return "\n".join([*lines[:kept], *ending]) + "\n"
