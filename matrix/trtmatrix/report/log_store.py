"""Keeps logs on disk while the site is made, and publishes each distinct one once."""

from __future__ import annotations

import hashlib
from typing import IO

from trtmatrix.logs import PART_LIMIT, clip, printable
from trtmatrix.report.output import Output

#: A log that was clipped when it was stored is never longer than this.
_LOG_LIMIT = 5 * PART_LIMIT
_PACK_BYTES = 512 * 1024


class Logbook:
    def __init__(self, spool: IO[bytes], output: Output) -> None:
        self._spool = spool
        self._output = output
        self._spooled: dict[bytes, str] = {}
        self._published: dict[str, tuple[int, int]] = {}
        self._pack: list[str] = []
        self._pack_bytes = 0
        self._packs = 0

    def keep(self, log: str) -> str:
        """Put a log aside, and return a short ticket for it."""
        if len(log) > _LOG_LIMIT:
            log = clip(log[at : at + PART_LIMIT].encode(errors="replace") for at in range(0, len(log), PART_LIMIT))
        data = log.encode(errors="replace")
        key = hashlib.blake2b(data, digest_size=12).digest()
        if key not in self._spooled:
            self._spooled[key] = f"{self._spool.seek(0, 2)}:{self._spool.write(data)}"
        return self._spooled[key]

    def publish(self, ticket: str) -> tuple[int, int]:
        """Return the number of the file that will hold a log, and its place there."""
        if ticket not in self._published:
            start, length = map(int, ticket.split(":"))
            self._spool.seek(start)
            self._published[ticket] = self._packs, len(self._pack)
            self._pack.append(printable(self._spool.read(length).decode()))
            self._pack_bytes += length
            if self._pack_bytes > _PACK_BYTES:
                self.flush()
        return self._published[ticket]

    def flush(self) -> None:
        if self._pack:
            self._output.data(f"logs-{self._packs}", self._pack)
            self._pack, self._pack_bytes, self._packs = [], 0, self._packs + 1
