"""Takes data files and computed values over from the previous site, if what they were computed from has not changed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter

from trtmatrix.files import digest

_Model = TypeVar("_Model", bound=BaseModel)

_LIST = ".parts.json"
#: By the fingerprint of a part's inputs: the path, size and modification time of each of its files.
_Parts = dict[str, list[tuple[str, int, int]]]


class SiteCache:
    """A part is a group of files that are written together. A page cannot be one, since it has the site's date."""

    def __init__(self, folder: Path, previous: Path | None = None, code: str = "") -> None:
        """`code` is a fingerprint of the code that writes the site."""
        self._folder, self._previous, self._code = folder, previous or folder, code
        self._old: _Parts = {}
        self._new: _Parts = {}
        with suppress(OSError, ValueError):
            self._old = TypeAdapter(_Parts).validate_json((self._previous / _LIST).read_bytes())

    def write(self, inputs: object, write: Callable[[], Iterable[Path]]) -> None:
        """Call `write`, which returns the files that it wrote, unless the previous site has those for these `inputs`.

        `inputs` are JSON-like values. They must identify the part, and cover everything that `write` reads.
        """
        key = digest(self._code, inputs)
        if key in self._old and self._link(self._old[key]):
            self._new[key] = self._old[key]
        else:
            self._new[key] = [_describe(self._folder, str(path.relative_to(self._folder))) for path in write()]

    def value(self, name: str, inputs: object, kind: type[_Model], compute: Callable[[], _Model]) -> _Model:
        """Like `write`, for a value that takes long to compute. It is kept in a hidden file of the site."""
        path = self._folder / f".{name}.json"

        def write() -> list[Path]:
            path.write_text(compute().model_dump_json(), encoding="utf-8")
            return [path]

        self.write([name, inputs], write)
        return kind.model_validate_json(path.read_bytes())

    def finish(self) -> None:
        (self._folder / _LIST).write_bytes(TypeAdapter(_Parts).dump_json(self._new))

    def _link(self, files: list[tuple[str, int, int]]) -> bool:
        linked = []
        with suppress(OSError):  # A file is gone, or the file system has no hard links.
            if all(_describe(self._previous, file[0]) == file for file in files):
                for name, _, _ in files:
                    os.link(self._previous / name, self._folder / name)
                    linked.append(self._folder / name)
                return True
        for path in linked:  # Otherwise writing them again would change the previous site.
            path.unlink()
        return False


def _describe(folder: Path, name: str) -> tuple[str, int, int]:
    stat = (folder / name).stat()
    return name, stat.st_size, stat.st_mtime_ns
