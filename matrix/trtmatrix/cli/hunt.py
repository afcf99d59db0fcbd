"""The command `hunt`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import options

if TYPE_CHECKING:
    from trtmatrix.workflows.hunt.command import HuntResult, Status

_STATUSES: dict[Status, str] = {
    "worked": "did not fail",
    "left out": "left out as invalid, unstable or too close to call",
    "limit": "refused with a message that names a limit",
    "known": "already in the corpus",
    "duplicate": "duplicates of a finding",
    "unconfirmed": "did not fail again in a new worker",
    "error": "host errors",
    "new": "new",
}


def hunt(
    target: options.Targets = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same graphs.")] = 0,
    time_budget: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Stop after this long. The same command resumes.")
    ] = 300,
    graphs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after this many more graphs.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the findings, and for resuming.")] = Path(
        "trtmatrix-hunt"
    ),
    setting: options.BuilderSettings = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the new findings as JSON.")] = None,
) -> None:
    """Run random graphs on the targets, and write a case and a reproducer for each new failure.

    Exits with 0 if nothing is new, with 1 for new findings, and with 3 if this host could not run it.
    """
    from trtmatrix.cli import console
    from trtmatrix.cli.progress import open_session
    from trtmatrix.formats.hunt_json import hunt_json
    from trtmatrix.workflows.hunt import command as workflow
    from trtmatrix.workflows.load_model import FileOptions, choose_targets
    from trtmatrix.workflows.output_paths import check_reports
    from trtmatrix.workflows.selection import TargetOptions

    check_reports([json], ())
    with open_session(jobs=jobs, memory=memory) as session:
        targets = choose_targets(session, TargetOptions(target, None, setting), FileOptions())
        result = workflow.hunt(session, targets, out, seed, graphs, time_budget)
    _print_result(result)
    if json:
        console.write_file(json, hunt_json(result))
    raise typer.Exit(result.exit_code)


def _print_result(result: HuntResult) -> None:
    from trtmatrix.cli.console import count, open_console, say
    from trtmatrix.workflows.hunt.case_folder import case_folder, reproducer_folder

    console = open_console()
    for finding in result.findings:
        symptom = "silently wrong" if finding.silent else f"{finding.outcome} at {finding.stage}"
        say(console, f"{', '.join(finding.operators)}: {symptom} on {finding.target}", "bold red")
        say(console, f"  {finding.message}")
        say(console, "  " + ", ".join(f"{column}: {outcome}" for column, outcome in finding.outcomes.items()))
        say(console, f"  Case: {case_folder(result.out, finding.name)}")
        say(console, f"  Reproducer: {reproducer_folder(result.out, finding.name)}")
    for column, error in result.unusable.items():
        say(console, f"{column} cannot be used: {error.message}. {error.advice}", "magenta")
    for column, observed in result.observed.items():
        if observed.limit:
            say(
                console,
                f"On {column} no engine was run, so wrong numbers were not looked for: {observed.limit}",
                "yellow",
            )
    if result.problem:
        say(console, f"Stopped by a host error: {result.problem}", "magenta")
    if result.end == result.first:
        say(
            console, "No graph was run to its end." + " Allow more time." * bool(result.observed and not result.problem)
        )
        return
    statuses = ", ".join(f"{result.counts[name]} {text}" for name, text in _STATUSES.items() if result.counts[name])
    say(console, f"Seed {result.seed}, graphs {result.first} to {result.end - 1}. Cells: {statuses}.")
    total = len(result.state.findings)
    say(
        console,
        f"{count(len(result.findings), 'new finding')}, and {total} in all in {result.out}. The same command goes on.",
    )
