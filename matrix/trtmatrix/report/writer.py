"""Writes the site's pages, data files and logs. All text is escaped, so none can become markup or script."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket
from pydantic_core import to_json

from trtmatrix.files import cache_dir, code_digest
from trtmatrix.logs import PART_LIMIT, clip, printable
from trtmatrix.report.local_paths import LocalPaths

#: A log that was clipped when it was stored is never longer than this.
_LOG_LIMIT = 5 * PART_LIMIT
_LOG_FILE_BYTES = 512 * 1024


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling the templates takes as long as writing a small site. A damaged or full cache only costs that time."""

    def __init__(self) -> None:
        super().__init__(str(cache_dir() / "templates"), f"{code_digest('report/writer.py')}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # pickle has no base class for its errors.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


class SiteWriter:
    def __init__(self, folder: Path, filters: Mapping[str, Callable[..., Any]]) -> None:
        self.folder = folder
        self.local_paths = LocalPaths()
        self.templates = Environment(
            loader=PackageLoader("trtmatrix.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            bytecode_cache=_CompiledTemplates(),
        )
        self.templates.filters.update(filters, cell_html=cache(self._cell_html))

    def _cell_html(self, style: object, varies: bool) -> object:
        return vars(self.templates.get_template("parts.html").module)["cell_html"](style, varies)

    def page(self, path: str, template: str, **values: Any) -> None:
        text = self.templates.get_template(template).render(root="../" * path.count("/"), path=path, **values)
        (self.folder / path).write_text(printable(self.local_paths.hidden(text)), encoding="utf-8")

    def data(self, name: str, value: object) -> Path:
        """Write data as a script, since a page opened from disk may not fetch. Browsers parse JSON text fastest."""
        text = self.local_paths.hidden(to_json(value, inf_nan_mode="strings").decode())
        path = self.folder / "data" / f"{name}.js"
        path.write_text(f'provide("{name}",{json.dumps(text)})\n', encoding="ascii")
        return path


class Numbering(dict[Any, int]):
    """Numbers values in the order of their first use, so that a data file holds each value only once."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


class LogStore:
    """Keeps each distinct log in a temporary file while the site is written."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._spooled: dict[bytes, str] = {}

    def save(self, log: str) -> str:
        """Save a log in the temporary file, and return a short key for it."""
        if len(log) > _LOG_LIMIT:
            log = clip(log[at : at + PART_LIMIT].encode(errors="replace") for at in range(0, len(log), PART_LIMIT))
        data = log.encode(errors="replace")
        digest = hashlib.blake2b(data, digest_size=12).digest()
        if digest not in self._spooled:
            self._spooled[digest] = f"{self._spool.seek(0, 2)}:{self._spool.write(data)}"
        return self._spooled[digest]

    def read(self, key: str) -> bytes:
        start, length = map(int, key.split(":"))
        self._spool.seek(start)
        return self._spool.read(length)


class LogFiles:
    """Publishes the logs of some cells, each distinct log once. `numbers` yields a number for each data file."""

    def __init__(self, logs: LogStore, writer: SiteWriter, numbers: Iterator[int]) -> None:
        self._logs, self._writer, self._numbers = logs, writer, numbers
        self._published: dict[str, tuple[int, int]] = {}
        self._pending: list[str] = []
        self._pending_bytes = 0
        self._number = next(numbers)
        self.written: list[Path] = []

    def publish(self, key: str) -> tuple[int, int]:
        """Return the number of the data file that will hold a log, and the log's index in that file."""
        if key not in self._published:
            log = self._logs.read(key)
            self._published[key] = self._number, len(self._pending)
            self._pending.append(printable(log.decode()))
            self._pending_bytes += len(log)
            if self._pending_bytes > _LOG_FILE_BYTES:
                self.flush()
        return self._published[key]

    def flush(self) -> None:
        if self._pending:
            self.written.append(self._writer.data(f"logs-{self._number}", self._pending))
            self._pending, self._pending_bytes, self._number = [], 0, next(self._numbers)
