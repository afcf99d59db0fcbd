"""The result store: one file of JSON lines per run, under ``OUT/runs``.

A run appends each result to ``ID.jsonl`` as soon as it is known, and compresses the file to ``ID.jsonl.xz`` when it
ends. No two runs write one file, so they can share a store, and merging stores is copying files. Each line is an
object with one key: ``run`` (first, beside ``format`` and ``owner``), ``case``, ``cell`` or ``end``.
The file of a run that was killed is compressed by the next one.
"""

from __future__ import annotations

import errno
import json
import lzma
import os
import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from trtmatrix import __version__, tempfiles
from trtmatrix.config.case import CaseFile, stored_case
from trtmatrix.errors import HostError, InputError
from trtmatrix.files import replacing
from trtmatrix.store.records import FORMAT, CellId, Result, RunHeader, gc_paused, newest_conclusive
from trtmatrix.verdict.attempt import now

RUNS_FOLDER, INDEX_FOLDER = "runs", ".index"
#: How the lines of results and of case files start.
CELL_LINE, CASE_LINE = b'{"cell":', b'{"case":'
_FULL_ADVICE = "Free some space. Finished results are kept, and the same command resumes the run."


@dataclass(frozen=True)
class StoredRun:
    """One run's file. Results are read on demand, since their logs can be large."""

    path: Path
    header: RunHeader

    @property
    def id(self) -> str:
        return self.header.id

    def results(self) -> Iterator[Result]:
        return (self.parse_result(line) for line in read_lines(self.path) if line.startswith(CELL_LINE))

    def cases(self) -> dict[str, CaseFile]:
        """Return the case files as they were, so that a store renders where its cases are absent."""
        return self.parse_cases(line for line in read_lines(self.path) if line.startswith(CASE_LINE))

    def is_complete(self) -> bool:
        """Say whether the run got through all its cells."""
        ends = (json.loads(line)["end"] for line in read_lines(self.path) if line.startswith(b'{"end":'))
        return any(entry["undone"] == 0 for entry in ends)

    def parse_result(self, line: bytes) -> Result:
        try:
            return Result.model_validate_json(line.rstrip()[len(CELL_LINE) : -1])
        except ValidationError as error:
            raise InputError(f"{self.path}: a result is damaged: {error.errors()[0]['msg']}") from None

    def parse_cases(self, lines: Iterable[bytes]) -> dict[str, CaseFile]:
        with self._reading_cases():
            entries = (json.loads(line)["case"] for line in lines)
            return {entry["name"]: stored_case(entry["file"]) for entry in entries}

    def case_names(self, lines: Iterable[bytes]) -> list[str]:
        with self._reading_cases():
            return [str(json.loads(line)["case"]["name"]) for line in lines]

    @contextmanager
    def _reading_cases(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path}: a case file is damaged. Restore it, or move it out of the store.") from None


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / RUNS_FOLDER

    def runs(self) -> list[StoredRun]:
        """Return every run, oldest first. Runs dated in the future come before all, or they would hide newer ones."""
        # The compressed file sorts last, and so wins while a run is between its two forms.
        runs = {run.id: run for run in map(_open_run, sorted(self.folder.glob("[!.]*.jsonl*"))) if run}
        return sorted(runs.values(), key=lambda run: (not run.header.is_in_future, run.id))

    def results(self) -> Iterator[Result]:
        """Yield every result, oldest first."""
        for run in self.runs():
            yield from run.results()

    def latest(self) -> dict[CellId, Result]:
        """Return the newest conclusive result of each cell."""
        with gc_paused():
            return newest_conclusive(self.results())

    def cases(self) -> dict[str, CaseFile]:
        return {name: file for run in self.runs() for name, file in run.cases().items()}

    def begin(self, **header: Any) -> RunWriter:
        """Start a run. `header` holds any of `RunHeader`'s optional fields."""
        self._compress_abandoned()
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{uuid.uuid4().hex[:4]}"
        return RunWriter(self.folder, RunHeader(id=name, started=now(), trtmatrix=__version__, **header))

    def _compress_abandoned(self) -> None:
        for path in self.folder.glob("[!.]*.jsonl"):
            packed = path.with_suffix(".jsonl.xz")
            with suppress(InputError, OSError, ValueError, AttributeError):  # Damage is reported when the run is read.
                if not tempfiles.is_abandoned(path, str(json.loads(next(read_lines(path), b"")).get("owner"))):
                    continue
                # Where both forms exist, either may be the fuller one: stores get copied in the middle of a run.
                if not packed.exists():
                    _compress(path)
                elif set(read_lines(path)) <= set(read_lines(packed)):
                    path.unlink()


