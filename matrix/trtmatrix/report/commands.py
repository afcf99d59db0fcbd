"""The command that makes a result again."""

from __future__ import annotations

import glob
import shlex
from functools import lru_cache

from trtmatrix.config.entries import setting_words
from trtmatrix.logs import printable
from trtmatrix.store.records import Result


def rerun_command(result: Result, *, is_users: bool = False) -> str:
    if is_users:
        path = f"{'./' if result.case.startswith('-') else ''}{result.case}.onnx"
        return printable(shlex.join(["trtmatrix", "check", path, "--target", result.target]))
    options = [
        ("--case", f"{glob.escape(result.case)}/{result.variant}"),
        ("--suite", result.suite),
        ("--exporter", result.exporter),
        ("--target", result.target),
        ("--opset", None if result.suite or result.opset is None else str(result.opset)),
        ("--frontend", None if result.frontend == "python" else result.frontend),
        *(("--setting", setting) for setting in setting_words(result.settings)),
    ]
    return f"trtmatrix run {' '.join(_option(name, value) for name, value in options if value)} --fresh"


@lru_cache(maxsize=1024)
def _option(name: str, value: str) -> str:
    return f"{name} {shlex.quote(printable(value))}"
