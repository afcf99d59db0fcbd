"""Where trtmatrix keeps things, and how it writes and fingerprints them."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

from trtmatrix.tempfiles import temporary_path

PACKAGE = Path(__file__).resolve().parent


def cache_dir() -> Path:
    """Return the folder for virtual environments and exports, which lies outside any checkout."""
    return Path(os.environ.get("TRTMATRIX_CACHE") or platformdirs.user_cache_dir("trtmatrix")).resolve()


def bundled_dir() -> Path:
    """Return the folder that holds the shipped ``cases`` and ``containers``: in the wheel, or the checkout's root."""
    installed = PACKAGE / "data"
    return installed if installed.is_dir() else PACKAGE.parents[1]


def is_stream(path: Path) -> bool:
    """Say whether a path must be written to, and not replaced: a pipe, or a link such as /dev/stdout to any file."""
    is_descriptor = path.is_symlink() and os.path.abspath(path.parent / path.readlink()).startswith(("/proc/", "/dev/"))
    return is_descriptor or path.parent.resolve().is_relative_to("/proc") or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path to write, which then replaces `path` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_stream(path):
        yield path
        return
    draft = temporary_path(path.parent, f".{path.name[:40]}-", ".tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    is_stdout = is_stream(path) and os.path.realpath(path) == os.path.realpath("/proc/self/fd/1")
    # Opening the standard output again would empty the file that it is redirected to.
    with replacing(path) as draft, open(os.dup(1) if is_stdout else draft, "w", encoding="utf-8") as stream:
        stream.write(text)


def digest(*values: object) -> str:
    """Return a short, stable fingerprint of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:24]


def file_stamp(*paths: Path) -> str:
    """Fingerprint files by size and time. Reading gigabytes to find no change would take longer than a check."""
    return digest([(path, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in paths])


@cache
def code_digest(*patterns: str) -> str:
    """Fingerprint parts of this package, so that results made by other code are not reused."""
    digests: list[str] = []
    for pattern in patterns:
        paths = sorted(PACKAGE.glob(pattern))
        if not paths:  # After a rename, the fingerprint would silently stop following that code.
            raise LookupError(f"no file of trtmatrix matches '{pattern}'")
        digests += map(file_digest, paths)
    return digest(digests)
