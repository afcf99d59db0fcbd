"""The workflow of `diff`: finds the results before and after, and what changed between them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from trtmatrix.enums import ExitCode, Outcome
from trtmatrix.errors import InputError
from trtmatrix.knowledge.changes import Changes, Kind, changes
from trtmatrix.knowledge.expectations import Judgement, Status, judge
from trtmatrix.knowledge.history import History
from trtmatrix.store.merge import runs_in
from trtmatrix.store.nights import NightRuns, future_ids, future_warnings, missing_shards, nights
from trtmatrix.store.records import FORMAT, CellId, Result, newest_conclusive
from trtmatrix.store.store import StoredRun


class ResultSets(NamedTuple):
    #: Says what is compared with what.
    title: str
    #: The results of one cell are oldest first. Results that no comparison needs may be left out.
    before: Iterable[Result]
    #: Oldest first. A cell may have several results.
    night: list[Result]
    #: The newest conclusive result of each cell of `night`.
    after: list[tuple[Result, Judgement]]
    #: The stored runs that are involved.
    runs: Sequence[StoredRun] = ()
    #: Of the newest night.
    missing_shards: Sequence[str] = ()

    def changes(self) -> Changes:
        return changes(self.before, self.night, future_ids(self.runs))

    def caveats(self, found: Changes) -> Iterator[str]:
        """Say what was not compared, since a quiet diff would otherwise read as good news."""
        yield from dict.fromkeys(future_warnings(self.runs))
        counts = Counter({result.cell: result.outcome for result in self.night}.values())
        if untested := [f"{counts[each]} {each}" for each in (Outcome.ERROR, Outcome.SKIPPED) if counts[each]]:
            yield f"Not compared, because nothing was tested: {', '.join(untested)}."
        if self.missing_shards:
            yield f"Missing shards: {', '.join(self.missing_shards)}."
        if not found.tested:
            yield "This night tested nothing, so nothing was compared. Earlier results still apply."
        elif not found.compared:
            yield (
                "Every cell is new, so nothing was compared. A cell is compared only with the same model, exporter,"
                " target and kind of GPU."
            )


class DiffResult(NamedTuple):
    title: str
    #: The newest conclusive result of each cell on the newer side.
    cells: list[tuple[Result, Judgement]]
    changes: Changes
    #: What was not compared.
    caveats: list[str]

    @property
    def exit_code(self) -> ExitCode:
        if any(change.kind is Kind.REGRESSED for change in self.changes):
            return ExitCode.UNEXPECTED
        return ExitCode.OK if self.changes.compared else ExitCode.INCOMPLETE


def diff(before: str | None, after: str | None, out: Path) -> DiffResult:
    sets = newest_night(out) if before is None else between(before, str(out) if after is None else after, out)
    found = sets.changes()
    return DiffResult(sets.title, sets.after, found, list(sets.caveats(found)))


def newest_night(out: Path) -> ResultSets:
    """Compare a store's newest night with all that came before."""
    runs = runs_in(out)
    night = nights(runs)[-1]
    earlier = runs[: -len(night)]
    name = f"Run {night[0].id}" if len(night) == 1 else f"The {len(night)} runs from {night[0].id} on"
    title = f"{name}, against {len(earlier)} earlier." if earlier else f"{name}. The store has none earlier."
    with History(runs) as history:
        results = history.results(history.numbers(history.nights[-1]))
        records = filter(None, map(history.record, dict.fromkeys(result.cell for result in results)))
        before = history.results(number for each in records for number in history.baselines_of_tonight(each))
        after = _judged(list(newest_conclusive(results).values()), history)
    return ResultSets(title, before, results, after, runs, missing_shards(night))


def between(old: str, new: str, out: Path) -> ResultSets:
    """Compare two run ids, stores or ``--json`` files.

    A run keeps no copy of the results that it reused, so its id stands for the store as that run left it.
    """
    first, second = _find(old, out), _find(new, out)
    after = read_cells(second) if isinstance(second, Path) else _current(second)
    cells = dict.fromkeys(result.cell for result, _ in after)
    before = [result for result, _ in read_cells(first)] if isinstance(first, Path) else _baselines(first, cells)
    runs = [run for side in (first, second) if not isinstance(side, Path) for run in side]
    return ResultSets(f"{new}, against {old}.", before, [result for result, _ in after], after, runs)


def _find(name: str, out: Path) -> Path | list[StoredRun]:
    path = Path(name)
    if name and path.exists():
        return runs_in(path) if path.is_dir() else path
    runs = runs_in(out) if (out / "runs").is_dir() else []
    matches = [run for run in runs if name and run.id.startswith(name)]
    if len(holding := [night for night in nights(runs) if any(run in matches for run in night)]) == 1:
        return _up_to(matches[-1], holding[0], runs)
    if matches:
        raise InputError(f"'{name}' starts the ids of several runs, such as {matches[0].id} and {matches[-1].id}.")
    newest = f" Its newest are {', '.join(run.id for run in runs[-3:])}." if runs else ""
    raise InputError(f"'{name}' is not a file, a folder or a run in {out}.{newest}")


def _up_to(last: StoredRun, night: NightRuns, runs: list[StoredRun]) -> list[StoredRun]:
    """Return the runs up to `last`, and the later ones of its night that resume it or complete its split."""
    own = night[: night.index(last) + 1]
    for run in night[len(own) :]:
        if run.header.resumes == own[-1].id or (last.header.shard and run.header.shard in missing_shards(own)):
            own.append(run)
    return runs[: runs.index(night[0])] + own


def _current(runs: list[StoredRun]) -> list[tuple[Result, Judgement]]:
    with History(runs) as history:
        return _judged(history.results(record.current for record in history.records()), history)


def _baselines(runs: list[StoredRun], cells: Iterable[CellId]) -> list[Result]:
    with History(runs) as history:
        return history.results(number for each in filter(None, map(history.record, cells)) for number in each.baselines)


def _judged(results: list[Result], history: History) -> list[tuple[Result, Judgement]]:
    files = history.stored.cases({result.case for result in results})
    return [(each, judge(each, files[each.case].expect if each.case in files else ())) for each in results]


def read_cells(path: Path) -> list[tuple[Result, Judgement]]:
    """Read back the cells that ``run``, ``check`` or ``diff`` wrote with ``--json``."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(f"{path} has format {document['format']}, from a newer trtmatrix. Upgrade to read it.")
        cells = list(document["cells"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a file that trtmatrix wrote with --json.") from None
    return [_read_cell(cell, f"{path}: cell {number}") for number, cell in enumerate(cells, 1)]


def _read_cell(cell: Any, place: str) -> tuple[Result, Judgement]:
    try:
        result = Result.model_validate(cell)
        _ = result.verdict, result.target_verdict
        return result, Judgement(Status(cell["status"]))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{place} is damaged: {' '.join(map(str, (*first['loc'], first['msg'])))}") from None
    except (IndexError, KeyError, ValueError):
        raise InputError(f"{place} has no attempts or no status. Give the file as trtmatrix wrote it.") from None
