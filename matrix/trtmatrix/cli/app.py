"""Registers the commands, and turns problems into a sentence and an exit code."""

from __future__ import annotations

import sys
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
for command in (run.run, check.check, bisect.bisect, reduce.reduce, repro.repro):
    app.command()(command)
for command in (export.export, report.report, diff.diff, merge.merge, clean.clean):
    app.command()(command)
app.command("list")(listing.list_entries)
app.command()(doctor.doctor)
for command in (new.new, record.record, schema.schema):
    app.command()(command)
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
