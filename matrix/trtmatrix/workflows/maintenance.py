"""The workflows of `merge` and `clean`, which maintain the store and the cache."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from trtmatrix.errors import InputError
from trtmatrix.files import cache_dir
from trtmatrix.knowledge.history import History
from trtmatrix.store import merge as store_merge
from trtmatrix.store.nights import future_warnings, missing_shards, nights
from trtmatrix.store.records import CellId
from trtmatrix.store.retention import Contents, apply_trim, plan_trims, remove_folder, size_of, unused_folders
from trtmatrix.store.store import Store, StoredRun
from trtmatrix.tempfiles import sweep


def open_results(out: Path) -> Store:
    """Raises InputError if the store has no runs."""
    store = Store(out)
    if not store.runs():
        raise InputError(f"There are no results in {out}. Make some with `trtmatrix run`, or name a store with --out.")
    return store


class MergeResult(NamedTuple):
    #: Numbers of runs.
    added: int
    already_there: int
    #: Of the newest night.
    missing_shards: Sequence[str]
    warnings: Sequence[str]


def merge(sources: Sequence[Path], store: Store) -> MergeResult:
    merged = store_merge.merge(sources, store)
    runs = store.runs()
    return MergeResult(len(merged.added), len(merged.known), missing_shards(nights(runs)[-1]), future_warnings(runs))


class StoreCleanup(NamedTuple):
    removed_results: int
    removed_runs: int
    runs_before: int
    warnings: Sequence[str]


def clean_store(out: Path, nights_kept: int | None, days_kept: int | None, *, dry_run: bool) -> StoreCleanup:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is not a folder. Give the folder that a run had as --out.")
    runs = Store(out).runs()
    warnings = future_warnings(runs)
    age = None if days_kept is None else timedelta(days_kept)
    trims = plan_trims(runs, indexed_contents(runs), keep=nights_kept, age=age)
    if trims and not dry_run:
        for trim in trims:
            apply_trim(trim)
        History(Store(out).runs()).close()  # The index has copies of the removed results, which must go too.
    removed_results, removed_runs = sum(trim.dropped for trim in trims), sum(trim.removes_run for trim in trims)
    return StoreCleanup(removed_results, removed_runs, len(runs), warnings)


def indexed_contents(runs: Sequence[StoredRun]) -> Contents:
    with History(runs) as history:
        records, positions = history.records(), {run.id: position for position, run in enumerate(runs)}

    def places(numbers: Iterable[int]) -> list[tuple[str, CellId]]:
        return [(history.stored.run_of(number).id, history.cells[history.cell_of[number]]) for number in numbers]

    def cells(run: StoredRun) -> list[CellId]:
        own = history.stored.numbers(positions[run.id])
        return [history.cells[position] for position in history.cell_of[own.start : own.stop]]

    return Contents(
        newest=places(each.newest for each in records),
        current=places(each.current for each in records),
        baselines=places(number for each in records for number in history.baselines_of_tonight(each) + each.baselines),
        cells=cells,
        cases=lambda run: history.stored.case_names(positions[run.id]),
    )


class CacheCleanup(NamedTuple):
    #: Numbers of folders.
    removed: int
    in_use: int
    freed_bytes: int


def clean_cache(kind: str, days_kept: int, *, dry_run: bool) -> CacheCleanup:
    """`kind` is a folder of the cache: ``exports`` or ``venvs``."""
    if not dry_run:
        sweep(cache_dir() / kind)
    sizes = {folder: size_of(folder) for folder in unused_folders(cache_dir() / kind, timedelta(days_kept))}
    freed = [size for folder, size in sizes.items() if dry_run or remove_folder(folder)]
    return CacheCleanup(len(freed), len(sizes) - len(freed), sum(freed))
