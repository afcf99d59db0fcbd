"""Options of the commands that take a user's own file."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

Subject = Annotated[str, typer.Argument(metavar="CASE|MODEL.onnx", help="CASE, CASE/VARIANT, or an ONNX file.")]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shapes", metavar="NAME:1x3x8x8,...", help="Input sizes to run at. Repeat it for more samples."),
]
MinShapes = Annotated[
    str | None, typer.Option("--min-shapes", "--minShapes", metavar="SHAPES", help="The least sizes.")
]
OptShapes = Annotated[
    str | None, typer.Option("--opt-shapes", "--optShapes", metavar="SHAPES", help="The usual sizes.")
]
MaxShapes = Annotated[
    str | None, typer.Option("--max-shapes", "--maxShapes", metavar="SHAPES", help="The greatest sizes.")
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
    typer.Option("--rtol", metavar="SHARE", min=0, help="The error allowed, as a share of each channel's scale."),
]
Timeout = Annotated[
    float | None, typer.Option("--timeout", metavar="SECONDS", min=1, help="For each stage. Default: 900.")
]
Opset = Annotated[int | None, typer.Option("--opset", metavar="N", min=1, max=999, help="Export a case at this opset.")]
