"""Turns the arguments of `diff` into the results before and after."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trtmatrix.analysis.changes import Change, Kind, newest_tested
from trtmatrix.analysis.expectations import Judgement, judge
from trtmatrix.errors import InputError
from trtmatrix.outputs.document import read_cells
from trtmatrix.store.merging import runs_in
from trtmatrix.store.nights import missing_shards, nights, results_of
from trtmatrix.store.records import Result
from trtmatrix.store.store import StoredRun
from trtmatrix.vocabulary import Outcome


class Comparison(NamedTuple):
    #: Says what is compared with what.
    title: str
    #: Oldest first. It is read once, as a stream.
    before: Iterable[Result]
    after: list[tuple[Result, Judgement]]
    #: Of the newest night.
    missing_shards: Sequence[str] = ()

    def caveats(self, found: Sequence[Change]) -> Iterator[str]:
        """Say what was not compared, since a quiet diff would otherwise read as good news."""
        counts = Counter(result.outcome for result, _ in self.after)
        if untested := [f"{counts[each]} {each}" for each in (Outcome.ERROR, Outcome.SKIPPED) if counts[each]]:
            yield f"Not compared, because nothing was tested: {', '.join(untested)}."
        if self.missing_shards:
            yield f"Missing shards: {', '.join(self.missing_shards)}."
        if found and len({change.cell for change in found if change.kind is Kind.NEW}) == len(self.after):
            yield "Every cell is new. A cell is held only against the same model, exporter, target and kind of GPU."


def newest_night(out: Path) -> Comparison:
    """Compare a store's newest night with all that came before."""
    runs = runs_in(out)
    night = nights(runs)[-1]
    earlier = [run for run in runs if run not in night]
    name = f"Run {night[0].id}" if len(night) == 1 else f"The {len(night)} runs from {night[0].id} on"
    title = f"{name}, against {len(earlier)} earlier." if earlier else f"{name}. The store has none earlier."
    return Comparison(title, results_of(earlier), _judged(night, runs), missing_shards(night))


def between(old: str, new: str, out: Path) -> Comparison:
    """Compare two run ids, stores or ``--json`` files.

    A run keeps no copy of the results that it reused, so its id stands for the store as that night left it.
    """
    first, second = _find(old, out), _find(new, out)
    before = (result for result, _ in read_cells(first)) if isinstance(first, Path) else results_of(first)
    after = read_cells(second) if isinstance(second, Path) else _judged(second, second)
    return Comparison(f"{new}, against {old}.", before, after)


def _find(name: str, out: Path) -> Path | list[StoredRun]:
    path = Path(name)
    if name and path.exists():
        return runs_in(path) if path.is_dir() else path
    runs = runs_in(out) if (out / "runs").is_dir() else []
    matches = [run for run in runs if name and run.id.startswith(name)]
    every = nights(runs)
    places = [place for place, night in enumerate(every) if any(run in matches for run in night)]
    if len(places) == 1:
        return sorted((run for night in every[: places[0] + 1] for run in night), key=lambda run: run.id)
    if matches:
        raise InputError(f"'{name}' starts the ids of several runs, such as {matches[0].id} and {matches[-1].id}.")
    newest = f" Its newest are {', '.join(run.id for run in runs[-3:])}." if runs else ""
    raise InputError(f"'{name}' is not a file, a folder or a run in {out}.{newest}")


def _judged(runs: list[StoredRun], describing: list[StoredRun]) -> list[tuple[Result, Judgement]]:
    newest = newest_tested(results_of(runs))
    expectations = {name: file.expect for run in describing for name, file in run.cases().items()}
    return [(result, judge(result, expectations.get(result.case, ()))) for result in newest.values()]
