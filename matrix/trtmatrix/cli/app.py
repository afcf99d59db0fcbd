"""Registers the commands, and turns problems into a sentence and an exit code."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from trtmatrix import __version__
from trtmatrix.cli import cases, catalog, check, cluster, contribute, fix, hunt, predict, run, store, triage, upgrade
from trtmatrix.enums import ExitCode
from trtmatrix.errors import HostError, InputError, StoppedError

app = typer.Typer(
    name="trtmatrix",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
#: Each with its line in `trtmatrix --help`, which would cut a docstring short.
_COMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "run": (run.run, "Run the cases on each target, and write the report."),
    "check": (check.check, "Say which releases run your own ONNX files."),
    "fix": (fix.fix, "Repair a model for some releases, and prove the repair."),
    "predict": (predict.predict, "Say which nodes are known to fail, with no GPU or TensorRT."),
    "upgrade": (upgrade.upgrade, "Say what breaks for your own models between two releases."),
    "compare": (check.compare, "Judge outputs that an engine produced elsewhere."),
    "bisect": (triage.bisect, "Find the release that broke or fixed a model."),
    "reduce": (triage.reduce, "Shrink a model to the fewest nodes that still fail."),
    "repro": (triage.repro, "Write a reproducer and the text for a bug report."),
    "hunt": (hunt.hunt, "Look for new bugs with random graphs."),
    "contribute": (contribute.contribute, "Run the matrix on your GPU, and write a file to share."),
    "validate": (contribute.validate, "Check files of contributed results."),
    "export": (run.export, "Export cases to a folder, for a host with no torch."),
    "report": (store.report, "Write the HTML report of the stored results."),
    "diff": (store.diff, "Show what changed between nights, runs or stores."),
    "merge": (store.merge, "Add the results of shards or other hosts to a store."),
    "clean": (store.clean, "Apply a retention limit to the store and the cache."),
    "list": (catalog.list_entries, "List the cases, targets, exporters and profiles."),
    "doctor": (catalog.doctor, "Say what this host can run, and how to fix the rest."),
    "new": (cases.new, "Start a case."),
    "record": (cases.record, "Write unexpected failures into their case files."),
    "schema": (cases.schema, "Print the JSON Schema of case or catalogue files."),
}
for name, (command, summary) in _COMMANDS.items():
    app.command(name, short_help=summary)(command)
app.add_typer(cluster.app, name="cluster")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"trtmatrix {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Which releases of PyTorch, ONNX and TensorRT run a model, and whose fault it is where they do not."""


def main() -> None:
    gc.set_threshold(50_000)  # A store is hundreds of thousands of objects, which the collector would keep going over.
    atexit.register(gc.freeze)  # Or it would go over them several times more while Python exits.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As for stderr: a name may not fit the terminal's encoding.
    try:
        app(prog_name="trtmatrix")
    except InputError as error:
        _exit_with_error(str(error), ExitCode.USAGE)
    except HostError as error:
        _exit_with_error(f"{error.message.rstrip('.')}. {error.advice}".strip(), ExitCode.INCOMPLETE)
    except OSError as error:
        _exit_with_error(str(error), ExitCode.INCOMPLETE)
    except StoppedError:
        _exit_with_error("Stopped before the work was done.", ExitCode.INCOMPLETE)


def _exit_with_error(message: str, code: ExitCode) -> None:
    from trtmatrix.logs import printable

    typer.echo(f"Error: {printable(message)}", err=True)
    sys.exit(code)
