"""Names temporary files and folders after their process, so that a later process can remove what a killed one left."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

#: A process on another host, in another container or before a reboot cannot be checked. It is taken for dead once it
#: has not written to its file for this long.
ABANDONED_AFTER = timedelta(days=7)

_UNKNOWN_SCOPE = "0" * 8
_OWNER = re.compile(r"([0-9a-f]{8})-([0-9]{1,9})-([0-9]+)")
_TEMPORARY = re.compile(rf"(?:\..*-)?trtmatrix-({_OWNER.pattern})-[0-9a-f]{{8}}(?:\.tmp)?", re.DOTALL)


def owner() -> str:
    """Identify this process uniquely. A pid alone is reused, and differs between namespaces."""
    return f"{_pid_scope() or _UNKNOWN_SCOPE}-{os.getpid()}-{start_time(os.getpid()) if _pid_scope() else 0}"


def is_abandoned(path: Path, mark: str) -> bool:
    """Say whether the process that `owner` named as `mark` is done with `path`."""
    found = _OWNER.fullmatch(mark)
    if found is None or found[1] != _pid_scope():
        return time.time() - path.lstat().st_mtime > ABANDONED_AFTER.total_seconds()
    return has_ended(int(found[2]), found[3])


def has_ended(pid: int, started: str) -> bool:
    """Say whether the process with this id and `start_time` is certainly gone."""
    try:
        os.kill(pid, 0)
        return start_time(pid) != started
    except ProcessLookupError:
        return True
    except OSError:  # It is another user's.
        return False


def start_time(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()


def temporary_path(folder: Path, prefix: str = "", suffix: str = "") -> Path:
    """Return an unused path in `folder`. A `prefix` has the form ``.WORD-``, and a `suffix` is ``.tmp``."""
    sweep(folder)
    return folder / f"{prefix}trtmatrix-{owner()}-{uuid.uuid4().hex[:8]}{suffix}"


def is_temporary(path: Path) -> bool:
    return _TEMPORARY.fullmatch(path.name) is not None


def make_scratch(parent: Path | None = None) -> Path:
    """Make a private folder in `parent`, or else in the system's temporary one."""
    folder = temporary_path(parent or Path(tempfile.gettempdir()).resolve())
    folder.mkdir(0o700)
    return folder


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    folder = make_scratch(parent)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def discard(folder: Path) -> None:
    """Remove a folder. It is renamed first, so that a half-removed folder is never mistaken for a complete one."""
    shutil.rmtree(folder.rename(temporary_path(folder.parent, ".removing-")))


@cache
def sweep(folder: Path) -> None:
    """Remove what dead processes left in `folder`. Once for each process is enough."""
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for found in filter(None, map(_TEMPORARY.fullmatch, names)):
        path = folder / found[0]
        with suppress(OSError):  # Another process may be sweeping too.
            if is_abandoned(path, found[1]):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def pid_namespace() -> str:
    return str(os.stat("/proc/self/ns/pid").st_ino)


@cache
def _pid_scope() -> str | None:
    """Identify this boot and pid namespace. None without /proc, since stores are also read on such systems."""
    with suppress(OSError):
        return hashlib.sha256(f"{boot_id()}\n {pid_namespace()}".encode()).hexdigest()[:8]
    return None
