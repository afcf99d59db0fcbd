"""Logs are arbitrary bytes of any length. This makes them bounded, printable and free of local paths."""

from __future__ import annotations

import re
import sys
import tempfile
from collections import deque
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from trtmatrix.files import PACKAGE, bundled_dir, cache_dir

#: Bytes kept of a log's head, of its tail, and of the error lines between them.
PART_LIMIT = 64 * 1024

_ERROR_MARKS = (b"[e]", b"[f]", b"error", b"assert", b"fatal", b"traceback")
_LINE_LIMIT = 4096
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class LogClipper:
    """Takes a log in pieces and keeps its head, its tail and the error lines between, in bounded memory."""

    def __init__(self, limit: int = PART_LIMIT) -> None:
        self._limit = limit
        self._head = bytearray()
        self._tail = bytearray()
        self._errors: deque[bytes] = deque()
        self._error_bytes = 0
        self._dropped = 0

    def feed(self, data: bytes) -> None:
        room = self._limit - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > 2 * self._limit:
            cut = len(self._tail) - self._limit
            cut = self._tail.rfind(b"\n", max(0, cut - _LINE_LIMIT), cut) + 1 or cut
            self._keep_errors(bytes(self._tail[:cut]))
            self._dropped += cut
            del self._tail[:cut]

    def _keep_errors(self, middle: bytes) -> None:
        lowered = middle.lower()
        if self._error_bytes >= self._limit or not any(mark in lowered for mark in _ERROR_MARKS):
            return
        for line in middle.splitlines():
            if self._error_bytes < self._limit and any(mark in line.lower() for mark in _ERROR_MARKS):
                self._errors.append(line[:_LINE_LIMIT])
                self._error_bytes += len(self._errors[-1]) + 1

    def text(self) -> str:
        parts = [bytes(self._head)]
        if self._dropped:
            parts.append(f"\n[... {self._dropped:,} bytes cut; the error lines among them follow ...]\n".encode())
            parts += [line + b"\n" for line in self._errors]
            parts.append(b"[... end of the cut ...]\n")
        return printable(b"".join([*parts, self._tail]).decode("utf-8", "replace"))


def clip(pieces: Iterable[bytes]) -> str:
    clipper = LogClipper()
    for piece in pieces:
        clipper.feed(piece)
    return clipper.text()


def printable(text: str) -> str:
    """Drop colour codes, and replace control characters and those that XML forbids."""
    return _UNPRINTABLE.sub("\ufffd", _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def without_local_paths(text: str, *folders: str) -> str:
    """Replace this host's folders, and any further `folders`, by placeholders, so that a result can be published."""
    pattern, names = _local_paths(cache_dir(), Path.cwd(), folders)
    return pattern.sub(lambda match: names[match[1]], text)


@cache
def _local_paths(cached: Path, working: Path, folders: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    places: list[tuple[object, str]] = [
        (tempfile.gettempdir(), "<tmp>"),
        (Path.home(), "~"),
        (sys.base_prefix, "<python>"),
        (sys.prefix, "<python>"),
        (working, "."),
        (bundled_dir(), "<trtmatrix>"),
        (PACKAGE, "<trtmatrix>"),
        (cached, "<cache>"),
        *((folder, "<environment>") for folder in folders),
    ]
    names = {str(path): name for path, name in places if len(str(path)) > 1}
    choices = "|".join(re.escape(path) for path in sorted(names, key=len, reverse=True))
    return re.compile(rf"(?<![\w.>~-])({choices})(?![\w.-])"), names


def one_line(text: str, limit: int = 300) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."
