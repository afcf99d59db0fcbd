"""What `check` prints about a torch module: a grid of exporter and opset by release, and then each failure once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trtmatrix.cli.console import STYLES, say, short_verdict
from trtmatrix.cli.model_output import print_failure, print_model_results
from trtmatrix.enums import Outcome
from trtmatrix.formats.diagnosis_text import finding_lines
from trtmatrix.logs import one_line
from trtmatrix.store.records import ExportInfo, Result
from trtmatrix.verdict.comparison import failure_signature
from trtmatrix.workflows.check import CheckResult
from trtmatrix.workflows.diagnosis.results import Diagnoses

#: The results of one export, on each target.
Row = list[Result]


def print_results(console: Console, results: Sequence[Result], checked: CheckResult | None = None) -> None:
    """Print the results of one model, which is a torch module or an ONNX file."""
    (_print_module if results[0].exporter else print_model_results)(console, results, checked)


def _print_module(console: Console, results: Sequence[Result], checked: CheckResult | None) -> None:
    diagnoses = checked.diagnoses if checked else Diagnoses()
    by_export: defaultdict[tuple[str | None, int | None], Row] = defaultdict(list)
    for result in results:
        by_export[result.exporter, result.opset].append(result)
    rows = sorted(by_export.values(), key=lambda row: _facts(row) is None or _mode(row) == "dynamo")
    names = _exporter_names(rows)

    say(console, f"{results[0].case} ({results[0].precision})", "bold")
    shared = _shared_notes(rows)
    for note in shared:
        say(console, f"  {note}")
    console.print(_grid(rows, names))

    def heading(members: Sequence[Row]) -> str:
        return ", ".join(f"{names[row[0].exporter]} at opset {_opset(row)}" for row in members)

    for members in _grouped(rows, lambda row: _export_remarks(row, shared)):
        facts = _facts(members[0])
        assert facts is not None
        verdict = facts.verdict.model_copy(update={"notes": _own_notes(members[0], shared)})
        say(console, heading(members), "bold")
        if verdict.outcome.is_failure:
            say(console, f"  {short_verdict(verdict)}, whatever the release", "red")
            print_failure(console, verdict)
            continue
        if verdict.outcome is Outcome.RAN:
            say(console, f"  The file was not compared with PyTorch: {verdict.message}", "yellow")
        for note in verdict.notes:
            say(console, f"  {note}")
    for members in _grouped(rows, lambda row: _target_remarks(row, diagnoses)):
        on_targets = [each.model_copy(update={"export": None}) for each in members[0] if each.attempts]
        print_model_results(console, on_targets, checked, heading(members))


def _grid(rows: Sequence[Row], names: dict[str | None, str]) -> Table:
    several_gpus = len({result.gpu for row in rows for result in row}) > 1

    def column(result: Result) -> str:
        return one_line(f"{result.column} on {result.gpu}" if several_gpus else result.column)

    columns = list(dict.fromkeys(column(result) for row in rows for result in row))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("exporter", "opset", *columns):
        table.add_column(Text(heading), overflow="fold")
    for row in rows:
        cells = {column(each): Text(short_verdict(each.verdict), STYLES[each.outcome]) for each in row}
        name = Text(one_line(names[row[0].exporter]))
        table.add_row(name, _opset(row), *(cells.get(heading, Text("-", "dim")) for heading in columns))
    return table


def _exporter_names(rows: Sequence[Row]) -> dict[str | None, str]:
    """Name each by its torch and its mode, unless that would give two exporters the same name."""
    every = [each for row in rows for each in row]
    names = {each.exporter: each.exporter or "" for each in every}
    for each in every:
        if each.export and (torch := each.export.versions.get("torch")):
            names[each.exporter] = f"torch {torch.partition('+')[0]} {each.export.mode}"
    return names if len(set(names.values())) == len(names) else {name: name or "" for name in names}


def _opset(row: Row) -> str:
    """The dynamo exporter may write another opset than it was asked for."""
    facts, asked = _facts(row), row[0].opset
    return f"{facts.opset} (asked for {asked})" if facts and facts.opset not in (None, asked) else str(asked)


def _facts(row: Row) -> ExportInfo | None:
    return next((result.export for result in row if result.export), None)


def _mode(row: Row) -> str | None:
    return facts.mode if (facts := _facts(row)) else None


def _shared_notes(rows: Sequence[Row]) -> list[str]:
    """Return the notes that every exported file has."""
    notes = [facts.verdict.notes for facts in map(_facts, rows) if facts and facts.opset]
    return [note for note in notes[0] if all(note in each for each in notes)] if notes else []


def _own_notes(row: Row, shared: Sequence[str]) -> tuple[str, ...]:
    return tuple(note for note in facts.verdict.notes if note not in shared) if (facts := _facts(row)) else ()


def _export_remarks(row: Row, shared: Sequence[str]) -> object:
    """Return what is to be said about the export, or None. Host errors are printed elsewhere."""
    facts, notes = _facts(row), _own_notes(row, shared)
    if facts is None or not facts.verdict.outcome.is_conclusive:
        return None
    if facts.verdict.outcome is Outcome.PASS:
        return notes or None
    return facts.verdict.outcome, failure_signature(facts.verdict) or facts.verdict.message, notes


def _target_remarks(row: Row, diagnoses: Diagnoses) -> object:
    """Return what is to be said about the targets beyond the grid, or None."""
    verdicts = [(each.column, each.target_verdict) for each in row if each.target_verdict]
    remarks = tuple(
        (column, verdict.outcome, failure_signature(verdict), verdict.unsupported, verdict.notes, verdict.reason)
        for column, verdict in verdicts
        if verdict.outcome.is_conclusive and (verdict.outcome.is_failure or verdict.notes or verdict.reason)
    )
    findings = tuple(dict.fromkeys(line for each in row for line in finding_lines(diagnoses.findings_of(each))))
    return (remarks, findings, tuple(diagnoses.of(each).signature for each in row)) if remarks or findings else None


def _grouped(rows: Sequence[Row], remarks_of: Callable[[Row], object]) -> Iterator[list[Row]]:
    groups: defaultdict[object, list[Row]] = defaultdict(list)
    for row in rows:
        groups[remarks_of(row)].append(row)
    return (members for remarks, members in groups.items() if remarks is not None)
