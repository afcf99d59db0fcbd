"""``trtmatrix export``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.enums import ExitCode, Outcome
from trtmatrix.errors import InputError


def export(
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    profile: options.ProfileName = "local",
    case: options.Cases = None,
    exporter: options.Exporters = None,
    opset: options.Opsets = None,
    suite: options.Suite = None,
    jobs: options.Jobs = None,
    time_budget: options.TimeBudget = None,
) -> None:
    """Export cases to a folder, which `trtmatrix run --from` runs on a host that has no torch."""
    from trtmatrix.cli import closing
    from trtmatrix.cli.session import open_session
    from trtmatrix.cli.words import STYLES, short_verdict
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.knowledge.expectations import judge
    from trtmatrix.sources.export_folder import export_all
    from trtmatrix.store.records import Result
    from trtmatrix.workflows import selection

    catalog = load_catalog()
    wanted = (case or (), exporter or (), opset or ())
    chosen = selection.select_cases(catalog, load_corpus(), catalog.profile(profile), *wanted, suite)
    closing.print_problems([*catalog.problems.values(), *chosen.problems])
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write exports to {output}: {error.strerror}") from None
    with open_session(catalog, jobs=jobs, time_budget=time_budget) as session:
        exports = export_all(chosen.model_sources, chosen.cases, session.export_service, output)

    console = closing.open_console()
    unexpected = False
    for made in exports:
        label, verdict = made.label, made.manifest.facts.verdict
        known = chosen.cases[label.case].expect if label.case in chosen.cases else ()
        status = judge(Result(**dict(label), target="", export=made.manifest.facts), known).status
        unexpected |= status.fails_run
        if status.fails_run or not verdict.outcome.is_success:
            name = " ".join(filter(None, (label.title, label.exporter, f"opset {label.opset}")))
            line = f"{name}: {short_verdict(verdict)} ({status}): {verdict.message} {verdict.advice}"
            closing.say(console, line, STYLES[verdict.outcome])
    usable = sum(made.manifest.workload is not None for made in exports)
    closing.say(
        console, f"{usable} of {len(chosen.model_sources)} exports are ready for `trtmatrix run --from {output}`."
    )
    if chosen.problems or catalog.problems:
        raise typer.Exit(ExitCode.USAGE)
    if unexpected:
        raise typer.Exit(ExitCode.UNEXPECTED)
    if len(exports) < len(chosen.model_sources) or any(
        made.manifest.facts.verdict.outcome is Outcome.ERROR for made in exports
    ):
        raise typer.Exit(ExitCode.INCOMPLETE)
