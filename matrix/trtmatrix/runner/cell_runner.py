"""Runs single cells on demand and stores nothing, for searches that decide each step from the last."""

from __future__ import annotations

from dataclasses import replace

from trtmatrix.config.entries import Settings
from trtmatrix.export.manifest import Export


def with_settings(export: Export, settings: Settings) -> Export:
    workload = export.workload.model_copy(update={"settings": settings})
    return replace(export, manifest=export.manifest.model_copy(update={"workload": workload}))
