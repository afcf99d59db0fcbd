"""Finds the few results that matter for a cell, without reading the whole store.

For every result, a `CellRecord` says which of the cell's results mattered at that moment. It is computed from the
cell's previous record with the rules of changes.py and store/records.py, and saved in the store's index. The records of
a run are valid while that run and all runs before it are unchanged. So a new run costs only its own results.
"""

from __future__ import annotations

import sys
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from pydantic_core import from_json, to_json

from trtmatrix.files import code_digest, digest
from trtmatrix.knowledge.changes import changes, next_baselines
from trtmatrix.store.indexed_runs import IndexedRuns
from trtmatrix.store.nights import future_ids, nights
from trtmatrix.store.records import CellId, Result, gc_paused
from trtmatrix.store.store import StoredRun

#: What the index holds for each run: its new cells, the cell and the key of each result, and the records.
_ENTRIES = ("new-cells", "cells", "keys", "records")
_CACHED_RUNS = 64
#: Enough for a few nights of a usual matrix.
_CACHED_RESULTS = 8192


def rules_digest() -> str:
    """Fingerprint the code that reads and judges results."""
    return code_digest("*.py", "config/*.py", "verdict/*.py", "store/*.py", "knowledge/*.py", "worker/log_parser.py")


class CellRecord(NamedTuple):
    """A cell just after one of its results. Results are given by their numbers in `IndexedRuns`."""

    newest: int
    #: The result that `newest_conclusive` chooses.
    current: int
    #: The newest result in which the target's verdict is conclusive.
    target: int | None
    #: The baselines of a later night, and those of this night.
    baselines: list[int]
    earlier: list[int]
    #: The results of this night so far.
    night: list[int]
    #: The result from before the cell's last change: with this night, and without it.
    before: int | None
    before_earlier: int | None
    #: False if `changes` finds nothing between `earlier` and `night`. The next two are its counts.
    may_have_changed: bool
    tested: int
    compared: int


