"""Removes old results and cache folders, without changing any current verdict or baseline."""

from __future__ import annotations

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from trtmatrix.errors import HostError
from trtmatrix.store.merge import rewrite
from trtmatrix.store.nights import NightRuns, nights
from trtmatrix.store.records import CellId, Result
from trtmatrix.store.store import StoredRun, read_lines
from trtmatrix.tempfiles import ABANDONED_AFTER, discard, is_temporary


class Trim(NamedTuple):
    """What is kept of one old run."""

    run: StoredRun
    #: The cells and case files that stay. If there are none, the run is removed.
    cells: frozenset[CellId]
    cases: frozenset[str]
    #: The number of results that are removed.
    dropped: int

    @property
    def removes_run(self) -> bool:
        return not (self.cells or self.cases)


class Contents(NamedTuple):
    """What `plan_trims` must know of a store. A result is given as the id of its run and its cell."""

    #: Each cell's newest result, and the one that `newest_conclusive` chooses.
    newest: Iterable[tuple[str, CellId]]
    current: Iterable[tuple[str, CellId]]
    #: The baselines of the newest night, and those of the next one.
    baselines: Iterable[tuple[str, CellId]]
    #: The cell of each result of a run, and the names of its case files.
    cells: Callable[[StoredRun], Sequence[CellId]]
    cases: Callable[[StoredRun], Iterable[str]]


def plan_trims(
    runs: Sequence[StoredRun], contents: Contents, *, keep: int | None = None, age: timedelta | None = None
) -> list[Trim]:
    """Plan to empty the nights beyond the newest `keep`, and those older than `age`. The newest night always stays.

    So do each cell's newest result, and the baselines of the newest night and of the next one.
    """
    every = nights(runs)
    old = [
        run
        for back, night in enumerate(reversed(every))
        if back > 0 and ((keep is not None and back >= keep) or (age is not None and _age(night) > age))
        for run in night
        if not _may_be_running(run)
    ]
    if not old:
        return []
    needed: defaultdict[str, set[CellId]] = defaultdict(set)
    for run_id, cell in chain(contents.newest, contents.current, contents.baselines):
        needed[run_id].add(cell)
    describer = {name: run.id for run in runs for name in contents.cases(run)}
    trims = []
    for run in old:
        cells, kept = contents.cells(run), frozenset(needed[run.id])
        cases = frozenset(name for name, owner in describer.items() if owner == run.id)
        trims.append(Trim(run, kept, cases, len(cells) - sum(map(kept.__contains__, cells if kept else ()))))
    return [trim for trim in trims if trim.dropped or trim.removes_run]


def apply_trim(trim: Trim) -> None:
    if not trim.removes_run:
        rewrite(trim.run, (line for line in read_lines(trim.run.path) if _stays(line, trim)))
        return
    try:
        # A run that was killed while it compressed its file has both forms.
        for path in {trim.run.path, trim.run.path.with_name(trim.run.path.name.removesuffix(".xz"))}:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise HostError(f"Cannot remove {trim.run.path}: {error.strerror}") from None


def _stays(line: bytes, trim: Trim) -> bool:
    entry = json.loads(line)
    if "cell" in entry:
        return Result.model_validate(entry["cell"]).cell in trim.cells
    return "case" not in entry or entry["case"]["name"] in trim.cases


def _age(night: NightRuns) -> timedelta:
    """A run of unknown age is not an old one."""
    start = night[-1].header.start
    return datetime.now(UTC) - start if start.timestamp() else timedelta()


def _may_be_running(run: StoredRun) -> bool:
    if run.path.suffix == ".xz":
        return False
    try:
        return datetime.now(UTC) - datetime.fromtimestamp(run.path.stat().st_mtime, UTC) < ABANDONED_AFTER
    except FileNotFoundError:  # It ended just now.
        return True


def unused_folders(parent: Path, age: timedelta) -> list[Path]:
    """Return the folders in `parent` that were neither made nor reused within `age`, except temporary ones."""
    found = []
    for path in sorted(each for each in parent.glob("*") if not is_temporary(each)):
        with suppress(FileNotFoundError):  # A run or another `clean` took it away.
            if path.is_dir() and not path.is_symlink() and time.time() - path.stat().st_mtime >= age.total_seconds():
                found.append(path)
    return found


def size_of(folder: Path) -> int:
    return sum(_sizes(folder))


def remove_folder(folder: Path) -> bool:
    """Remove a folder of the cache. Return False if a run holds its lock, and so is making it."""
    lock = folder.with_name(f"{folder.name}.lock")
    try:
        with ExitStack() as stack:
            if lock.exists():
                stack.enter_context(FileLock(lock, timeout=0))
            discard(folder)
    except (Timeout, FileNotFoundError):
        return False
    except OSError as error:
        raise HostError(f"Cannot remove {folder}: {error.strerror}") from None
    return True


def _sizes(folder: Path) -> Iterator[int]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                yield Path(parent, name).lstat().st_size
