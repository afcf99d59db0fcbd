"""``trtmatrix bisect``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import model_options as given
from trtmatrix.cli import options
from trtmatrix.enums import ExitCode

if TYPE_CHECKING:
    from rich.console import Console

    from trtmatrix.workflows.bisect.history import History


def bisect(
    subject: given.Subject,
    target: options.Targets = None,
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
    thorough: Annotated[bool, typer.Option("--all", help="Try every release, and not only a few.")] = False,
    jobs: options.Jobs = None,
    time_budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Stop after this long, and say what was found.")
    ] = None,
    json: options.JsonFile = None,
) -> None:
    """Find the release that broke or fixed a model, and for a torch case the side to blame."""
    from trtmatrix.cli import closing, documents, findings, subjects
    from trtmatrix.cli.inquiry import Inquiry
    from trtmatrix.cli.session import open_session
    from trtmatrix.cli.words import short_verdict
    from trtmatrix.formats.cells import cell_name
    from trtmatrix.runner.cell_runner import CellRunner
    from trtmatrix.workflows.bisect.blame import blame
    from trtmatrix.workflows.bisect.search import Bisection

    asked = subjects.FileOptions(shapes, min_shapes, opt_shapes, max_shapes, inputs, trtexec, precision, rtol, timeout)
    inquiry = Inquiry(subject, asked, exporter, opset, target, frontend, setting, plugins)
    model, console = inquiry.model, inquiry.console
    with open_session(inquiry.catalog, jobs=jobs, time_budget=time_budget, memory=memory) as session:
        bisection = Bisection(
            CellRunner(model.executor(session), session.export_service),
            model.model_sources,
            lambda result: session.progress.say(f"{cell_name(result)}: {short_verdict(result.verdict)}"),
            thorough=thorough,
        )
        bisection.run(inquiry.targets, model.exporters)

    results, histories = bisection.results, bisection.histories
    findings.print_choices(console, next((result.export for result in results if result.export), None))
    for history in histories:
        _print_history(console, history)
    blames = blame(results) if model.exporters and any(result.outcome.is_finding for result in results) else []
    for each in blames:
        closing.say(console, each.sentence, "bold")
    closing.print_host_errors(console, results)
    if bisection.is_cut_short:
        closing.say(console, "Stopped before the search was done.", "yellow")
    if json:
        documents.write_document(
            json,
            [documents.plain_cell(result) for result in results],
            histories=[documents.history_as_json(history) for history in histories],
            blame=[each._asdict() for each in blames],
        )
    has_answer = any(history.is_conclusive for history in histories) or any(each.side for each in blames)
    raise typer.Exit(ExitCode.OK if has_answer and not bisection.is_cut_short else ExitCode.INCOMPLETE)


def _print_history(console: Console, history: History) -> None:
    from trtmatrix.cli.closing import say
    from trtmatrix.cli.findings import print_failure
    from trtmatrix.cli.words import STYLES, short_verdict

    held = f", with {history.held}" if history.held else ""
    say(console, f"{history.product}{held}: tried {len(history.steps)} of {len(history.names)}", "bold")
    ends = [step for turn in history.turns for step in (turn.before, turn.after)] or history.answers[-1:]
    for _, step in sorted(history.steps.items()):
        flaky = ", flaky" if step.result.flaky else ""
        say(console, f"  {step.title}: {short_verdict(step.verdict)}{flaky}", STYLES[step.verdict.outcome])
        if step in ends and step.verdict.outcome.is_failure:
            print_failure(console, step.verdict)
    for sentence in history.sentences:
        say(console, f"  {sentence}", "bold")
    if len(history.steps) < len(history.names):
        say(console, "  A change and its undoing may hide among the others. --all tries them too.", "dim")
