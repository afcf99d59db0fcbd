"""Registers the commands, and turns problems into a sentence and an exit code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from trtmatrix import __version__
from trtmatrix.cli import (
    bisect,
    check,
    clean,
    cluster,
    diff,
    doctor,
    export,
    listing,
    merge,
    new,
    record,
    reduce,
    report,
    repro,
    run,
    schema,
)
from trtmatrix.errors import HostError, InputError, StoppedError
from trtmatrix.vocabulary import ExitCode

app = typer.Typer(
    name="trtmatrix",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "check": check.check,
    "bisect": bisect.bisect,
    "reduce": reduce.reduce,
    "repro": repro.repro,
    "export": export.export,
    "report": report.report,
    "diff": diff.diff,
    "merge": merge.merge,
    "clean": clean.clean,
    "list": listing.list_entries,
    "doctor": doctor.doctor,
    "new": new.new,
    "record": record.record,
    "schema": schema.schema,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)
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
    try:
        app(prog_name="trtmatrix")
    except InputError as error:
        _leave(str(error), ExitCode.USAGE)
    except HostError as error:
        _leave(f"{error.message.rstrip('.')}. {error.advice}".strip(), ExitCode.INCOMPLETE)
    except OSError as error:
        _leave(str(error), ExitCode.INCOMPLETE)
    except StoppedError:
        _leave("Stopped before the work was done.", ExitCode.INCOMPLETE)


def _leave(message: str, code: ExitCode) -> None:
    from trtmatrix.logs import printable

    typer.echo(f"Error: {printable(message)}", err=True)
    sys.exit(code)
