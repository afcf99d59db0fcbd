"""Reads single results of a run. An xz file is read from its start only, so the index has a copy in small blocks."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, count, islice
from pathlib import Path
from typing import NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.errors import HostError, InputError
from trtmatrix.files import code_digest, digest
from trtmatrix.store.index import Index
from trtmatrix.store.records import Result
from trtmatrix.store.store import CASE_LINE, CELL_LINE, StoredRun, read_lines

_BLOCK_BYTES = 32 * 1024
_CACHED_BLOCKS = 512
#: The end of an xz file has a checksum of its contents.
_TAIL_BYTES = 64


class StoreChangedError(HostError):
    """Another process removed or rewrote a run while it was being read."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} changed while it was being read.", advice="Run the command again.")


class RunContents(NamedTuple):
    """What a run's file held when it was read."""

    #: The position of the first result of each block, and then the number of results.
    starts: list[int]
    block_digests: list[str]
    case_names: list[str]
    cases_digest: str


class IndexedRuns:
    """The results of some runs of one store, numbered from 0 in the order of the runs. Call `close` after use."""

    def __init__(self, runs: Sequence[StoredRun]) -> None:
        self.runs = runs
        self.index = Index(runs[0].path.parent if runs else Path())
        try:
            self._contents = [self._read_contents(run) for run in runs]
        finally:
            self.close()
        self._starts = [0, *accumulate(each.starts[-1] for each in self._contents)]
        self._block = lru_cache(_CACHED_BLOCKS)(self._read_block)

    def close(self) -> None:
        self.index.close()

    def numbers(self, position: int) -> range:
        """Return the numbers of the results of the run at this position."""
        return range(self._starts[position], self._starts[position + 1])

    def position_of(self, number: int) -> int:
        """Return the position of the run that holds a result."""
        return bisect_right(self._starts, number) - 1

    def run_of(self, number: int) -> StoredRun:
        return self.runs[self.position_of(number)]

    def fingerprint(self, position: int) -> str:
        """Fingerprint a run's header, results and case files. Copying or compressing its file does not change that."""
        header, contents = self.runs[position].header, self._contents[position]
        return digest(header.model_dump_json(), header.is_in_future, contents.block_digests, contents.cases_digest)

    def result(self, number: int) -> Result:
        """Return a new object at each call."""
        position = self.position_of(number)
        line, starts = number - self._starts[position], self._contents[position].starts
        block = bisect_right(starts, line) - 1
        return self.runs[position].parse_result(self._block(position, block)[line - starts[block]])

    def case_names(self, position: int) -> list[str]:
        return self._contents[position].case_names

    def cases(self, names: Collection[str]) -> dict[str, CaseFile]:
        """Return the newest stored case file of each of these names that has one."""
        found: dict[str, CaseFile] = {}
        missing = set(names)
        for run, contents in zip(reversed(self.runs), reversed(self._contents), strict=True):
            if wanted := missing.intersection(contents.case_names):
                lines = self._lines(run, "cases", contents.cases_digest, CASE_LINE, 0, len(contents.case_names))
                pairs = zip(contents.case_names, lines, strict=True)
                found |= run.parse_cases(line for name, line in pairs if name in wanted)
                missing -= wanted
        return found

    def _read_contents(self, run: StoredRun) -> RunContents:
        stamp = _stamp(run.path)  # Taken first, so that a file that grows meanwhile is read again next time.
        if stamp and (saved := self.index.get(run.path, "contents", stamp)):
            return RunContents(*json.loads(saved))
        cases: list[bytes] = []
        starts, digests = [0], list[str]()
        for block in _blocks(read_lines(run.path), cases):
            starts.append(starts[-1] + len(block))
            digests.append(self._save(run, f"block-{len(digests)}", block))
        for surplus in count(len(digests)):  # The file was longer before `clean` rewrote it.
            if not self.index.remove(run.path, f"block-{surplus}"):
                break
        contents = RunContents(starts, digests, run.case_names(cases), self._save(run, "cases", cases))
        self.index.put(run.path, "contents", stamp, json.dumps(contents).encode())
        return contents

    def _read_block(self, position: int, block: int) -> list[bytes]:
        contents = self._contents[position]
        start, stop = contents.starts[block : block + 2]
        return self._lines(self.runs[position], f"block-{block}", contents.block_digests[block], CELL_LINE, start, stop)

    def _save(self, run: StoredRun, name: str, lines: Iterable[bytes]) -> str:
        data = b"".join(lines)
        fingerprint = hashlib.sha256(data).hexdigest()[:24]
        if self.index.get(run.path, name, fingerprint) is None:
            self.index.put(run.path, name, fingerprint, zlib.compress(data, 1))
        return fingerprint

    def _lines(self, run: StoredRun, name: str, fingerprint: str, prefix: bytes, start: int, stop: int) -> list[bytes]:
        """Return saved lines. If the index has lost them, take `start` to `stop` of the file's lines with `prefix`."""
        if (saved := self.index.get(run.path, name, fingerprint)) is None:
            with suppress(InputError):
                self._read_again(run)
                saved = self.index.get(run.path, name, fingerprint)
        if saved is not None:
            return zlib.decompress(saved).split(b"\n")[:-1]
        with suppress(InputError):  # The last block of a file that has grown is longer now.
            lines = list(islice((line for line in read_lines(run.path) if line.startswith(prefix)), start, stop))
            if self._save(run, name, lines) == fingerprint:
                return lines
        raise StoreChangedError(run.path)

    def _read_again(self, run: StoredRun) -> None:
        """Where one block is lost, the others usually are too. This saves all of them in one pass."""
        for number, block in enumerate(_blocks(read_lines(run.path), [])):
            self._save(run, f"block-{number}", block)


def _blocks(lines: Iterable[bytes], cases: list[bytes]) -> Iterator[list[bytes]]:
    """Yield the lines of results in blocks, and append the lines of case files to `cases`."""
    block: list[bytes] = []
    size = 0
    for line in lines:
        if line.startswith(CELL_LINE):
            block.append(line)
            size += len(line)
            if size >= _BLOCK_BYTES:
                yield block
                block, size = [], 0
        elif line.startswith(CASE_LINE):
            cases.append(line)
    if block:
        yield block


def _stamp(path: Path) -> str:
    """Fingerprint a file without reading all of it. Empty if it cannot be opened, as when its run has just ended."""
    try:
        with path.open("rb") as stream:
            stat = os.fstat(stream.fileno())
            stream.seek(max(stat.st_size - _TAIL_BYTES, 0))
            tail = stream.read(_TAIL_BYTES).hex()  # Two writes in one tick of the clock have the same times.
    except OSError:
        return ""
    return digest(code_digest("store/*.py"), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, tail)