class RunWriter:
    """Appends to one run's file. Safe to call from several threads."""

    def __init__(self, folder: Path, header: RunHeader) -> None:
        self.header = header
        self._path = folder / f"{header.id}.jsonl"
        self._lock = threading.Lock()
        run = header.model_dump_json(exclude_defaults=True)
        try:
            with replacing(self._path) as draft:  # So that no file is ever without its owner.
                draft.write_bytes(f'{{"format":{FORMAT},"run":{run},"owner":"{tempfiles.owner()}"}}\n'.encode())
            self._file = self._path.open("ab", buffering=0)
        except OSError as error:
            message = f"Cannot keep results in {folder.parent}: {error.strerror}"
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            raise (HostError(message, advice=_FULL_ADVICE) if is_full else InputError(message)) from None

    def add_case(self, name: str, file: CaseFile) -> None:
        self._append(f'{{"case":{{"name":{json.dumps(name)},"file":{file.model_dump_json(exclude_unset=True)}}}}}')

    def add(self, result: Result) -> None:
        self._append(f'{{"cell":{result.model_dump_json(exclude_defaults=True)}}}')

    def finish(self, *, undone: int = 0) -> None:
        """Close the run. `undone` is the number of cells that it did not get to."""
        try:
            self._append(json.dumps({"end": {"finished": now(), "undone": undone}}))
            _compress(self._path)
        except (OSError, HostError):
            pass  # The plain file is whole and is read just as well.
        finally:
            self._file.close()

    def _append(self, line: str) -> None:
        data = line.encode() + b"\n"
        with self._lock:
            start = self._file.tell()
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError as error:
                # Otherwise the next line would be appended to an incomplete one.
                self._file.truncate(self._file.seek(start))
                raise HostError(f"Cannot write to {self._path}: {error.strerror}", advice=_FULL_ADVICE) from None


def write_lines(path: Path, lines: Iterable[bytes]) -> None:
    """Write a whole run's file, compressed."""
    with replacing(path) as draft, lzma.open(draft, "wb", preset=2) as packed:
        packed.writelines(lines)


def read_lines(path: Path) -> Iterator[bytes]:
    """Yield the whole lines of a run's file. A last line that a kill left incomplete is left out."""
    try:
        with _open(path) as stream:
            yield from (line for line in stream if line.endswith(b"\n"))
    except (EOFError, lzma.LZMAError):
        raise InputError(f"{path} is cut short or damaged. Restore it, or move it out of the store.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _open(path: Path) -> IO[bytes] | lzma.LZMAFile:
    if path.suffix == ".xz":
        return lzma.open(path)
    try:
        return path.open("rb")
    except FileNotFoundError:  # Its run ended since the folder was listed.
        return lzma.open(f"{path}.xz")


def _compress(path: Path) -> None:
    """Put the compressed form of a run's file in the place of the plain one."""
    with path.open("rb") as plain, replacing(path.with_suffix(".jsonl.xz")) as draft, draft.open("wb") as raw:
        with lzma.open(raw, "wb", preset=2) as packed:
            shutil.copyfileobj(plain, packed)
        raw.flush()
        os.fsync(raw.fileno())  # The plain file is deleted next.
    path.unlink(missing_ok=True)


def _open_run(path: Path) -> StoredRun | None:
    line = next(read_lines(path), None)
    if line is None:  # Killed before its first line was whole.
        return None
    try:
        first = json.loads(line)
        if first["format"] > FORMAT:
            raise InputError(f"{path} has format {first['format']}, from a newer trtmatrix. Upgrade to read it.")
        return StoredRun(path, RunHeader.model_validate(first["run"]))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a trtmatrix run. Move it out of the store.") from None


#: The run profile of the runs that `trtmatrix check` makes.
PRIVATE_PROFILE = "check"


def is_private(run: StoredRun) -> bool:
    return run.header.profile == PRIVATE_PROFILE


def check_store_kind(store: Store, profiles: Iterable[str | None]) -> None:
    """Call this before adding runs with these run profiles. A store holds private runs or public ones, never both."""
    incoming = {profile == PRIVATE_PROFILE for profile in profiles}
    if len(incoming | {is_private(run) for run in store.runs()}) > 1:
        raise InputError(
            f"{store.root} would mix the private results of `trtmatrix check` with results meant for publishing."
            " Keep them in separate folders, with --out."
        )
    if True in incoming:
        _hide_from_git(store)


def _hide_from_git(store: Store) -> None:
    try:
        # A folder that holds other things may be a whole project, so there only our own parts are hidden.
        is_ours = all(path.name in (RUNS_FOLDER, INDEX_FOLDER, "site", ".gitignore") for path in store.root.glob("*"))
        for folder in [store.root] * is_ours + [store.folder, store.root / "site"]:
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / ".gitignore").exists():
                (folder / ".gitignore").write_text("# Results for private models, from trtmatrix check.\n*\n")
    except OSError as error:
        raise InputError(f"Cannot keep results in {store.root}: {error.strerror}") from None
