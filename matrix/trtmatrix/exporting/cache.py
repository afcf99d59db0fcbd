"""The cache of exports, shared by every run on this host."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trtmatrix.errors import InputError
from trtmatrix.exporting.export import Export
from trtmatrix.files import cache_dir, file_digest


class ExportCache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or cache_dir() / "exports"

    def find(self, key: str) -> Export | None:
        """Return the export, if it is whole and the files that its case imported are unchanged."""
        try:
            export = Export.load(self.root / key)
            sources = export.manifest.sources.items()
            if not export.manifest.is_final or any(file_digest(Path(path)) != known for path, known in sources):
                return None
            os.utime(export.folder)  # `trtmatrix clean` goes by this.
        except (InputError, OSError):
            return None
        return export

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Give an empty folder to fill, and remove it afterwards unless `keep` has taken it."""
        folder = self.root / f".draft-{uuid.uuid4().hex}"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def keep(self, draft: Path, key: str) -> Export:
        """Put a finished draft in place. If another run was quicker, its export stands, since it may be in use."""
        if found := self.find(key):
            return found
        try:
            draft.rename(self.root / key)
        except OSError:
            if found := self.find(key):
                return found
            with self.draft() as outdated, suppress(FileNotFoundError):
                (self.root / key).rename(outdated)
            draft.rename(self.root / key)
        return Export.load(self.root / key)
