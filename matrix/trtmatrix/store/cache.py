"""Removes exports and virtual environments from the cache. Whatever is needed again is made again."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from trtmatrix.errors import HostError
from trtmatrix.leftovers import discard, is_temporary


def unused_folders(parent: Path, age: timedelta) -> list[Path]:
    """Return the folders in `parent` that were neither made nor reused within `age`, drafts aside."""
    found = []
    for path in sorted(each for each in parent.glob("*") if not is_temporary(each)):
        with suppress(FileNotFoundError):  # A run or another `clean` took it away.
            if path.is_dir() and not path.is_symlink() and time.time() - path.stat().st_mtime >= age.total_seconds():
                found.append(path)
    return found


def size_of(folder: Path) -> int:
    return sum(_sizes(folder))


def remove_folder(folder: Path) -> bool:
    """Remove a folder of the cache. Return False if a run holds its lock, and so is making it."""
    lock = folder.with_name(f"{folder.name}.lock")
    try:
        with ExitStack() as stack:
            if lock.exists():
                stack.enter_context(FileLock(lock, timeout=0))
            discard(folder)
    except (Timeout, FileNotFoundError):
        return False
    except OSError as error:
        raise HostError(f"Cannot remove {folder}: {error.strerror}") from None
    return True


def _sizes(folder: Path) -> Iterator[int]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                yield Path(parent, name).lstat().st_size
