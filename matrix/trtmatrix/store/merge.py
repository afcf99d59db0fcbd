"""Copies runs from other stores into one. Doing it twice changes nothing."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from trtmatrix.errors import HostError, InputError
from trtmatrix.store.store import Store, StoredRun, check_store_kind, read_lines, write_lines

_FILE_NAME = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,99}")


class Merged(NamedTuple):
    #: The ids of runs that were new to the store, or of which it had only a part.
    added: list[str]
    #: Those that it had already.
    known: list[str]


def runs_in(folder: Path) -> list[StoredRun]:
    """Return the runs of a store, given its folder or its ``runs`` folder."""
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Give the folder that a run had as --out.")
    store = Store(folder)
    if not store.folder.is_dir():  # An archive of a CI job often holds the files alone.
        store.folder = folder
    if runs := store.runs():
        return runs
    raise InputError(f"{folder} holds no runs. Give the folder that a run had as --out.")


def merge(sources: Sequence[Path], store: Store) -> Merged:
    """Add the runs of `sources` to `store`. All are read first, so a damaged one stops the merge before any write."""
    incoming = [run for source in sources for run in runs_in(source)]
    check_store_kind(store, [run.header.profile for run in incoming])
    own = {run.id: run for run in store.runs()}
    first_seen = dict(own)
    for run in incoming:
        _check(run, first_seen.setdefault(run.id, run))
    added = []
    for run in incoming:
        if merged := _take(run, own.get(run.id), store.folder):
            own[run.id] = merged
            added.append(run.id)
    return Merged(sorted(set(added)), sorted({run.id for run in incoming} - set(added)))


def _check(run: StoredRun, same_id: StoredRun) -> None:
    if not _FILE_NAME.fullmatch(run.id):
        raise InputError(f"{run.path}: '{run.id}' is not the id of a run.")
    if run.header != same_id.header:
        raise InputError(f"{run.path} and {same_id.path} are different runs with one id. Leave one of them out.")
    try:
        run.cases()
        run.is_complete()
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{run.path} is damaged. Restore it, or move it out of its store.") from None
    for _ in run.results():
        pass


def _take(run: StoredRun, own: StoredRun | None, folder: Path) -> StoredRun | None:
    """Write the lines of a run that the store lacks. A copy made during the run, or trimmed by `clean`, is partial."""
    if own and own.path.parent.samefile(run.path.parent):  # The store itself, where the run may still be going on.
        return None
    have = {_fingerprint(line) for line in read_lines(own.path)} if own else set()

    def missing() -> Iterator[bytes]:
        return (line for line in read_lines(run.path) if _fingerprint(line) not in have)

    if next(missing(), None) is None:
        return None
    kept = read_lines(own.path) if own else ()
    return rewrite(own or StoredRun(folder / f"{run.id}.jsonl.xz", run.header), chain(kept, missing()))


def rewrite(run: StoredRun, lines: Iterable[bytes]) -> StoredRun:
    """Replace a run's lines atomically."""
    path = run.path.with_name(f"{run.id}.jsonl.xz")
    try:
        write_lines(path, lines)
        if run.path != path:
            run.path.unlink(missing_ok=True)
    except OSError as error:
        raise HostError(f"Cannot write {path}: {error.strerror}", advice="Nothing was lost.") from None
    return StoredRun(path, run.header)


def _fingerprint(line: bytes) -> bytes:
    return hashlib.sha256(line).digest()
