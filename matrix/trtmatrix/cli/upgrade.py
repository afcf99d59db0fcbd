"""The command `upgrade`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.enums import Stage

if TYPE_CHECKING:
    from trtmatrix.workflows.load_model import FileOptions
    from trtmatrix.workflows.upgrade import UpgradeResult

_STYLES = {"breaks": "bold red", "fixed": "bold green", "unchecked": "bold blue", "holds": "bold green"}


@options.with_file_options
def upgrade(
    file_options: FileOptions,
    old: Annotated[str, typer.Option("--from", metavar="TARGET", help="The release in use, written like --target.")],
    new: Annotated[str, typer.Option("--to", metavar="TARGET", help="The release to move to.")],
    models: Annotated[
        list[Path] | None, typer.Argument(metavar="MODEL...", help="As for check.", show_default=False)
    ] = None,
    latency: Annotated[bool, typer.Option("--latency", help="Also time the engines, and say what is slower.")] = False,
    frontend: options.Frontends = None,
    setting: options.BuilderSettings = None,
    plugins: options.Plugins = None,
    memory: options.Memory = None,
    no_diagnosis: options.NoDiagnosis = False,
    jobs: options.Jobs = None,
    fresh: options.Fresh = False,
    time_budget: options.TimeBudget = None,
    require: options.Require = Stage.COMPARE,
    out: options.Out = Path("trtmatrix-private"),
    json: options.JsonFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
) -> None:
    """Say what breaks and what is fixed for your own models between two releases.

    Exits with 0 if nothing got worse, with 1 if a model regressed, and with 3 if the comparison is incomplete.
    """
    from trtmatrix.cli import console
    from trtmatrix.cli.progress import open_session, write_report
    from trtmatrix.formats.model_files import write_upgrade_files
    from trtmatrix.store.store import Store
    from trtmatrix.workflows import upgrade as workflow
    from trtmatrix.workflows.selection import TargetOptions

    with open_session(jobs=jobs, time_budget=time_budget, memory=memory) as session:
        result = workflow.upgrade(
            session,
            models or (),
            file_options,
            (old, new),
            TargetOptions(None, frontend, setting, plugins),
            out,
            require=require or Stage.COMPARE,
            fresh=fresh,
            with_diagnosis=not no_diagnosis,
            latency=latency,
            reports=(json, junit, markdown),
        )

    _print_upgrade(result)
    try:
        write_upgrade_files(result, json=json, junit=junit, markdown=markdown)
    finally:
        console.say(console.open_console(), f"Private report: {write_report(Store(out), {}).resolve()}")
    raise typer.Exit(result.exit_code)


def _print_upgrade(result: UpgradeResult) -> None:
    from itertools import groupby

    from trtmatrix.cli import module_output, run_output
    from trtmatrix.cli.console import open_console, say
    from trtmatrix.formats.cells import model_name

    screen, cells = open_console(), result.summary.results
    # The details come first, so that the answer is what stays on the screen.
    for name in dict.fromkeys(pair.after.case for pair in result.pairs if pair.new.outcome.is_failure):
        module_output.print_results(screen, [cell for cell in cells if cell.case == name], result.checked)
        screen.print()
    has_several_gpus = len({cell.gpu for cell in cells}) > 1
    for effect, members in groupby(result.pairs, lambda pair: pair.effect):
        pairs = list(members)
        say(screen, f"{effect.heading} ({len(pairs)})", _STYLES.get(effect, "bold yellow"))
        for pair in pairs:
            name = model_name(pair.after) + f" on {pair.after.gpu}" * has_several_gpus
            say(screen, f"  {name}: {pair.transition}" + ", flaky" * (pair.before.flaky or pair.after.flaky))
    screen.print()
    run_output.print_host_errors(screen, cells)
    run_output.print_caveats(screen, result.summary)
    for gap in result.gaps:
        say(screen, str(gap), "yellow")
    say(screen, f"From {result.old.column} to {result.new.column}: {result.conclusion}", "bold")
