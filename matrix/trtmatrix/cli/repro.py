"""``trtmatrix repro``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli import model_options as given
from trtmatrix.cli import options


def repro(
    subject: given.Subject,
    target: options.Targets = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = Path("repro"),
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
    jobs: options.Jobs = None,
) -> None:
    """Write a folder that shows a failure without trtmatrix, with the text for a bug report."""
    from trtmatrix.catalog.catalog import load_catalog
    from trtmatrix.checking.probing import Prober
    from trtmatrix.cli import closing, findings, subjects
    from trtmatrix.cli.session import open_session
    from trtmatrix.running.bench import Order
    from trtmatrix.triage.bundle import check_destination, write_bundle

    asked = subjects.FileOptions(shapes, min_shapes, opt_shapes, max_shapes, inputs, trtexec, precision, rtol, timeout)
    catalog, console = load_catalog(), closing.open_console()
    closing.print_problems(catalog.problems.values())
    model = subjects.find_subject(subject, asked, exporter or (), opset, catalog, console)
    recipe = model.only
    targets = subjects.find_targets(catalog, target, frontend, setting, plugins, asked, console)
    check_destination(output)
    with open_session(catalog, jobs=jobs, memory=memory) as session:
        bench = model.bench(session)
        prober = Prober(bench, session.studio)
        export = prober.export(recipe)
        subjects.require_file(export)
        # Each is the first cell of its worker, so there is nothing left for a fresh one to confirm.
        results = prober.each(lambda each: prober.run(export, each, Order(confirm=False)), targets)

    findings.print_findings(console, results, export.workload.operators, {})
    failed = subjects.newest_failure(results)
    closing.print_troubles(console, results)
    culprit = targets[results.index(failed)]
    write_bundle(output, subjects.as_honoured(export, culprit, bench), culprit, failed, results, catalog)
    closing.say(console, f"Wrote {output}, for {failed.column}. Its ISSUE.md has the text and the commands.", "bold")
    closing.say(console, "The folder holds the model with its weights and inputs. Nothing was sent anywhere.")
