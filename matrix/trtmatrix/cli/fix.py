"""The command `fix`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.enums import Allow, Stage

if TYPE_CHECKING:
    from trtmatrix.workflows.load_model import FileOptions


@options.with_file_options
def fix(
    file_options: FileOptions,
    model: options.Model,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FIXED.onnx", help="Where to write the repair.")],
    target: options.Targets = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help=f"Also make this kind of change: {', '.join(Allow)}. May be repeated."),
    ] = None,
    exporter: options.Exporters = None,
    opset: options.Opset = None,
    frontend: options.Frontends = None,
    setting: options.BuilderSettings = None,
    plugins: options.Plugins = None,
    memory: options.Memory = None,
    jobs: options.Jobs = None,
    time_budget: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="End the search after this long, and use what it found.")
    ] = 1800,
    require: options.Require = Stage.COMPARE,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rewrites and the cells as JSON.")] = None,
) -> None:
    """Write one file that works on all the targets, and say what was changed and why.

    Exits with 0 if it works on every target, with 1 if no repair was found, and with 3 if the file is written but the
    required stage is out of reach.
    """
    from trtmatrix.cli import console, fix_output
    from trtmatrix.cli.progress import open_session
    from trtmatrix.formats.model_json import fix_json
    from trtmatrix.workflows.fix import command as workflow
    from trtmatrix.workflows.load_model import ModelRequest
    from trtmatrix.workflows.selection import TargetOptions

    request = ModelRequest(model, file_options, TargetOptions(target, frontend, setting, plugins), exporter, opset)
    kinds, stage = workflow.parse_kinds(allow or ()), require or Stage.COMPARE
    with open_session(jobs=jobs, time_budget=time_budget, memory=memory) as session:
        result = workflow.fix(session, request, output, kinds, require=stage, reports=[json])
    fix_output.print_result(console.open_console(), result)
    if json:
        console.write_file(json, fix_json(result))
    raise typer.Exit(result.exit_code)
