"""The index of a store: an SQLite file of values that were computed from the runs, and can be computed again.

Each value belongs to one run's file, and is saved with a checksum of itself and of a fingerprint of its inputs. A value
that is stale, damaged or from other code fails that check, and counts as missing. So processes need not agree on who
updates the index, and a process that is killed leaves nothing that could change an answer.
"""

from __future__ import annotations

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from trtmatrix.store.store import INDEX_FOLDER, RUNS_FOLDER

_Value = TypeVar("_Value")

_CHECKSUM_BYTES = 16
#: Values are written in transactions of about this size, so that other processes never wait long.
_BATCH_BYTES = 4 * 2**20
_WAIT_SECONDS = 10
#: These errors are about the host. Any other error means that the file is damaged, or has another schema.
_HOST_ERRORS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS entries (run BLOB, name TEXT, value BLOB, PRIMARY KEY (run, name));
"""


class Index:
    """Safe to call from several threads. What cannot be written, as in a read-only store, stays in memory."""

    def __init__(self, runs_folder: Path) -> None:
        self._runs_folder = runs_folder
        self._path = runs_folder.parent / INDEX_FOLDER / "index.sqlite"
        # A folder of loose run files is not a store, so its parent gets no index.
        self._can_read = self._can_write = runs_folder.name == RUNS_FOLDER
        self._connection: sqlite3.Connection | None = None
        self._unwritten: dict[tuple[bytes, str], bytes] = {}
        self._unwritten_bytes = 0
        self._lock = threading.RLock()

    def get(self, run: Path, name: str, fingerprint: str) -> bytes | None:
        """Return the value that was saved under this name with this fingerprint."""
        key, query = (_stem(run), name), "SELECT value FROM entries WHERE run = ? AND name = ?"
        with self._lock:
            entry = self._unwritten.get(key)
            if entry is None and (row := self._use(lambda database: database.execute(query, key).fetchall())):
                entry = row[0][0]
        if not isinstance(entry, bytes):
            return None
        checksum, value = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        return value if checksum == _checksum(name, fingerprint, value) else None

    def put(self, run: Path, name: str, fingerprint: str, value: bytes) -> None:
        """Save a value, in the place of the run's earlier value of this name."""
        with self._lock:
            self._unwritten[_stem(run), name] = _checksum(name, fingerprint, value) + value
            self._unwritten_bytes += len(value)
            if self._unwritten_bytes > _BATCH_BYTES:
                self._write()

    def remove(self, run: Path, name: str) -> bool:
        """Remove a value from the file. Return whether there was one."""
        key, query = (_stem(run), name), "DELETE FROM entries WHERE run = ? AND name = ?"
        with self._lock:
            return bool(self._use(lambda database: database.execute(query, key).rowcount, writes=True))

    def close(self) -> None:
        """Write what is left, and remove the values of runs that are gone. A later call opens the file again."""
        with self._lock:
            self._write()
            self._use(self._remove_deleted_runs, writes=True)
            self._disconnect()

    def _write(self) -> None:
        def insert(database: sqlite3.Connection) -> bool:
            rows = [(*key, entry) for key, entry in self._unwritten.items()]
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
            return True

        is_written = self._use(insert, writes=True) if self._unwritten else False
        if is_written:
            self._unwritten.clear()
        self._unwritten_bytes = 0

    def _remove_deleted_runs(self, database: sqlite3.Connection) -> None:
        indexed = {run for (run,) in database.execute("SELECT DISTINCT run FROM entries")}
        for run in indexed - set(map(_stem, self._runs_folder.iterdir())):
            database.execute("DELETE FROM entries WHERE run = ?", [run])

    def _use(self, action: Callable[[sqlite3.Connection], _Value], *, writes: bool = False) -> _Value | None:
        """Run one transaction. A damaged file is replaced by an empty one. Return None if the file cannot be used."""
        if not self._can_read or (writes and not self._can_write):
            return None
        for _ in range(2):
            try:
                with self._connect() as database:
                    return action(database)
            except (sqlite3.Error, OSError, UnicodeError) as error:
                self._disconnect()
                if not self._is_damaged(error):
                    break
                with suppress(OSError):
                    self._path.unlink()
        self._can_read, self._can_write = writes, False
        return None

    def _is_damaged(self, error: Exception) -> bool:
        code = getattr(error, "sqlite_errorcode", 0)
        if code == sqlite3.SQLITE_READONLY:  # A damaged header can also make SQLite refuse to write.
            return os.access(self._path, os.W_OK)
        return not isinstance(error, OSError) and code & 0xFF not in _HOST_ERRORS

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            if not self._path.exists():
                self._path.parent.mkdir(exist_ok=True)
                (self._path.parent / ".gitignore").write_text("# The index of trtmatrix. It is safe to delete.\n*\n")
            self._connection = sqlite3.connect(self._path, timeout=_WAIT_SECONDS, check_same_thread=False)
            self._connection.execute("PRAGMA synchronous = OFF")  # The checksums detect what a power cut damages.
            if not self._connection.execute("PRAGMA table_info(entries)").fetchall():
                self._connection.executescript(_SCHEMA)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _stem(run: Path) -> bytes:
    """Return a name that stays when the run's file is compressed."""
    return os.fsencode(run.name.rpartition(".jsonl")[0])


def _checksum(name: str, fingerprint: str, value: bytes) -> bytes:
    return hashlib.sha256(f"{name}\n{fingerprint}\n".encode() + value).digest()[:_CHECKSUM_BYTES]
