"""Runs small cells in three ways: trtmatrix, one Polygraphy command each, and a bare loop in one process."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.baselines import Baselines
from benchmarks.timing import TRTMATRIX, print_heading, print_row, timed, write_cases
from trtmatrix.enums import Stage
from trtmatrix.sources.export_folder import read_export_folder
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store


def measure(folder: Path, name: str, cells: int, sample: int, jobs: Sequence[str]) -> None:
    """Every method starts from the same ONNX files, with the environment installed and read once."""
    baselines = Baselines(name, folder)
    write_cases(folder, cells)
    shutil.rmtree(folder / "exports", ignore_errors=True)
    export = timed([*TRTMATRIX, "export", "--case", "small-*", "--output", "exports"], folder=folder)
    models = [each.model for each in read_export_folder(folder / "exports")[0]]

    floor, loop = baselines.floor(models), baselines.polygraphy_loop(models, sample).seconds

    print(f"\n{cells} small cells on {baselines.description}.")
    print(f"Exporting them, which no row includes, took {export.seconds:.1f} s.")
    print_heading("Method", "Seconds", "Per cell", "Speed-up over Polygraphy", "Time over the floor", "Parse and build")

    def row(method: str, seconds: float, building: str = "") -> None:
        overhead = f"{seconds / floor.seconds - 1:+.0%}"
        print_row(method, f"{seconds:.1f}", f"{seconds / cells:.3f} s", f"{loop / seconds:.1f}", overhead, building)

    row(f"Polygraphy loop, scaled from a sample of {min(sample, cells)}", loop)
    row("Floor", floor.seconds)
    for count in jobs:
        seconds, results = _run(folder, name, *(() if count == "default" else ("--jobs", count)))
        outcomes = Counter(str(result.outcome) for result in results)
        if outcomes != {baselines.outcome: cells} or len({result.key for result in results}) != cells:
            raise SystemExit(f"The run did not do the same work as the others: {dict(outcomes)}")
        stages = [attempt.seconds for result in results for attempt in result.attempts]
        building = sum(each[Stage.PARSE] + each[Stage.BUILD] for each in stages)
        row("trtmatrix" if count == "default" else f"trtmatrix `--jobs {count}`", seconds, f"{building:.1f} s")


def _run(folder: Path, target: str, *options: str) -> tuple[float, list[Result]]:
    """Time a run into an empty store, with its report."""
    store = Store(folder / "reports")
    shutil.rmtree(store.root, ignore_errors=True)
    done = timed([*TRTMATRIX, "run", "--from", "exports", "--target", target, *options], folder=folder)
    return done.seconds, list(store.results())
