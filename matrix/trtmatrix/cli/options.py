"""Options that several commands share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import typer

from trtmatrix.enums import Stage

if TYPE_CHECKING:
    from trtmatrix.workflows.load_model import FileOptions

ProfileName = Annotated[
    str, typer.Option("--profile", metavar="NAME", help="The cases, exporters and targets to use where none are named.")
]
Cases = Annotated[
    list[str] | None, typer.Option("--case", metavar="GLOB", help="CASE, or CASE/VARIANT. May be repeated.")
]
Exporters = Annotated[
    list[str] | None,
    typer.Option("--exporter", metavar="NAME", help="A name or glob, or image:REF, pip:REQUIREMENT, python:PATH."),
]
Targets = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="NAME", help="A name or glob, or image:REF, pip:REQUIREMENT, python:PATH."),
]
Opsets = Annotated[
    list[int] | None, typer.Option("--opset", metavar="N", min=1, max=999, help="Export at these opsets instead.")
]
Suite = Annotated[
    str | None,
    typer.Option("--suite", metavar="NAME", help="Instead of the cases: onnx, operators or operators-sample."),
]
Frontends = Annotated[
    list[str] | None,
    typer.Option(
        "--frontend",
        metavar="NAME",
        help="python, python-bindings, trtexec, polygraphy, onnx2trt or onnx-tensorrt. Each makes a column.",
    ),
]
BuilderSettings = Annotated[
    list[str] | None,
    typer.Option("--setting", metavar="KEY=VALUE", help="A builder setting, such as tactic_sources.CUDNN=false."),
]
Plugins = Annotated[list[Path] | None, typer.Option("--plugins", metavar="FILE", help="A plugin library to load.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", metavar="N", min=1, help="Cells at once. Default: by cores and memory."),
]
Memory = Annotated[
    str | None,
    typer.Option("--memory", metavar="SIZE", help="A worker's memory cap, such as 16G. Default: 75% of all."),
]
NoDiagnosis = Annotated[
    bool, typer.Option("--no-diagnosis", help="Stop at the first failure, and do not look for the nodes at fault.")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Reuse no result of a finished run.")]
TimeBudget = Annotated[
    float | None,
    typer.Option("--time-budget", metavar="SECONDS", min=0, help="Stop after this long. The same command resumes."),
]
Require = Annotated[
    Stage | None, typer.Option("--require", metavar="STAGE", help="Exit with 3 if this host cannot reach that stage.")
]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for results and the report.")]
JsonFile = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write the cells as JSON.")]
JunitFile = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Write JUnit XML.")]
MarkdownFile = Annotated[Path | None, typer.Option("--markdown", metavar="FILE", help="Write a Markdown summary.")]
CsvFile = Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Write one CSV row for each cell.")]
Tls = Annotated[
    Path | None,
    typer.Option(
        "--tls", metavar="DIR", help="Holds ca.pem, cert.pem and key.pem. Needed for any address but loopback."
    ),
]

Model = Annotated[
    str, typer.Argument(metavar="CASE|MODEL.onnx", help="CASE, CASE/VARIANT, an ONNX file, or FILE.py:FUNCTION.")
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shapes",
        metavar="NAME:1x3x8x8,...",
        help="Sizes to run at, by input or by axis name, as in batch=1. Repeat it for more samples.",
    ),
]
MinShapes = Annotated[
    str | None, typer.Option("--min-shapes", "--minShapes", metavar="SHAPES", help="The min sizes of the profile.")
]
OptShapes = Annotated[
    str | None, typer.Option("--opt-shapes", "--optShapes", metavar="SHAPES", help="The opt sizes of the profile.")
]
MaxShapes = Annotated[
    str | None, typer.Option("--max-shapes", "--maxShapes", metavar="SHAPES", help="The max sizes of the profile.")
]
Inputs = Annotated[
    list[Path] | None, typer.Option("--inputs", metavar="FILE.npz", help="Real inputs. Repeat it for more samples.")
]
Trtexec = Annotated[
    str | None, typer.Option("--trtexec", metavar='"COMMAND"', help="Take the model and options from a trtexec line.")
]
PrecisionName = Annotated[
    str | None,
    typer.Option("--precision", metavar="NAME", help="fp32, tf32, fp16, bf16 or int8. Default: the graph's own."),
]
Tolerance = Annotated[
    float | None,
    typer.Option("--rtol", metavar="FRACTION", min=0, help="A fixed tolerance, as a fraction of each channel's scale."),
]
Timeout = Annotated[
    float | None, typer.Option("--timeout", metavar="SECONDS", min=1, help="For each stage. Default: 900.")
]
Opset = Annotated[int | None, typer.Option("--opset", metavar="N", min=1, max=999, help="Export at this opset.")]


def _file_options(
    shapes: Shapes = None,
    min_shapes: MinShapes = None,
    opt_shapes: OptShapes = None,
    max_shapes: MaxShapes = None,
    inputs: Inputs = None,
    trtexec: Trtexec = None,
    precision: PrecisionName = None,
    rtol: Tolerance = None,
    timeout: Timeout = None,
    exporter: Exporters = None,
    opset: Opsets = None,
) -> FileOptions:
    from trtmatrix.workflows.load_model import FileOptions

    sizes = shapes, min_shapes, opt_shapes, max_shapes
    return FileOptions(*sizes, inputs, trtexec, precision, rtol, timeout, exporter, opset)


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that describe a user's model. It receives them as its first argument.

    An option that the command declares itself is left to the command.
    """

    def parameters(function: Callable[..., object], skipped: int) -> list[inspect.Parameter]:
        hints = get_type_hints(function, localns={"FileOptions": object}, include_extras=True)
        found = list(inspect.signature(function).parameters.values())[skipped:]
        return [each.replace(annotation=hints[each.name]) for each in found]

    own = parameters(command, 1)
    shared = [each for each in parameters(_file_options, 0) if all(each.name != other.name for other in own)]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        command(_file_options(**{each.name: arguments.pop(each.name) for each in shared}), **arguments)

    # Typer reads the options from these two attributes.
    every = [*own, *shared]
    with_options.__annotations__ = {each.name: each.annotation for each in every}
    with_options.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    del with_options.__wrapped__
    return with_options
