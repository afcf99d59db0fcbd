"""Times `run`, `diff` and `clean --dry-run` on generated stores of many nights."""

from __future__ import annotations

import shutil
import statistics
import uuid
from collections.abc import Sequence
from pathlib import Path

from benchmarks.nightly_store import write_nights
from benchmarks.timing import TRTMATRIX, Timed, print_heading, print_row, timed, write_cases
from trtmatrix.store.store import INDEX_FOLDER, Store

_RUN, _DIFF, _CLEAN = "`run`, two new cells and the site", "`diff`", "`clean --dry-run`"
_GOAL_SECONDS = {_RUN: 15, _DIFF: 3}
#: Ten times the history may take this many times as long.
_GOAL_RATIO = 2


def measure(folder: Path, target: str, nights: Sequence[int], cells: int, repeats: int) -> None:
    write_cases(folder, 2)
    command = ("run", "--case", "small-*", "--target", target)
    timed([*TRTMATRIX, *command, "--out", "first"], folder=folder)  # Installs the target, and runs its smoke test.
    columns = {count: _measure_store(folder, command, count, cells, repeats) for count in sorted(nights)}
    print(f"\nNights of {cells:,} cells. Seconds, and CPU seconds in brackets. The last three rows are medians.")
    print_heading("Command", *(f"{count} nights" for count in columns), "Ratio", "Goal")
    first, last = columns[min(columns)], columns[max(columns)]
    for name in first:
        ratio = last[name].seconds / first[name].seconds
        times = [f"{each[name].seconds:.1f} ({each[name].cpu_seconds:.1f})" for each in columns.values()]
        print_row(name, *times, f"{ratio:.1f}", _verdict(name, last[name].seconds, ratio))
    print_heading("Size in MB", *(f"{count} nights" for count in columns))
    for name, part in {"Runs": "runs", "Index": INDEX_FOLDER}.items():
        print_row(name, *(f"{_megabytes(_store_of(folder, count, cells) / part):.0f}" for count in columns))
    print_row("Peak memory of `run`", *(f"{each[_RUN].peak_megabytes:.0f}" for each in columns.values()))


def _store_of(folder: Path, nights: int, cells: int) -> Path:
    return folder / f"{nights}-nights-of-{cells}"


def _measure_store(folder: Path, run: Sequence[str], nights: int, cells: int, repeats: int) -> dict[str, Timed]:
    out = _store_of(folder, nights, cells)
    if len(Store(out).runs()) != nights:
        shutil.rmtree(out, ignore_errors=True)
        write_nights(out, nights, cells)
    for part in (INDEX_FOLDER, "site"):
        shutil.rmtree(out / part, ignore_errors=True)

    def command(*words: str, allowed: Sequence[int] = (0,)) -> Timed:
        return timed([*TRTMATRIX, *words, "--out", out], folder=folder, allowed=allowed)

    def run_new_cells() -> Timed:
        (case,) = (folder / "cases").iterdir()
        case.rename(case.with_name(f"small-{uuid.uuid4().hex[:8]}"))
        done = command(*run, "--fresh")
        if "Changes: 2 new." not in done.text:
            raise SystemExit(f"{done.text}\nThe run did not add two new cells.")
        return done

    generated = set(Store(out).folder.iterdir())
    found = {"`report`, with no index and no site": command("report")}
    # These two come first, while the newest night is a whole one.
    diff = _median([command("diff", allowed=(0, 1)) for _ in range(repeats)])
    clean = _median([command("clean", "--dry-run") for _ in range(repeats)])
    try:
        return found | {_RUN: _median([run_new_cells() for _ in range(repeats)]), _DIFF: diff, _CLEAN: clean}
    finally:
        for path in set(Store(out).folder.iterdir()) - generated:  # So that --keep can use the store again.
            path.unlink()


def _median(runs: list[Timed]) -> Timed:
    seconds, cpu_seconds = (statistics.median(getattr(run, key) for run in runs) for key in ("seconds", "cpu_seconds"))
    return Timed(seconds, cpu_seconds, max(run.peak_megabytes for run in runs), "")


def _verdict(name: str, seconds: float, ratio: float) -> str:
    if name not in (_RUN, _DIFF, _CLEAN):
        return "None"
    limit = _GOAL_SECONDS.get(name)
    is_met = ratio <= _GOAL_RATIO and (limit is None or seconds < limit)
    return f"{f'Under {limit} s, ratio' if limit else 'Ratio'} at most {_GOAL_RATIO}: {'met' if is_met else 'missed'}"


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6
