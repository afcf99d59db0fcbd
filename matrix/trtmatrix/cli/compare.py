"""``trtmatrix compare``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import model_options as given
from trtmatrix.cli import options
from trtmatrix.enums import Outcome
from trtmatrix.errors import InputError

if TYPE_CHECKING:
    from trtmatrix.verdict.attempt import OutputFigures
    from trtmatrix.workflows.compare import CompareResult

_WORDS = {Outcome.PASS: "matches", Outcome.FAIL: "does not match", Outcome.RAN: "cannot tell"}


def compare(
    model: Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="The file that the engine was built from.")],
    inputs: Annotated[
        list[Path], typer.Option(metavar="IN.npz", help="What the engine was given. Repeat it for more samples.")
    ],
    outputs: Annotated[list[Path], typer.Option(metavar="OUT.npz", help="What it gave: one file for each --inputs.")],
    precision: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What it computes in: fp32, tf32, fp16, bf16 or int8. Default: the graph's."),
    ] = None,
    rtol: given.Tolerance = None,
    memory: options.Memory = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the verdict as JSON.")] = None,
) -> None:
    """Judge outputs that an engine produced elsewhere. It needs neither a GPU nor TensorRT.

    Exits with 0 if they match, with 1 if they do not, and with 3 if it cannot tell.
    """
    from trtmatrix.cli.session import open_session
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.workflows.compare import compare as judge

    if json and json.resolve() in {path.resolve() for path in (model, *inputs, *outputs)}:
        raise InputError(f"{json} is being compared. Write to another file.")
    with open_session(load_catalog(), jobs=1, memory=memory) as session:
        session.export_service.control.report(model.name, "computing the reference and its rounding noise")
        result = judge(session.export_service, model, inputs, outputs, precision, rtol)
    _print(model, result)
    if json:
        _write_json(json, result)
    raise typer.Exit(result.exit_code)


def _print(model: Path, result: CompareResult) -> None:
    from trtmatrix.cli.closing import open_console, say
    from trtmatrix.cli.words import STYLES

    console, verdict = open_console(), result.verdict
    heading = f"{model.name} ({result.precision}): {_WORDS.get(verdict.outcome, 'cannot tell')}"
    say(console, heading, f"bold {STYLES[verdict.outcome]}")
    for output in verdict.outputs:
        say(console, f"  output '{output.name}' {_describe(output)}", STYLES[Outcome(output.outcome)])
    is_said = verdict.outputs and verdict.outcome is Outcome.FAIL and not verdict.reason and len(verdict.outputs) == 1
    for line in filter(None, ("" if is_said else verdict.message, verdict.advice, *verdict.notes)):
        say(console, f"  {line[:1].upper()}{line[1:]}")


def _describe(output: OutputFigures) -> str:
    if output.message:
        return output.message
    if not output.max_abs:
        return "matches exactly"
    return f"matches: it differs by at most {output.max_abs:g}, and uses {output.allowance_used:.0%} of its allowance"


def _write_json(path: Path, result: CompareResult) -> None:
    import json

    from trtmatrix.cli.writing import write_file
    from trtmatrix.store.records import FORMAT

    kept = {"outcome", "message", "reason", "node", "operator", "error", "tolerance", "max_abs", "notes", "outputs"}
    document = {"format": FORMAT, "precision": result.precision} | result.verdict.model_dump(mode="json", include=kept)
    write_file(path, json.dumps(document, indent=1) + "\n")
