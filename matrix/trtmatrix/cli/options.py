"""Options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from trtmatrix.enums import Stage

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
    str | None, typer.Option("--suite", metavar="onnx", help="Run ONNX's own operator tests instead of the cases.")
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
Fresh = Annotated[bool, typer.Option("--fresh", help="Reuse no result of a finished run.")]
TimeBudget = Annotated[
    float | None,
    typer.Option("--time-budget", metavar="SECONDS", min=0, help="Stop after this long. The same command carries on."),
]
Require = Annotated[
    Stage | None, typer.Option("--require", metavar="STAGE", help="Exit with 3 if this host cannot reach that stage.")
]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for results and the report.")]
JsonFile = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write the cells as JSON.")]
JunitFile = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Write JUnit XML.")]
MarkdownFile = Annotated[Path | None, typer.Option("--markdown", metavar="FILE", help="Write a Markdown summary.")]
CsvFile = Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Write one CSV row for each cell.")]
