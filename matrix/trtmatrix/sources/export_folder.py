"""Writes and reads a folder of exports, which can be copied to a host that has no torch."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from trtmatrix.config.case import CaseFile, stored_case
from trtmatrix.environments.host_errors import as_attempt
from trtmatrix.errors import HostError, InputError, StoppedError
from trtmatrix.export.cache import ExportCache
from trtmatrix.export.manifest import MANIFEST, Export, write_manifest
from trtmatrix.export.service import ExportService, ModelSource, activity_subject
from trtmatrix.files import digest
from trtmatrix.tempfiles import discard

#: The case file, so that expectations apply on a host that lacks the case.
_CASE = "case.json"


def export_all(
    model_sources: Sequence[ModelSource], cases: Mapping[str, CaseFile], export_service: ExportService, root: Path
) -> list[Export]:
    """Make each export and copy it into `root`. If the run is stopped, the rest are left out."""

    def make(model_source: ModelSource) -> Export | None:
        try:
            export_service.control.check()
            with export_service.control.working_on(activity_subject(model_source.label)):
                export = model_source.make(export_service)
        except HostError as error:
            export = Export.without_file(model_source.label, as_attempt(error))
        except StoppedError:
            return None
        write_export_folder(export, cases.get(export.label.case), root)
        return export

    _remove_outdated(cases, root)
    with ThreadPoolExecutor(export_service.jobs) as threads:
        return list(filter(None, threads.map(make, model_sources)))


def _remove_outdated(cases: Mapping[str, CaseFile], root: Path) -> None:
    """Remove the exports of these cases that were made from another case file, such as one with another opset."""
    current = {name: file.model_dump_json(exclude_unset=True).encode() for name, file in cases.items()}
    for stored in root.glob(f"[!.]*/{_CASE}"):
        with suppress(InputError):
            name = Export.load(stored.parent).label.case
            if name in current and stored.read_bytes() != current[name]:
                discard(stored.parent)


def write_export_folder(export: Export, case: CaseFile | None, root: Path) -> Path:
    """Copy an export into `root`, in place of an earlier one of the same cell."""
    label = export.label
    words = (label.case, label.variant, label.exporter, label.opset and f"opset{label.opset}")
    stem = re.sub(r"[^\w.+-]+", "_", "--".join(word for word in words if word))[:150]
    destination = root / f"{stem}--{digest(label.model_dump())[:6]}"
    with ExportCache(root).draft() as draft:
        if export.manifest.workload is not None:
            shutil.copytree(export.folder, draft, dirs_exist_ok=True)
        if case is not None:
            (draft / _CASE).write_text(case.model_dump_json(exclude_unset=True), encoding="utf-8")
        write_manifest(draft, export.manifest.model_copy(update={"sources": {}}))
        with suppress(FileNotFoundError):
            discard(destination)
        draft.rename(destination)
    return destination


def read_export_folder(root: Path) -> tuple[list[Export], Mapping[str, CaseFile]]:
    """Return the exports in `root`, and their case files."""
    exports = [Export.load(path.parent) for path in sorted(root.resolve().glob(f"[!.]*/{MANIFEST}"))]
    if not exports:
        raise InputError(f"There are no exports in {root}. Make them with `trtmatrix export --output {root}`.")
    files = {export.label.case: export.folder / _CASE for export in exports}
    try:
        return exports, {name: stored_case(json.loads(p.read_bytes())) for name, p in files.items() if p.exists()}
    except ValueError:
        raise InputError(f"A {_CASE} in {root} is damaged. Export it again.") from None
