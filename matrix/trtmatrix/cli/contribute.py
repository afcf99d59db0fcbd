"""The commands `contribute` and `validate`."""

from __future__ import annotations

import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import options

if TYPE_CHECKING:
    from rich.console import Console

    from trtmatrix.contributions.records import Contribution
    from trtmatrix.workflows.contribute.command import ContributeResult
    from trtmatrix.workflows.contribute.validate import Validation

_WIDTH = 116


def contribute(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write or add to, such as mine.json.xz.")
    ],
    target: options.Targets = None,
    suite: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="cases, graph-cases (those that need no PyTorch), operators-sample, onnx or operators. "
            "Default: cases, operators-sample and onnx.",
        ),
    ] = None,
    case: options.Cases = None,
    exporter: Annotated[
        str | None, typer.Option(metavar="NAME", help="For the PyTorch cases. Default: this Python's torch, if any.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="A public name to show beside your results.")
    ] = None,
    time_budget: options.TimeBudget = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
) -> None:
    """Run the corpus and the suites on the releases that suit this GPU, and write one file to share.

    The file holds no logs, paths, host names or models of your own. Nothing is sent. The same command resumes.
    """
    from trtmatrix.cli import console
    from trtmatrix.cli.progress import open_session
    from trtmatrix.workflows.contribute import command as workflow
    from trtmatrix.workflows.contribute.models import ModelOptions

    with open_session(jobs=jobs, time_budget=time_budget, memory=memory) as session:
        result = workflow.contribute(
            session, target or (), ModelOptions(suite or (), case or (), exporter), output, name
        )
    _print_result(console.open_console(), result, output)
    raise typer.Exit(result.exit_code)


def validate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files that `trtmatrix contribute` wrote.")],
    jobs: options.Jobs = None,
    memory: options.Memory = None,
) -> None:
    """Check the schema, the control cells and the hashes of contributions. Exits with 2 if one is refused."""
    from trtmatrix.cli import console
    from trtmatrix.cli.progress import open_session
    from trtmatrix.workflows.contribute import validate as workflow

    with open_session(jobs=jobs, memory=memory) as session:
        validations = workflow.validate(session, files)
    screen = console.open_console()
    for validation in validations:
        _print_validation(screen, validation)
    raise typer.Exit(workflow.exit_code(validations))


def _print_result(screen: Console, result: ContributeResult, path: Path) -> None:
    from rich.filesize import decimal

    from trtmatrix.cli.console import say

    if result.contribution:
        say(screen, f"{path} ({decimal(path.stat().st_size)}) holds:", "bold")
        _print_contents(screen, result.contribution)
        say(screen, "  For each result: the model's name and hashes, the verdict, and its one-line message.")
        say(screen, "It holds no logs, paths, host names, user names or models of your own.")
    else:
        say(screen, f"There is no result yet, so {path} was not written.", "bold")
    for sentence in result.unavailable:
        say(screen, f"Skipped {sentence}", "dim")
    for sentence in result.problems:
        say(screen, sentence, "magenta")
    if result.unfinished:
        say(screen, f"Not finished: {', '.join(result.unfinished)}. The same command resumes.", "yellow")
    if result.contribution:
        say(screen, "Nothing was sent. To share the file, add it to reports/contributed/ in a pull request.")


def _print_validation(screen: Console, validation: Validation) -> None:
    from trtmatrix.cli.console import count, say

    if validation.contribution is None:
        say(screen, validation.refusal, "red")
        return
    say(screen, f"{validation.path} is accepted. It holds:", "bold green")
    _print_contents(screen, validation.contribution)
    say(
        screen,
        f"The schema and the control cells are correct. Graphs with the same hash here: {len(validation.rebuilt)}.",
    )
    if others := len(validation.other_values):
        say(screen, f"For {others} of them, the inputs or expected outputs differ from this host's, as on another CPU.")
    if exported := len(validation.exported):
        cases = count(exported, "PyTorch model")
        say(screen, f"For {cases}, only the case's files and keys were checked, and not the exported graph.")


def _print_contents(screen: Console, contribution: Contribution) -> None:
    from trtmatrix.cli.console import count, say
    from trtmatrix.contributions.records import split_name
    from trtmatrix.enums import Outcome, Stage

    for column in contribution.columns:
        details = {"compute capability": column.compute_capability, "driver": column.driver}
        facts = [f"{key} {value}" for key, value in details.items() if value]
        say(screen, f"  {', '.join([column.label, *facts, column.date])}")
        if column.reach is not Stage.COMPARE:
            say(screen, "    No engine could run there, so no numbers were checked.", "yellow")
        outcomes: dict[str, Counter[str]] = {}
        for name, cell in column.cells.items():
            is_wrong = cell.verdict.silent and not cell.verdict.attempt.is_models_fault
            word = "silently wrong" if is_wrong else cell.verdict.outcome
            outcomes.setdefault(split_name(name)[0] or "cases", Counter())[word] += 1
        for suite, counts in outcomes.items():
            words = [f"{counts[word]} {word}" for word in (*Outcome, "silently wrong") if counts[word]]
            say(screen, f"    {suite}: {count(counts.total(), 'result')}: {', '.join(words)}")
        untested = f", and the names of {count(len(column.untested), 'untested model')}" if column.untested else ""
        say(screen, f"    {count(len(column.controls), 'control cell')} that ended as they must{untested}")
    cells = [each for column in contribution.columns for each in column.cells.items()]
    cases = sorted({split_name(name)[1] for name, _ in cells if split_name(name)[0] is None})
    for line in textwrap.wrap(f"Cases: {', '.join(cases)}", _WIDTH, break_on_hyphens=False) if cases else ():
        say(screen, f"  {line}")
    torches = "".join(f", torch {each}" for each in sorted({cell.torch for _, cell in cells if cell.torch}))
    say(screen, f"  Made with trtmatrix {contribution.trtmatrix}, onnx {contribution.onnx}{torches}")
    name = contribution.name or "none"
    say(screen, f"  Public name: {name}. Random id, which tells one contributor from another: {contribution.source}")
