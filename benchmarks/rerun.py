"""Commands that have nothing to do: help, and runs in which nothing has changed."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import TRTMATRIX, print_heading, print_row, timed, write_cases
from trtmatrix.config.catalog import load_catalog

REPEATS = 5
_WORKER_MARK = "benchmark: a worker starts"
#: Runs trtmatrix, and prints a line each time it starts a worker.
_COUNTING_WORKERS = f"""
import sys
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and "serve" in args[1] and print({_WORKER_MARK!r}))
from trtmatrix.cli import main
main()
"""


def print_header() -> None:
    print_heading("Command", f"Median of {REPEATS}", "Slowest", "Peak memory", "Workers started")


def measure_help(folder: Path) -> None:
    _repeat("`trtmatrix --help`", folder, ["--help"])


def measure_local(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _measure_rerun("The `local` profile", folder, ["run"])


def measure_many(folder: Path, cells: int) -> None:
    catalog = load_catalog()
    write_cases(folder, cells // len(catalog.select_targets(catalog.profile("local").targets)))
    _measure_rerun("Small graphs on its targets", folder, ["run", "--case", "small-*"])


def _measure_rerun(name: str, folder: Path, arguments: Sequence[str]) -> None:
    first = timed([*TRTMATRIX, *arguments], folder=folder)
    cells = next(line for line in reversed(first.text.splitlines()) if " cells: " in line).partition(":")[0]
    _repeat(f"{name} again, {cells}", folder, arguments)


def _repeat(name: str, folder: Path, arguments: Sequence[str]) -> None:
    runs = [timed([sys.executable, "-c", _COUNTING_WORKERS, *arguments], folder=folder) for _ in range(REPEATS)]
    seconds = [run.seconds for run in runs]
    peak, workers = max(run.peak_megabytes for run in runs), sum(run.text.count(_WORKER_MARK) for run in runs)
    print_row(name, f"{statistics.median(seconds):.2f} s", f"{max(seconds):.2f} s", f"{peak:.0f} MB", workers)
