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
    from trtmatrix.cli import closing, findings, subjects
    from trtmatrix.cli.inquiry import Inquiry
    from trtmatrix.cli.session import open_session
    from trtmatrix.export.reference_cache import ReferenceCache
    from trtmatrix.workflows.repro.bundle import check_destination, write_bundle

    asked = subjects.FileOptions(shapes, min_shapes, opt_shapes, max_shapes, inputs, trtexec, precision, rtol, timeout)
    inquiry = Inquiry(subject, asked, exporter, opset, target, frontend, setting, plugins)
    targets, console = inquiry.targets, inquiry.console
    check_destination(output)
    with open_session(inquiry.catalog, jobs=jobs, memory=memory) as session:
        specimen = inquiry.specimen(session)
        results = specimen.cell_runner.each(specimen.try_on, targets)
        findings.print_findings(console, results, specimen.export.workload.operators, {})
        failed = subjects.newest_failure(results)
        closing.print_host_errors(console, results)
        culprit = targets[results.index(failed)]
        export = specimen.as_given_to(culprit)
        write_bundle(output, export, culprit, failed, results, inquiry.catalog, ReferenceCache(session.export_service))

    closing.say(console, f"Wrote {output}, for {failed.column}. Its ISSUE.md has the text and the commands.", "bold")
    closing.say(console, "The folder holds the model with its weights and inputs. Nothing was sent anywhere.")
