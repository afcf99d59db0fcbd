"""Which runs belong together. A night is one pass over the matrix, however many invocations it took."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from trtmatrix.store.records import Result
from trtmatrix.store.store import StoredRun

Night = list[StoredRun]


def nights(runs: Sequence[StoredRun]) -> list[Night]:
    """Group runs, given oldest first: each with the runs that it resumes, and with the other shards of its split.

    Shards are gathered from the newest back until a number repeats. Going forwards, one lost shard would put
    every later night out of step.
    """
    by_id = {run.id: run for run in runs}
    taken: set[str] = set()
    found: list[Night] = []
    for run in reversed(runs):
        if run.id in taken:
            continue
        if not (found and _is_missing_shard(run, found[-1])):
            found.append([])
        link: StoredRun | None = run
        while link and link.id not in taken:
            taken.add(link.id)
            found[-1].append(link)
            link = by_id.get(link.header.resumes or "")
    return [sorted(night, key=lambda run: run.id) for night in reversed(found)]


def missing_shards(night: Night) -> list[str]:
    """Return the shards of the night's split that it lacks, such as ``["2/4"]``."""
    present = {run.header.shard for run in night}
    count = (night[-1].header.shard or "").partition("/")[2]
    every = [f"{number}/{count}" for number in range(1, int(count) + 1)] if count.isdecimal() else []
    return [shard for shard in every if shard not in present]


def results_of(runs: Iterable[StoredRun]) -> Iterator[Result]:
    """Yield the results of some runs, oldest first."""
    for run in sorted(runs, key=lambda run: run.id):
        yield from run.results()


def _is_missing_shard(run: StoredRun, night: Night) -> bool:
    return run.header.profile == night[0].header.profile and run.header.shard in missing_shards(night)
