"""``trtmatrix doctor``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.enums import ExitCode, Stage

if TYPE_CHECKING:
    from trtmatrix.environments.doctor import Diagnostic

_COLOURS = {"ok": "green", "warning": "yellow", "missing": "red"}
_NAMES_SHOWN = 6


def doctor(
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Look at this profile only, and exit with 3 if it cannot run.")
    ] = None,
) -> None:
    """Say what this host can run, and how to mend the rest. Nothing is installed, pulled or changed."""
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.config.corpus import load_corpus
    from trtmatrix.environments.doctor import Diagnostic, check_environment, examine_host

    catalog = load_catalog()
    chosen = None if profile is None else catalog.profile(profile)
    targets = catalog.select_targets(chosen.targets if chosen else ["*"])
    exporters = catalog.select_exporters(chosen.exporters if chosen else ["*"])
    host, findings = examine_host()
    problems = [*catalog.problems.values(), *load_corpus().problems.values()]
    _print("This host", [*findings, *(Diagnostic("Files", "warning", problem) for problem in problems)])

    exporting, building = ([check_environment(entry, host) for entry in entries] for entries in (exporters, targets))
    _print("Exporters", _grouped(exporting))
    _print("Targets", _grouped(building))
    if chosen is None:
        return
    # A release that does not support the GPU is only skipped, as long as another does.
    can_run = (
        all(each.state != "missing" for each in exporting)
        and any(each.state != "missing" for each in building)
        and not any(each.state == "missing" and each.text.startswith("needs Docker") for each in building)
        and (bool(host.gpus) or chosen.require.order <= Stage.BUILD.order)
    )
    typer.echo(f"The profile '{profile}' {'can' if can_run else 'cannot'} reach the {chosen.require} stage here.")
    if not can_run:
        raise typer.Exit(ExitCode.INCOMPLETE)


def _grouped(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Make one finding of those that differ only in their subject."""
    groups: dict[Diagnostic, list[str]] = {}
    for finding in findings:
        groups.setdefault(replace(finding, subject=""), []).append(finding.subject)
    merged = [replace(shared, subject=shared.text, text=_some(names)) for shared, names in groups.items()]
    return sorted(merged, key=lambda finding: list(_COLOURS).index(finding.state))


def _some(names: Sequence[str]) -> str:
    if len(names) <= _NAMES_SHOWN:
        return ", ".join(names)
    return f"{', '.join(names[:3])} ... {', '.join(names[-2:])} ({len(names)} in all)"


def _print(title: str, findings: Iterable[Diagnostic]) -> None:
    typer.secho(title, bold=True)
    for finding in findings:
        state = typer.style(f"{finding.state:<8}", fg=_COLOURS[finding.state])
        typer.echo(f"  {state} {finding.subject}: {finding.text}")
        if finding.advice:
            typer.echo(f"{'':<11}{finding.advice}")
    typer.echo()
