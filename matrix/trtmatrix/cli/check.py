"""The commands `check` and `compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.enums import Outcome, Stage
from trtmatrix.errors import InputError

if TYPE_CHECKING:
    from trtmatrix.verdict.attempt import OutputFigures
    from trtmatrix.workflows.compare import CompareResult
    from trtmatrix.workflows.load_model import FileOptions

_WORDS = {Outcome.PASS: "matches", Outcome.FAIL: "does not match", Outcome.RAN: "cannot tell"}


@options.with_file_options
def check(
    file_options: FileOptions,
    models: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="MODEL.onnx|FILE.py:FUNCTION...",
            help="Left out, it is the --onnx of --trtexec.",
            show_default=False,
        ),
    ] = None,
    target: options.Targets = None,
    frontend: options.Frontends = None,
    setting: options.BuilderSettings = None,
    plugins: options.Plugins = None,
    memory: options.Memory = None,
    portability: Annotated[
        bool, typer.Option("--portability", help="Also load each target's engine on each of the others.")
    ] = False,
    no_diagnosis: options.NoDiagnosis = False,
    jobs: options.Jobs = None,
    fresh: options.Fresh = False,
    time_budget: options.TimeBudget = None,
    require: options.Require = Stage.COMPARE,
    out: options.Out = Path("trtmatrix-private"),
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The model's name in the results. Default: the file's.")
    ] = None,
    save_engine: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep each engine here, and the FP16 graph if one was made.")
    ] = None,
    json: options.JsonFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
) -> None:
    """Say which releases run your ONNX files or torch modules, and why the others do not."""
    from trtmatrix.cli import console, engine_output, model_output, module_output, run_output
    from trtmatrix.cli.progress import open_session, write_report
    from trtmatrix.formats.model_files import write_check_files
    from trtmatrix.store.store import Store
    from trtmatrix.workflows import check as workflow
    from trtmatrix.workflows.selection import TargetOptions

    targets, stage = TargetOptions(target, frontend, setting, plugins), require or Stage.COMPARE
    with open_session(jobs=jobs, time_budget=time_budget, memory=memory) as session:
        result = workflow.check(
            session,
            models or (),
            file_options,
            targets,
            out,
            require=stage,
            fresh=fresh,
            portability=portability,
            with_diagnosis=not no_diagnosis,
            name=name,
            save_engine=save_engine,
            reports=(json, junit, markdown),
        )

    screen, cells = console.open_console(), result.summary.results
    for model in result.models:
        if own := [cell for cell in cells if cell.case == model]:
            module_output.print_results(screen, own, result)
            engine_output.print_trtexec_lines(screen, own, result.engines)
            engine_output.print_fix_commands(screen, own, result.fix_commands)
    for grid in result.grids:
        model_output.print_grid(screen, grid)
    run_output.print_host_errors(screen, cells)
    run_output.print_limits(screen, result.summary)
    if result.has_unfinished_grids:
        console.say(screen, "Stopped before every engine was tried on every target.", "yellow")
    if save_engine:
        engine_output.print_saved(screen, result.engines, save_engine)
    try:
        write_check_files(result, json=json, junit=junit, markdown=markdown)
    finally:
        console.say(screen, f"Private report: {write_report(Store(out), {}).resolve()}")
    raise typer.Exit(result.exit_code)


def compare(
    model: Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="The file that the engine was built from.")],
    inputs: Annotated[
        list[Path], typer.Option(metavar="IN.npz", help="What the engine was given. Repeat it for more samples.")
    ],
    outputs: Annotated[list[Path], typer.Option(metavar="OUT.npz", help="What it gave: one file for each --inputs.")],
    precision: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What it computes in: fp32, tf32, fp16, bf16 or int8. Default: the graph's."),
    ] = None,
    rtol: options.Tolerance = None,
    memory: options.Memory = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the verdict as JSON.")] = None,
) -> None:
    """Judge outputs that an engine produced elsewhere. It needs neither a GPU nor TensorRT.

    Exits with 0 if they match, with 1 if they do not, and with 3 if it cannot tell.
    """
    from trtmatrix.cli.console import write_file
    from trtmatrix.cli.progress import open_session
    from trtmatrix.formats.model_json import compare_json
    from trtmatrix.workflows import compare as workflow

    if json and json.resolve() in {path.resolve() for path in (model, *inputs, *outputs)}:
        raise InputError(f"{json} is being compared. Write to another file.")
    with open_session(jobs=1, memory=memory) as session:
        result = workflow.compare(session, model, inputs, outputs, precision, rtol)
    _print_comparison(model, result)
    if json:
        write_file(json, compare_json(result))
    raise typer.Exit(result.exit_code)


def _print_comparison(model: Path, result: CompareResult) -> None:
    from trtmatrix.cli.console import STYLES, open_console, say

    console, verdict = open_console(), result.verdict
    heading = f"{model.name} ({result.precision}): {_WORDS.get(verdict.outcome, 'cannot tell')}"
    say(console, heading, f"bold {STYLES[verdict.outcome]}")
    for output in verdict.outputs:
        say(console, f"  output '{output.name}' {_describe(output)}", STYLES[Outcome(output.outcome)])
    is_said = verdict.outputs and verdict.outcome is Outcome.FAIL and not verdict.reason and len(verdict.outputs) == 1
    for line in filter(None, ("" if is_said else verdict.message, verdict.advice, *verdict.notes)):
        say(console, f"  {line[:1].upper()}{line[1:]}")


def _describe(output: OutputFigures) -> str:
    if output.message:
        return output.message
    if not output.max_abs:
        return "matches exactly"
    return f"matches: it differs by at most {output.max_abs:g}, and uses {output.allowance_used:.0%} of its allowance"
