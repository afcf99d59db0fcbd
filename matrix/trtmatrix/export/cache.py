"""The cache of exports, shared by every run on this host."""

from __future__ import annotations

import errno
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trtmatrix.errors import InputError
from trtmatrix.export.manifest import Export
from trtmatrix.files import cache_dir, file_digest
from trtmatrix.tempfiles import discard, sweep, temporary_path


class ExportCache:
    """A key has a folder for each state of the files that its case imported, since a run may still use an old one."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root or cache_dir() / "exports"
        sweep(self.root)

    def find(self, key: str) -> Export | None:
        """Return the export, if it is complete and the files that its case imported are unchanged."""
        for folder in itertools.takewhile(Path.exists, self._folders(key)):
            if (export := _load_if_final(folder)) and _is_current(export):
                with suppress(OSError):
                    os.utime(folder)  # `trtmatrix clean` goes by this.
                    return export
        return None

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Give an empty folder to fill, and remove it afterwards unless `keep` has taken it."""
        folder = temporary_path(self.root, ".draft-")
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def keep(self, draft: Path, key: str) -> Export:
        """Put a finished draft in place. If another run was quicker, its export is kept, since it may be in use."""
        manifest = Export.load(draft).manifest
        folders = self._folders(key)
        folder = next(folders)
        while True:
            try:
                return Export(draft.rename(folder), manifest)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
            if (found := _load_if_final(folder)) is None:
                with suppress(FileNotFoundError):
                    discard(folder)
            elif _is_current(found):
                return found
            else:
                folder = next(folders)

    def _folders(self, key: str) -> Iterator[Path]:
        return (self.root / (f"{key}.{number}" if number else key) for number in itertools.count())


def _load_if_final(folder: Path) -> Export | None:
    """Return the export in a folder, unless it is damaged or meant to be made again."""
    try:
        export = Export.load(folder)
    except InputError:
        return None
    return export if export.manifest.is_final else None


def _is_current(export: Export) -> bool:
    try:
        return all(file_digest(Path(path)) == known for path, known in export.manifest.sources.items())
    except OSError:
        return False
