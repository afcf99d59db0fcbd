"""Runs one torch export in an exporter's worker and completes it. Cases and users' modules share this."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtmatrix.config.entries import Exporter
from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments import host_errors
from trtmatrix.export.manifest import Export, Manifest, file_digests
from trtmatrix.export.service import TASK_SECONDS, ExportService
from trtmatrix.store.records import ModelId
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker.exporter import ExportReply, ExportStatus

#: Completes an export from the worker's reply, and the file that holds the inputs and PyTorch's outputs.
Finish = Callable[[ExportReply, Path], Manifest]


@dataclass(frozen=True)
class ExporterCall:
    label: ModelId
    exporter: Exporter
    #: A function of `worker.exporter`, and its arguments apart from the folder to write to.
    function: Callable[..., ExportReply]
    request: Mapping[str, Any]
    #: The folder that the worker must be able to read.
    reads: Path
    #: The time limit for the model's own code.
    timeout: float
    #: Returns the verdict's message and advice if the model's own code is at fault. Without a reply, it did not finish.
    explain: Callable[[Attempt, ExportReply | None], dict[str, Any]]
    triggers: tuple[str, ...] = ()

    def make(self, export_service: ExportService, folder: Path, finish: Finish) -> Manifest:
        eager_file = folder / "eager.bin"
        attempt, result = self._run(export_service, folder)
        if attempt.outcome in (Outcome.CRASH, Outcome.TIMEOUT):  # Confirmed in a fresh worker.
            attempt, result = self._run(export_service, folder)
        if result and attempt.outcome is Outcome.PASS:
            manifest = finish(result, eager_file)
            later = manifest.facts.verdict
            log = attempt.log + later.log if later.log else ""
            attempt = later.model_copy(update={"seconds": attempt.seconds | later.seconds, "log": log})
        else:
            manifest = Export.without_file(self.label, attempt, triggers=self.triggers).manifest
        eager_file.unlink(missing_ok=True)
        versions = export_service.exporter_versions(self.exporter)
        observed = {"verdict": attempt, "mode": self.request["mode"], "versions": versions}
        # A crash leaves no list of the files that the case imported, so there is no telling when it is fixed.
        kept = {
            "sources": file_digests(result.sources if result else ()),
            "is_final": manifest.is_final and bool(result),
        }
        return manifest.model_copy(update={"facts": manifest.facts.model_copy(update=observed), **kept})

    def _seconds(self, stage: Stage | None) -> float:
        """The model's own code runs before the first stage. A limit meant for TensorRT must not fail an exporter."""
        return self.timeout if stage is None else max(self.timeout, TASK_SECONDS)

    def _run(self, export_service: ExportService, folder: Path) -> tuple[Attempt, ExportReply | None]:
        with export_service.exporter_worker(self.exporter, self.reads) as worker:
            written = worker.scratch / "export"
            shutil.rmtree(written, ignore_errors=True)
            written.mkdir()
            export_service.control.step("exporting it")
            reply = worker.call(self.function, self._seconds, folder=str(written), **self.request)
            result = ExportReply(*reply.value) if reply.ending == "reply" else None
            if result is None:
                attempt = host_errors.verdict_without_reply(reply)
                if reply.ending == "timeout" and reply.stage is None:
                    attempt = attempt.model_copy(update=self.explain(attempt, None))
            elif result.status == ExportStatus.DONE:
                attempt = host_errors.attempt_from(reply, Outcome.PASS)
                for path in written.iterdir():
                    shutil.move(path, folder)
            else:
                said = {"message": worker.scrub(result.message), "notes": tuple(map(worker.scrub, result.notes))}
                is_rejected = result.status == ExportStatus.REJECTED
                attempt = host_errors.attempt_from(reply, Outcome.FAIL if is_rejected else Outcome.ERROR, **said)
                attempt = attempt if is_rejected else attempt.model_copy(update=self.explain(attempt, result))
        if result and result.status == ExportStatus.MISSING_PACKAGE:  # An error pattern would give vaguer advice.
            return attempt, result
        return host_errors.reclassify(attempt, [*self.exporter.signs, *export_service.signs], has_gpu=True), result
