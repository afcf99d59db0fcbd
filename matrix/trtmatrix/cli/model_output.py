"""What `check`, `bisect`, `reduce` and `repro` print about one model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trtmatrix.cli.console import STYLES, say, short_verdict
from trtmatrix.enums import Outcome, Reason
from trtmatrix.formats.diagnosis_text import cause_lines, closing_lines, finding_lines
from trtmatrix.knowledge.known_issues import KnownCase
from trtmatrix.logs import one_line
from trtmatrix.store.records import ExportInfo, Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import failure_signature
from trtmatrix.workflows.bisect.history import History
from trtmatrix.workflows.check import CheckResult, PortabilityGrid, is_refusal
from trtmatrix.workflows.diagnosis.records import Diagnosis
from trtmatrix.workflows.diagnosis.results import Diagnoses

_KNOWN_CASES_SHOWN = 5
_HEADINGS = {
    Outcome.PASS: "correct",
    Outcome.BUILT: "builds, numbers not checked",
    Outcome.RAN: "runs, numbers not checked",
}


def print_model_results(
    console: Console, results: Sequence[Result], checked: CheckResult | None = None, title: str = ""
) -> None:
    """Print the results of one model, and group the targets that have the same verdict and diagnosis."""
    diagnoses = checked.diagnoses if checked else Diagnoses()
    facts = next((result.export for result in results if result.export), None)
    opset = f"opset {facts.opset}, " if facts and facts.opset else ""
    say(console, title or f"{results[0].case} ({opset}{results[0].precision})", "bold")
    print_export_notes(console, facts)
    own_failure = facts.verdict if facts and facts.verdict.is_models_fault else None
    if own_failure:
        say(console, f"  the model itself fails, on any release: {own_failure.message}", "red")
    for line in dict.fromkeys(line for each in results for line in finding_lines(diagnoses.findings_of(each))):
        say(console, f"  {line}", "yellow")
    groups: defaultdict[object, list[tuple[Result, Attempt]]] = defaultdict(list)
    for result in results:
        verdict = result.target_verdict if own_failure else result.verdict
        if verdict and verdict.outcome.is_conclusive:
            remarks = _heading(verdict), verdict.unsupported, verdict.notes, diagnoses.of(result).signature
            groups[failure_signature(verdict), remarks].append((result, verdict))
    several_gpus = len({result.gpu for result in results}) > 1
    for members in sorted(groups.values(), key=lambda each: each[0][1].outcome.is_failure):
        result, verdict = members[-1]
        names = ", ".join(_name(each, several_gpus) for each, _ in members)
        limit = ", at the sizes that work" if own_failure and verdict.outcome is Outcome.PASS else ""
        heading = Text(_heading(verdict) + limit, STYLES[verdict.outcome])
        console.print(Text.assemble("  ", heading, ": ", one_line(names, 5000)), soft_wrap=True)
        if verdict.outcome.is_failure:
            print_diagnosed_failure(console, verdict, diagnoses.of(result))
            print_known_cases(console, checked.known_cases[result.cell] if checked else ())
        else:
            for line in filter(None, (verdict.reason and verdict.message, *verdict.notes)):
                say(console, f"      {line}")
            warnings = (
                line for each, _ in members for line in (checked.warnings.get(each.cell, ()) if checked else ())
            )
            for line in dict.fromkeys(warnings):
                say(console, f"      {line}", "yellow")


def _heading(verdict: Attempt) -> str:
    if verdict.outcome is Outcome.PASS and verdict.precision_built == "tf32":
        return f"{_HEADINGS[verdict.outcome]} in TF32"
    if verdict.reason == Reason.PRECISION_UNUSED:
        return "runs, but not in the precision asked for"
    return _HEADINGS.get(verdict.outcome) or short_verdict(verdict)


def print_export_notes(console: Console, facts: ExportInfo | None) -> None:
    """Say which sizes were chosen, and why there is no reference if there is none."""
    for note in facts.verdict.notes if facts else ():
        say(console, f"  {note}")
    if facts and facts.verdict.outcome is Outcome.RAN:
        say(console, f"  There is no reference for its numbers: {facts.verdict.message}", "yellow")


def print_failure(console: Console, failure: Attempt) -> None:
    place = [f"node '{failure.node}'"] * bool(failure.node) + [f"operator {failure.operator}"] * bool(failure.operator)
    unsupported = f"unsupported operators: {', '.join(failure.unsupported)}" if failure.unsupported else ""
    for line in filter(None, (", ".join(place), failure.message, unsupported, *failure.notes)):
        say(console, f"      {line}")


def print_diagnosed_failure(console: Console, failure: Attempt, diagnosis: Diagnosis) -> None:
    if not diagnosis.causes:
        print_failure(console, failure)
    for cause in diagnosis.causes:
        place, *details = cause_lines(cause, failure)
        say(console, f"      {place}")
        for line in details:
            say(console, f"        {line}")
    for line in (*(failure.notes if diagnosis.causes else ()), *closing_lines(diagnosis)):
        say(console, f"      {line}")


def print_grid(console: Console, grid: PortabilityGrid) -> None:
    say(console, f"{grid.case}: {'version-compatible' if grid.version_compatible else 'plain'} engines", "bold")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("built on / loaded on", *grid.columns):
        table.add_column(Text(one_line(heading)), overflow="fold")
    for builder in grid.columns:
        table.add_row(Text(one_line(builder)), *(_grid_cell(grid, builder, loader) for loader in grid.columns))
    console.print(table)
    reasons = {
        failure_signature(each) if each.outcome.is_failure else each.message: each for each in grid.verdicts.values()
    }
    for verdict in reasons.values():
        if not verdict.outcome.is_success:
            say(console, f"  {'refused' if is_refusal(verdict) else short_verdict(verdict)}: {verdict.message}")


def _grid_cell(grid: PortabilityGrid, builder: str, loader: str) -> Text:
    verdict = grid.verdicts.get((builder, loader))
    if verdict is None:
        return Text("-", "dim")
    if builder != loader and is_refusal(verdict):
        return Text("refused", "yellow")
    return Text(short_verdict(verdict), STYLES[verdict.outcome])


def _name(result: Result, with_gpu: bool) -> str:
    remarks = [result.observed.version, result.gpu if with_gpu else "", "flaky" if result.flaky else ""]
    return f"{result.column} ({', '.join(filter(None, remarks))})"


def print_known_cases(console: Console, known_cases: Sequence[KnownCase]) -> None:
    for known in known_cases[:_KNOWN_CASES_SHOWN]:
        say(console, f"      {'known' if known.same_message else 'perhaps the known'} case {known.case}: {known.title}")
        for variant, description in known.workarounds.items():
            say(console, f"        workaround ({known.case}/{variant}): {description}")
        if known.link:
            say(console, f"        {known.link}", "dim")


def print_history(console: Console, history: History) -> None:
    held = f", with {history.held}" if history.held else ""
    say(console, f"{history.product}{held}: tried {len(history.steps)} of {len(history.names)}", "bold")
    ends = [step for each in history.transitions for step in (each.before, each.after)] or history.answers[-1:]
    for _, step in sorted(history.steps.items()):
        flaky = ", flaky" if step.result.flaky else ""
        say(console, f"  {step.title}: {short_verdict(step.verdict)}{flaky}", STYLES[step.verdict.outcome])
        if step in ends and step.verdict.outcome.is_failure:
            print_failure(console, step.verdict)
    for sentence in history.sentences:
        say(console, f"  {sentence}", "bold")
    if len(history.steps) < len(history.names):
        say(console, "  A release that was not tried may differ from its neighbours. --all tries them all.", "dim")
