"""Keeps each cell's timing cache between builds. Cells share no cache, so their order changes no engine."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trtmatrix.config.entries import Target
from trtmatrix.environments.connection import Worker
from trtmatrix.export.manifest import Export
from trtmatrix.files import digest, replacing
from trtmatrix.store.records import Observed
from trtmatrix.worker.channel import TIMING_CACHE_FILE

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def timing_cache_file(exports: Path, target: Target, observed: Observed, export: Export) -> Path | None:
    """Return the path of the cell's timing cache, if it has one. It is among the exports, for `trtmatrix clean`."""
    settings = target.settings.overlaid(export.workload.settings)
    if not settings.timing_cache:
        return None
    key = digest(export.label.model_dump(), target.column, observed.model_dump(), settings.changed())
    return exports / f"timings-{key}" / TIMING_CACHE_FILE


@contextmanager
def borrowed_timing_cache(kept: Path | None, worker: Worker) -> Iterator[None]:
    """Put the cache where the worker looks for it, and keep what the worker leaves there."""
    if kept is None:
        yield
        return
    lent = worker.scratch / TIMING_CACHE_FILE
    lent.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        stored = kept.read_bytes()
        timings = stored[_CHECKSUM_BYTES:]
        if stored == _with_checksum(timings):  # A damaged cache could crash the builder, and the model would be blamed.
            lent.write_bytes(timings)
    yield
    if worker.is_alive and lent.exists():  # A worker that died may have been writing it.
        with replacing(kept) as draft:
            draft.write_bytes(_with_checksum(lent.read_bytes()))


def _with_checksum(timings: bytes) -> bytes:
    return hashlib.sha256(timings).digest() + timings
