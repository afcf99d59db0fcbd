"""The command that makes a result again."""

from __future__ import annotations

import glob
import json
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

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


def setting_words(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the value of each ``--setting`` option that it takes to give these settings."""
    for key, value in sorted(settings.items()):
        if isinstance(value, dict):
            yield from setting_words(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={json.dumps(value)}"  # JSON and TOML spell these values alike.
