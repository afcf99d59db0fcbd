"""``trtmatrix check``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import model_options as given
from trtmatrix.cli import options
from trtmatrix.enums import ExitCode, Outcome, Stage

if TYPE_CHECKING:
    from trtmatrix.runner.matrix import Summary
    from trtmatrix.workflows.portability import PortabilityGrid


def check(
    models: Annotated[
        list[Path] | None,
        typer.Argument(metavar="MODEL.onnx...", help="Left out, it is the --onnx of --trtexec.", show_default=False),
    ] = None,
    target: options.Targets = None,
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
    portability: Annotated[
        bool, typer.Option("--portability", help="Also load each target's engine on each of the others.")
    ] = False,
    jobs: options.Jobs = None,
    fresh: options.Fresh = False,
    time_budget: options.TimeBudget = None,
    require: options.Require = Stage.COMPARE,
    out: options.Out = Path("trtmatrix-private"),
    json: options.JsonFile = None,
) -> None:
    """Say which releases run your own ONNX files rightly, and why the others do not."""
    from contextlib import suppress

    from trtmatrix.cli import closing, documents, findings, subjects
    from trtmatrix.cli.session import open_session
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.errors import StoppedError
    from trtmatrix.knowledge.known_issues import known_cases
    from trtmatrix.report.site import write_site
    from trtmatrix.runner.cell_runner import CellRunner
    from trtmatrix.runner.matrix import Plan, run_matrix
    from trtmatrix.runner.unsupported_settings import LenientExecutor
    from trtmatrix.store.store import PRIVATE_PROFILE, Store
    from trtmatrix.workflows.portability import portability as fill_grids

    asked = subjects.FileOptions(shapes, min_shapes, opt_shapes, max_shapes, inputs, trtexec, precision, rtol, timeout)
    catalog, console = load_catalog(), closing.open_console()
    closing.print_problems(catalog.problems.values())
    model_sources = asked.model_sources(models or (), console)
    targets = subjects.find_targets(catalog, target, frontend, setting, plugins, asked, console)
    plan = Plan(model_sources, targets, require=require or Stage.COMPARE, reuse=not fresh, profile=PRIVATE_PROFILE)
    store = Store(out)

    grids: list[PortabilityGrid] = []
    with open_session(catalog, jobs=jobs, time_budget=time_budget, memory=memory) as session:
        executors = session.local_executors()
        summary = run_matrix(
            plan, list(map(LenientExecutor, executors)), session.export_service, store, session.progress.advance
        )
        cell_runner = CellRunner(executors[0], session.export_service)
        with suppress(StoppedError):
            for export in map(cell_runner.export, model_sources if portability and not summary.undone else ()):
                grids += fill_grids(export, targets, cell_runner) if export.manifest.workload else []
        is_cut_short = portability and session.export_service.control.stopped

    cases = load_corpus().files
    operators = {model_source.label.case: model_source.operators for model_source in model_sources}
    for name in operators:
        if results := [result for result in summary.results if result.case == name]:
            findings.print_findings(console, results, operators[name], cases)
    for grid in grids:
        findings.print_grid(console, grid)
    closing.print_host_errors(console, summary.results)
    closing.print_limits(console, summary)
    if is_cut_short:
        closing.say(console, "Stopped before every engine was tried on every target.", "yellow")
    try:
        if json:
            cells = [
                documents.plain_cell(result)
                | {"known_cases": [each._asdict() for each in known_cases(result, operators[result.case], cases)]}
                for result in summary.results
            ]
            pairs = [pair for grid in grids for pair in documents.grid_as_json(grid)]
            documents.write_document(json, cells, not_honoured=asked.pasted.refused, portability=pairs)
    finally:
        closing.say(console, f"Private report: {write_site(store, {}).resolve()}")
    raise typer.Exit(ExitCode.USAGE if catalog.problems else _exit_code(summary, grids, is_cut_short))


def _exit_code(summary: Summary, grids: Sequence[PortabilityGrid], is_cut_short: bool) -> ExitCode:
    from trtmatrix.workflows.portability import is_refusal

    verdicts = [(pair, verdict) for grid in grids for pair, verdict in grid.verdicts.items()]
    carried = [verdict for (builder, loader), verdict in verdicts if builder != loader and not is_refusal(verdict)]
    if summary.exit_code is ExitCode.UNEXPECTED or any(verdict.outcome.is_failure for verdict in carried):
        return ExitCode.UNEXPECTED
    # A model that no target was given, or that was only built on a host that could run it, is not checked.
    needed = min(summary.plan.require, Stage.RUN, key=lambda stage: stage.order)
    verdicts_reached = [(result.case, result.target_verdict) for result in summary.results]
    checked = {case for case, verdict in verdicts_reached if verdict and verdict.cleared(needed)}
    has_error = any(verdict.outcome is Outcome.ERROR for _, verdict in verdicts)
    return (
        ExitCode.INCOMPLETE
        if is_cut_short or has_error or len(checked) < len(summary.plan.model_sources)
        else summary.exit_code
    )