class History:
    """Runs in the store's order, or the first of them. Use it in a ``with`` statement, or call `close`."""

    def __init__(self, runs: Sequence[StoredRun]) -> None:
        self.stored = IndexedRuns(runs)
        #: Every cell, in the order of their first results.
        self.cells: list[CellId] = []
        #: For each result, the position of its cell in `cells`.
        self.cell_of = array("I")
        #: The positions of each night's runs.
        self.nights: list[range] = []
        self._key_hashes = array("I")
        self._positions: dict[CellId, int] = {}
        self._newest: dict[int, int] = {}
        self._packed: list[bytes] = []
        self._unpacked = lru_cache(_CACHED_RUNS)(lambda position: zlib.decompress(self._packed[position]).split(b"\n"))
        try:
            with gc_paused():
                self._load(runs)
        finally:
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.stored.close()

    def record_at(self, number: int) -> CellRecord:
        position = self.stored.position_of(number)
        return CellRecord(*from_json(self._unpacked(position)[number - self.stored.numbers(position).start]))

    def record(self, cell: CellId) -> CellRecord | None:
        """Return the cell's newest record."""
        position = self._positions.get(cell)
        return None if position is None else self.record_at(self._newest[position])

    def records(self) -> list[CellRecord]:
        """Return the newest record of each of `cells`."""
        found = {number: self.record_at(number) for number in sorted(self._newest.values())}
        return [found[self._newest[position]] for position in range(len(self.cells))]

    def results(self, numbers: Iterable[int]) -> list[Result]:
        """Return these results. They are read in the order of the files, which is fastest."""
        wanted = list(numbers)
        with gc_paused():
            found = {number: self.stored.result(number) for number in sorted(wanted)}
        return [found[number] for number in wanted]

    def numbers(self, night: range) -> range:
        """Return the numbers of the results of one of `nights`."""
        return range(self.stored.numbers(night[0]).start, self.stored.numbers(night[-1]).stop)

    def tonight(self, record: CellRecord) -> list[int]:
        """Return a cell's results in the newest night."""
        return record.night if record.newest in self.numbers(self.nights[-1]) else []

    def baselines_of_tonight(self, record: CellRecord) -> list[int]:
        """Return what a cell's results in the newest night are compared with."""
        return record.earlier if self.tonight(record) else record.baselines

    def with_key(self, key: str, start: int = 0) -> Iterator[tuple[StoredRun, Result]]:
        """Yield the results with this reuse key in the runs from position `start` on, newest first."""
        import numpy as np

        first = self.stored.numbers(start).start
        matches = np.flatnonzero(np.frombuffer(self._key_hashes, np.uintc)[first:] == _key_hash(key)) + first
        for number in reversed(matches.tolist()):
            if (result := self.stored.result(number)).key == key:
                yield self.stored.run_of(number), result

    def _load(self, runs: Sequence[StoredRun]) -> None:
        index, fingerprint = self.stored.index, digest(rules_digest(), sys.byteorder)
        load, future = lru_cache(_CACHED_RESULTS)(self._without_logs), future_ids(runs)
        for night in nights(runs):
            positions = range(len(self._packed), len(self._packed) + len(night))
            self.nights.append(positions)
            for position, run in zip(positions, night, strict=True):
                fingerprint = digest(fingerprint, self.stored.fingerprint(position), positions.start)
                entries = [index.get(run.path, name, fingerprint) for name in _ENTRIES]
                if None in entries:
                    entries[:] = self._compute(position, load, future)
                    for name, entry in zip(_ENTRIES, entries, strict=True):
                        index.put(run.path, name, fingerprint, entry or b"")
                self._append(*(entry or b"" for entry in entries))

    def _append(self, new_cells: bytes, cells: bytes, keys: bytes, records: bytes) -> None:
        for cell in map(CellId._make, from_json(zlib.decompress(new_cells))):
            self._positions[cell] = len(self.cells)
            self.cells.append(cell)
        own = array("I", cells)
        self._newest.update(zip(own, self.stored.numbers(len(self._packed)), strict=True))
        self.cell_of += own
        self._key_hashes.frombytes(keys)
        self._packed.append(records)

    def _compute(self, position: int, load: Callable[[int], Result], future: frozenset[str]) -> list[bytes]:
        """Return the `_ENTRIES` of the next run."""
        night_start = self.numbers(self.nights[-1]).start
        new_cells: dict[CellId, int] = {}
        newest: dict[CellId, CellRecord] = {}
        cells, keys, records = array("I"), array("I"), []
        for number in self.stored.numbers(position):
            result = load(number)
            cell = result.cell
            newest[cell] = _next_record(newest.get(cell) or self.record(cell), number, night_start, load, future)
            known = self._positions.get(cell)
            cells.append(new_cells.setdefault(cell, len(self.cells) + len(new_cells)) if known is None else known)
            keys.append(_key_hash(result.key))
            records.append(to_json(newest[cell]))
        packed_cells, packed_records = zlib.compress(to_json([*new_cells]), 1), zlib.compress(b"\n".join(records), 1)
        return [packed_cells, cells.tobytes(), keys.tobytes(), packed_records]

    def _without_logs(self, number: int) -> Result:
        result = self.stored.result(number)
        for attempt in (*result.attempts, *([result.export.verdict] if result.export else [])):
            vars(attempt)["log"] = ""  # Nothing else has this object yet, and a copy would be slow.
        return result


def _key_hash(key: str) -> int:
    return zlib.crc32(key.encode())


def _next_record(
    last: CellRecord | None, number: int, night_start: int, load: Callable[[int], Result], future: frozenset[str]
) -> CellRecord:
    """Return a cell's record after one more result."""
    result = load(number)
    is_tested = result.target_verdict is not None and result.target_verdict.outcome.is_conclusive
    target = number if is_tested else last and last.target
    if last is None:  # A first result has nothing to be compared with.
        kept = [number] if next_baselines([], result) else []
        return CellRecord(number, number, target, kept, [], [number], None, None, True, int(result.is_conclusive), 0)
    if last.newest >= night_start:
        earlier, night, before_earlier = last.earlier, [*last.night, number], last.before_earlier
    else:
        earlier, night, before_earlier = last.baselines, [number], last.before
    results = {each: load(each) for each in {last.current, *last.baselines, *earlier, *night}}
    numbers = {id(each): own for own, each in results.items()}
    found = changes([results[each] for each in earlier], [results[each] for each in night], future)
    baselines = next_baselines([results[each] for each in last.baselines], results[number])
    return CellRecord(
        newest=number,
        current=number if result.supersedes(results[last.current]) else last.current,
        target=target,
        baselines=[numbers[id(each)] for each in baselines],
        earlier=earlier,
        night=night,
        before=next((numbers[id(change.before)] for change in found if change.before), before_earlier),
        before_earlier=before_earlier,
        may_have_changed=bool(found),
        tested=found.tested,
        compared=found.compared,
    )
