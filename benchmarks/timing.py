"""Runs commands as a shell would, and measures them from outside."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

TRTMATRIX = (sys.executable, "-m", "trtmatrix")
VARIANTS_PER_CASE = 10


@dataclass(frozen=True)
class Timed:
    #: From the start of the process to its end.
    seconds: float
    #: Of the process and of every child that it waited for.
    cpu_seconds: float
    #: The peak of the process or of any child that it waited for, whichever is largest.
    peak_megabytes: float
    text: str


def timed(
    command: Sequence[object],
    *,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    allowed: Sequence[int] = (0,),
    watch: Callable[[int], None] | None = None,
) -> Timed:
    """Time a command. `watch` is given its process id, and must return when it ends. A failure ends the benchmark."""
    words = list(map(str, command))
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(words, cwd=folder, env=variables, stdout=output, stderr=output)
        if watch:
            watch(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read().decode(errors="replace")
    if process.returncode not in allowed:
        raise SystemExit(f"{text[-3000:]}\n`{' '.join(words[:8])}` exited with {process.returncode}.")
    return Timed(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)


def write_cases(folder: Path, count: int) -> None:
    """Make `folder` a project with `count` small graphs as the cases ``small-*``, and with this folder's catalogue."""
    shutil.rmtree(folder / "cases", ignore_errors=True)
    for first in range(0, count, VARIANTS_PER_CASE):
        case = folder / "cases" / f"small-{first:05}"
        case.mkdir(parents=True)
        shutil.copyfile(Path(__file__).with_name("graphs.py"), case / "model.py")
        lines = ['title = "Small graphs"', 'kind = "onnx"', f"params.number = {first}"]
        others = range(first + 1, min(first + VARIANTS_PER_CASE, count))
        lines += [f"variants.kind-{number - first}.params.number = {number}" for number in others]
        (case / "case.toml").write_text("\n".join(lines))
    if Path("containers").is_dir():
        shutil.copytree("containers", folder / "containers", dirs_exist_ok=True)


def print_row(*columns: object) -> None:
    print(f"| {' | '.join(map(str, columns))} |", flush=True)


def print_heading(*columns: str) -> None:
    print()
    print_row(*columns)
    print("|" + "---|" * len(columns))
