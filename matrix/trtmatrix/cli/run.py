"""The commands `run` and `export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.errors import InputError


def run(
    profile: options.ProfileName = "local",
    case: options.Cases = None,
    exporter: options.Exporters = None,
    target: options.Targets = None,
    opset: options.Opsets = None,
    suite: options.Suite = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Run the exports that `trtmatrix export` wrote.")
    ] = None,
    frontend: options.Frontends = None,
    setting: options.BuilderSettings = None,
    plugins: options.Plugins = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    fresh: options.Fresh = False,
    isolate: Annotated[bool, typer.Option("--isolate", help="Start a new worker for every cell.")] = False,
    no_confirm: Annotated[
        bool, typer.Option("--no-confirm", help="Leave crashes and wrong results for a later run to confirm.")
    ] = False,
    latency: Annotated[bool, typer.Option("--latency", help="Time each engine, with the GPU to itself.")] = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="Look for a repair of each cell that fails on its target.")
    ] = False,
    remove_images: Annotated[bool, typer.Option("--remove-images", help="Remove each image after its column.")] = False,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run part I of N.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this cluster's GPUs.")
    ] = None,
    tls: options.Tls = None,
    time_budget: options.TimeBudget = None,
    require: options.Require = None,
    out: options.Out = Path("reports"),
    json: options.JsonFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
    csv: options.CsvFile = None,
) -> None:
    """Export the cases, build and run them on each target, and write the report."""
    from trtmatrix.cli import console, run_output
    from trtmatrix.cli.cluster import warn
    from trtmatrix.cli.progress import open_session, write_report
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.formats.files import write_files
    from trtmatrix.runner.executor import CellOptions
    from trtmatrix.store.store import Store
    from trtmatrix.workflows import run as workflow
    from trtmatrix.workflows.selection import TargetOptions, select_models

    if tls is not None and scheduler is None:
        raise InputError("--tls goes with --scheduler.")
    catalog = load_catalog()
    console.print_problems(catalog.problems.values())
    chosen = select_models(catalog, profile, case or (), exporter or (), opset or (), suite, source, _print_step)
    targets = TargetOptions(target, frontend, setting, plugins)
    cell_options = CellOptions(latency=latency, isolated=isolate, defer_confirmation=no_confirm)
    plan = workflow.plan_run(catalog, chosen, targets, cell_options, require=require, fresh=fresh, shard=shard)
    console.print_problems(chosen.problems)
    with open_session(
        catalog, jobs=jobs, time_budget=time_budget, memory=memory, remove_images=remove_images
    ) as session:
        if scheduler is not None:
            session.use_cluster(scheduler, tls, warn)
        result = workflow.run(session, plan, out, chosen.problems, fix=fix)

    screen, summary = console.open_console(), result.summary
    run_output.print_summary(screen, summary)
    run_output.print_repairs(screen, summary.results if fix else ())
    run_output.print_changes(screen, summary.changes)
    try:
        write_files(
            summary.results, summary.judgements, summary.changes, json=json, junit=junit, markdown=markdown, csv=csv
        )
    finally:
        console.say(screen, f"Report: {write_report(Store(out), load_corpus().files | chosen.cases).resolve()}")
    raise typer.Exit(result.exit_code)


def export(
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    profile: options.ProfileName = "local",
    case: options.Cases = None,
    exporter: options.Exporters = None,
    opset: options.Opsets = None,
    suite: options.Suite = None,
    jobs: options.Jobs = None,
    time_budget: options.TimeBudget = None,
    memory: options.Memory = None,
) -> None:
    """Export cases to a folder, which `trtmatrix run --from` runs on a host that has no torch."""
    from trtmatrix.cli import console
    from trtmatrix.cli.progress import open_session
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.workflows import run as workflow
    from trtmatrix.workflows.selection import select_models

    catalog = load_catalog()
    chosen = select_models(catalog, profile, case or (), exporter or (), opset or (), suite, report=_print_step)
    console.print_problems([*catalog.problems.values(), *chosen.problems])
    with open_session(catalog, jobs=jobs, time_budget=time_budget, memory=memory) as session:
        result = workflow.export(session, chosen, output)

    screen = console.open_console()
    for made, status in result.exports:
        label, verdict = made.label, made.manifest.facts.verdict
        if status.fails_run or not verdict.outcome.is_success:
            name = " ".join(filter(None, (label.title, label.exporter, f"opset {label.opset}")))
            line = f"{name}: {console.short_verdict(verdict)} ({status}): {verdict.message} {verdict.advice}"
            console.say(screen, line, console.STYLES[verdict.outcome])
    ready = sum(made.manifest.workload is not None for made, _ in result.exports)
    total = len(chosen.model_sources)
    console.say(screen, f"{ready} of {total} exports are ready for `trtmatrix run --from {output}`.")
    raise typer.Exit(result.exit_code)


def _print_step(text: str) -> None:
    typer.echo(text, err=True)
