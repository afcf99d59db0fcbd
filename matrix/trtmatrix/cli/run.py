"""``trtmatrix run``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli import cluster, options
from trtmatrix.enums import ExitCode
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
    remove_images: Annotated[bool, typer.Option("--remove-images", help="Remove each image after its column.")] = False,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run part I of N.")] = None,
    scheduler: cluster.Address = None,
    tls: cluster.Tls = None,
    time_budget: options.TimeBudget = None,
    require: options.Require = None,
    out: options.Out = Path("reports"),
    json: options.JsonFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
    csv: options.CsvFile = None,
) -> None:
    """Export the cases, build and run them on each target, and write the report."""
    from trtmatrix.cli import closing
    from trtmatrix.cli.changes import print_changes
    from trtmatrix.cli.session import open_session
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.formats.files import write_files
    from trtmatrix.report.site import write_site
    from trtmatrix.runner.executor import CellOptions
    from trtmatrix.runner.matrix import Plan, run_matrix
    from trtmatrix.store.store import Store
    from trtmatrix.workflows import selection

    catalog, corpus = load_catalog(), load_corpus()
    closing.print_problems(catalog.problems.values())
    defaults = catalog.profile(profile)
    if source is not None and suite is not None:
        raise InputError("--from runs whatever was exported, so --suite does not go with it.")
    wanted = (case or (), exporter or (), opset or ())
    chosen = (
        selection.select_cases(catalog, corpus, defaults, *wanted, suite)
        if source is None
        else selection.select_exports(source, *wanted)
    )
    plan = Plan(
        model_sources=chosen.model_sources,
        targets=selection.select_targets(
            catalog, target or defaults.targets, frontend or (), setting or (), plugins or ()
        ),
        cases=chosen.cases,
        order=CellOptions(latency=latency, isolated=isolate, confirm_later=no_confirm),
        require=require or defaults.require,
        reuse=defaults.reuse and not fresh,
        profile=profile,
        shard=selection.parse_shard(shard) if shard is not None else None,
    )
    closing.print_problems(chosen.problems)

    store = Store(out)
    with (
        open_session(
            catalog, jobs=jobs, time_budget=time_budget, memory=memory, remove_images=remove_images
        ) as session,
        cluster.open_executors(session, scheduler, tls) as executors,
    ):
        summary = run_matrix(plan, executors, session.export_service, store, session.progress.advance)

    console = closing.open_console()
    closing.print_summary(console, summary)
    print_changes(console, summary.changes)
    try:
        write_files(
            summary.results, summary.judgements, summary.changes, json=json, junit=junit, markdown=markdown, csv=csv
        )
    finally:
        index = write_site(store, corpus.files | chosen.cases)
        closing.say(console, f"Report: {index.resolve()}")
    raise typer.Exit(ExitCode.USAGE if chosen.problems or catalog.problems else summary.exit_code)
