"""The commands `bisect`, `reduce` and `repro`, which lead from a failure to a bug report."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import options

if TYPE_CHECKING:
    from trtmatrix.store.records import Result
    from trtmatrix.workflows.load_model import FileOptions


@options.with_file_options
def bisect(
    file_options: FileOptions,
    model: options.Model,
    target: options.Targets = None,
    exporter: options.Exporters = None,
    opset: options.Opset = None,
    frontend: options.Frontends = None,
    setting: options.BuilderSettings = None,
    plugins: options.Plugins = None,
    memory: options.Memory = None,
    thorough: Annotated[bool, typer.Option("--all", help="Try every release, and not only a few.")] = False,
    jobs: options.Jobs = None,
    time_budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Stop after this long, and say what was found.")
    ] = None,
    json: options.JsonFile = None,
) -> None:
    """Find the release that broke or fixed a model, and for a torch case the side to blame."""
    from trtmatrix.cli import console, model_output, run_output
    from trtmatrix.cli.progress import open_session
    from trtmatrix.formats.model_json import bisect_json
    from trtmatrix.workflows.bisect import search as workflow
    from trtmatrix.workflows.load_model import ModelRequest
    from trtmatrix.workflows.selection import TargetOptions

    request = ModelRequest(model, file_options, TargetOptions(target, frontend, setting, plugins), exporter, opset)
    with open_session(jobs=jobs, time_budget=time_budget, memory=memory) as session:
        result = workflow.bisect(session, request, thorough=thorough)

    screen = console.open_console()
    model_output.print_export_notes(screen, next((cell.export for cell in result.results if cell.export), None))
    for history in result.histories:
        model_output.print_history(screen, history)
    for blame in result.blames:
        console.say(screen, blame.sentence, "bold")
    run_output.print_host_errors(screen, result.results)
    if not result.is_finished:
        console.say(screen, "Stopped before the search was done.", "yellow")
    if json:
        console.write_file(json, bisect_json(result))
    raise typer.Exit(result.exit_code)


@options.with_file_options
def reduce(
    file_options: FileOptions,
    model: options.Model,
    target: Annotated[str, typer.Option(metavar="NAME", help="The target on which the model fails.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="SMALL.onnx", help="Its inputs go beside it.")],
    exporter: options.Exporters = None,
    opset: options.Opset = None,
    frontend: options.Frontends = None,
    setting: options.BuilderSettings = None,
    plugins: options.Plugins = None,
    memory: options.Memory = None,
    time_budget: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Stop after this long, and keep the smallest model so far.")
    ] = 1800,
) -> None:
    """Shrink a model to the fewest nodes that fail in the same way."""
    from trtmatrix.cli import model_output
    from trtmatrix.cli.console import count, open_console, say, short_verdict
    from trtmatrix.cli.progress import open_session
    from trtmatrix.workflows import reduce as workflow
    from trtmatrix.workflows.load_model import ModelRequest
    from trtmatrix.workflows.selection import TargetOptions

    request = ModelRequest(model, file_options, TargetOptions([target], frontend, setting, plugins), exporter, opset)
    with open_session(jobs=1, time_budget=time_budget, memory=memory) as session:
        result = workflow.reduce(session, request, output)

    screen, reduced = open_console(), result.reduced.workload
    model_output.print_export_notes(screen, result.original.manifest.facts)
    sizes = f"From {count(result.original.workload.nodes, 'node')} to {count(reduced.nodes, 'node')}"
    say(screen, f"{sizes} in {result.builds} builds: {', '.join(reduced.operators)}", "bold")
    say(screen, f"  {short_verdict(result.failure)}: {result.target.column}", "red")
    model_output.print_failure(screen, result.failure)
    if not result.is_finished:
        say(screen, "Stopped before the search was done. Reduce the model that was kept to go on.", "yellow")
    if not result.is_confirmed:
        say(screen, "It did not fail again in a fresh worker, so the failure is flaky.", "yellow")
    say(screen, f"Wrote {', '.join(map(str, result.files))}. For a bug report:")
    own = {"--target": [target], "--frontend": frontend, "--plugins": result.target.plugins}
    words = [word for option, values in own.items() for value in values or () for word in (option, value)]
    command = ["trtmatrix", "repro", str(output), *result.options, *words, "--output", "repro"]
    screen.print(f"  {shlex.join(command)}", markup=False, emoji=False, soft_wrap=True)
    raise typer.Exit(result.exit_code)


@options.with_file_options
def repro(
    file_options: FileOptions,
    model: options.Model,
    target: options.Targets = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = Path("repro"),
    exporter: options.Exporters = None,
    opset: options.Opset = None,
    frontend: options.Frontends = None,
    setting: options.BuilderSettings = None,
    plugins: options.Plugins = None,
    memory: options.Memory = None,
    jobs: options.Jobs = None,
) -> None:
    """Write a folder that shows a failure without trtmatrix, with the text for a bug report."""
    from trtmatrix.cli import console, model_output, run_output
    from trtmatrix.cli.progress import open_session
    from trtmatrix.workflows.load_model import ModelRequest
    from trtmatrix.workflows.repro import bundle as workflow
    from trtmatrix.workflows.selection import TargetOptions

    request = ModelRequest(model, file_options, TargetOptions(target, frontend, setting, plugins), exporter, opset)
    screen = console.open_console()

    def print_results(results: list[Result]) -> None:
        model_output.print_model_results(screen, results)
        run_output.print_host_errors(screen, results)

    with open_session(jobs=jobs, memory=memory) as session:
        failed = workflow.repro(session, request, output, print_results)
    console.say(screen, f"Wrote {output}, for {failed.column}. Its ISSUE.md has the text and the commands.", "bold")
    console.say(screen, "The folder holds the model with its weights and inputs. Nothing was sent anywhere.")
