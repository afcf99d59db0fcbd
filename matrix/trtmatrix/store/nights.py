"""Groups runs into nights. A night is one pass over the matrix, however many invocations it took."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import timedelta

from trtmatrix.store.records import RunHeader
from trtmatrix.store.store import StoredRun

NightRuns = list[StoredRun]

#: Less than a day, so that tonight's run starts a new night even if last night's was late.
LONGEST_NIGHT = timedelta(hours=20)
#: A pause that ends a night sooner, so that a run in the morning does not cut the next night in two.
LONGEST_PAUSE = timedelta(hours=12)


def nights(runs: Sequence[StoredRun]) -> list[NightRuns]:
    """Group runs, given in the store's order. Later runs never regroup earlier ones."""
    found: list[NightRuns] = []
    for run in runs:
        if not (found and joins(run.header, found[-1])):
            found.append([])
        found[-1].append(run)
    return found


def joins(run: RunHeader, night: NightRuns) -> bool:
    """Say whether a run belongs to the night before it: it resumes one of its runs, or starts soon after them."""
    first, last = night[0].header, night[-1].header
    if any(run.resumes == each.id for each in night):
        return True
    if run.is_in_future != last.is_in_future:
        return False
    return abs(run.start - first.start) < LONGEST_NIGHT and abs(run.start - last.start) < LONGEST_PAUSE


def missing_shards(night: NightRuns) -> list[str]:
    """Return the shards of the night's newest sharded run that it lacks, such as ``["2/4"]``."""
    present = [run.header.shard for run in night if run.header.shard]
    count = present[-1].partition("/")[2] if present else ""
    every = [f"{number}/{count}" for number in range(1, int(count) + 1)] if count.isdecimal() else []
    return [shard for shard in every if shard not in present]


def future_ids(runs: Iterable[StoredRun]) -> frozenset[str]:
    return frozenset(run.id for run in runs if run.header.is_in_future)


def future_warnings(runs: Iterable[StoredRun]) -> list[str]:
    return [
        f"Warning: run {run.id} is dated in the future. Its place among the others is not known, so it counts as the"
        " oldest, and nothing counts as fixed against it. Check the clock of its host."
        for run in runs
        if run.header.is_in_future
    ]
