"""``trtmatrix reduce``."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import model_options as given
from trtmatrix.cli import options
from trtmatrix.enums import ExitCode
from trtmatrix.errors import InputError

if TYPE_CHECKING:
    from trtmatrix.export.manifest import Export


def reduce(
    subject: given.Subject,
    target: Annotated[str, typer.Option(metavar="NAME", help="The target on which the model fails.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="SMALL.onnx", help="Its inputs go beside it.")],
    exporter: options.Exporters = None,
    opset: given.Opset = None,
    shapes: given.Shapes = None,
    min_shapes: given.MinShapes = None,
    opt_shapes: given.OptShapes = None,
    max_shapes: given.MaxShapes = None,
    inputs: given.Inputs = None,
    trtexec: given.Trtexec = None,
    precision: given.PrecisionName = None,
    rtol: given.Tolerance = None,
    timeout: given.Timeout = None,
    frontend: options.Frontends = None,
    setting: options.BuilderSettings = None,
    plugins: options.Plugins = None,
    memory: options.Memory = None,
    time_budget: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Stop after this long, and keep the smallest model so far.")
    ] = 1800,
) -> None:
    """Shrink a model to the fewest nodes that fail in the same way."""
    from trtmatrix.cli import closing, findings, subjects
    from trtmatrix.cli.inquiry import Inquiry
    from trtmatrix.cli.session import open_session
    from trtmatrix.cli.words import short_verdict
    from trtmatrix.workflows.reduce.reduction import ReducedModelWriter, Reduction

    asked = subjects.FileOptions(shapes, min_shapes, opt_shapes, max_shapes, inputs, trtexec, precision, rtol, timeout)
    inquiry = Inquiry(subject, asked, exporter, opset, [target], frontend, setting, plugins)
    targets, console = inquiry.targets, inquiry.console
    if len(targets) != 1:
        raise InputError(f"This takes one target, and '{target}' makes {len(targets)} columns.")
    small = ReducedModelWriter(output, sources=getattr(inquiry.model.only, "files", ()))
    with open_session(inquiry.catalog, jobs=1, time_budget=time_budget, memory=memory) as session:

        def keep(piece: Export) -> None:
            small.save(piece)
            session.progress.say(f"It fails with {_nodes(piece)}.")

        specimen = inquiry.specimen(session)
        findings.print_choices(console, specimen.export.manifest.facts)
        failure = subjects.newest_failure([specimen.try_on(targets[0])]).target_verdict
        assert failure is not None
        reduction = Reduction(specimen.cell_runner, specimen.as_given_to(targets[0]), targets[0], failure, keep)
        reduction.run()

    export, best = specimen.export, reduction.best
    operators = ", ".join(best.workload.operators)
    closing.say(console, f"From {_nodes(export)} to {_nodes(best)} in {reduction.builds} builds: {operators}", "bold")
    closing.say(console, f"  {short_verdict(reduction.failure)}: {targets[0].column}", "red")
    findings.print_failure(console, reduction.failure)
    if not reduction.is_finished:
        closing.say(console, "Stopped before the search was done. Reduce the model that was kept to go on.", "yellow")
    if not reduction.is_confirmed:
        closing.say(console, "It did not fail again in a fresh worker, so the failure comes and goes.", "yellow")
    closing.say(console, f"Wrote {', '.join(map(str, (output, *small.inputs)))}. For a bug report:")
    own = [("--target", [target]), ("--frontend", frontend), ("--setting", setting), ("--plugins", targets[0].plugins)]
    words = [word for option, values in own for value in values or () for word in (option, value)]
    command = ["trtmatrix", "repro", str(output), *small.options(best), *words, "--output", "repro"]
    console.print(f"  {shlex.join(command)}", markup=False, emoji=False, soft_wrap=True)
    raise typer.Exit(ExitCode.OK if reduction.is_finished and reduction.is_confirmed else ExitCode.INCOMPLETE)


def _nodes(export: Export) -> str:
    from trtmatrix.cli.words import count

    return count(export.workload.nodes, "node")
