"""How a case becomes exports: one for each variant, opset and exporter."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtmatrix.config.case import Variant
from trtmatrix.config.entries import Exporter
from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments import host_errors
from trtmatrix.export.manifest import Export, Manifest, file_digests
from trtmatrix.export.service import TASK_SECONDS, ExportService, case_timeout_fields
from trtmatrix.files import code_digest, digest, file_digest
from trtmatrix.store.records import ModelId
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import in_range
from trtmatrix.worker import exporter as exporter_tasks
from trtmatrix.worker.exporter import ExportReply, ExportStatus


@dataclass(frozen=True)
class CaseSource:
    variant: Variant
    opset: int
    #: None for a case that builds its own graph.
    exporter: Exporter | None

    @property
    def label(self) -> ModelId:
        return ModelId(
            case=self.variant.case.name,
            variant=self.variant.name,
            opset=self.opset,
            precision=self.variant.form.precision,
            exporter=self.exporter.name if self.exporter else None,
        )

    def make(self, export_service: ExportService) -> Export:
        spec = self.variant.form.model_dump(mode="json", exclude={"description", "workaround"}) | {"opset": self.opset}
        # Not case.toml, whose expectations change nothing here. The keys that matter are in `spec`. The paths count,
        # since the same case in another checkout may import other files.
        files = sorted(path for path in self.variant.case.folder.rglob("*") if _is_source(path))
        key: list[object] = [spec, [(path, file_digest(path)) for path in files]]
        exporter = self.exporter

        def fill(folder: Path) -> Manifest:
            made = (
                self._export(exporter, export_service, spec, folder)
                if exporter
                else self._build_graph(export_service, spec, folder)
            )
            return self._with_source(made, spec, files)

        if exporter is None:
            return export_service.get_or_create(self.label, key, fill)
        if reason := self._skip_reason(exporter, export_service):
            verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.EXPORT, message=reason)
            versions = {"torch": exporter.version} if exporter.version else {}
            return Export.without_file(self.label, verdict, mode=exporter.mode, versions=versions)
        key.append(export_service.exporter_fingerprint(exporter))
        return export_service.get_or_create(self.label, key, fill)

    @property
    def _path(self) -> str:
        return str(self.variant.case.folder / self.variant.form.model)

    def _seconds(self, stage: Stage | None) -> float:
        """The case's own code runs before the first stage. A limit meant for TensorRT must not fail a slow exporter."""
        return self.variant.form.timeout if stage is None else max(self.variant.form.timeout, TASK_SECONDS)

    def _with_source(self, manifest: Manifest, spec: dict[str, Any], files: Sequence[Path]) -> Manifest:
        """Fingerprint the case's definition, which is the same in every checkout."""
        own = [(path.name, file_digest(path)) for path in files]
        imported = sorted(known for path, known in manifest.sources.items() if Path(path) not in files)
        source = digest(spec, own, imported, code_digest("worker/weights.py", "worker/draw.py"))
        return manifest.model_copy(update={"facts": manifest.facts.model_copy(update={"source": source})})

    def _build_graph(self, export_service: ExportService, spec: dict[str, Any], folder: Path) -> Manifest:
        from trtmatrix.export.tasks import export_graph_case

        own = self.variant.form
        request: dict[str, Any] = {"path": self._path, "spec": spec, "is_own_opset": self.opset == own.opset}
        return export_service.finalize(self.label, folder, export_graph_case, own.timeout, **request)

    def _skip_reason(self, exporter: Exporter, export_service: ExportService) -> str:
        if not in_range(str(self.opset), exporter.opsets):
            return f"{exporter.name} writes opsets {exporter.opsets}, not {self.opset}"
        needed = self.variant.form.torch
        if needed and not in_range(export_service.exporter_versions(exporter)["torch"], needed):
            return f"the model needs torch {needed}"
        return ""

    def _export(
        self, exporter: Exporter, export_service: ExportService, spec: dict[str, Any], folder: Path
    ) -> Manifest:
        eager_file = folder / "eager.bin"
        attempt, result = self._run_exporter(exporter, export_service, spec, folder)
        if attempt.outcome in (Outcome.CRASH, Outcome.TIMEOUT):  # Confirmed in a fresh worker.
            attempt, result = self._run_exporter(exporter, export_service, spec, folder)
        if result and attempt.outcome is Outcome.PASS:
            from trtmatrix.export.tasks import finalize_torch_case

            slots = [result.samples, result.outputs, result.other_outputs]
            manifest = export_service.finalize(
                self.label, folder, finalize_torch_case, spec=spec, eager_file=str(eager_file), slots=slots
            )
            later = manifest.facts.verdict
            log = attempt.log + later.log if later.log else ""
            attempt = later.model_copy(update={"seconds": attempt.seconds | later.seconds, "log": log})
        else:
            manifest = Export.without_file(self.label, attempt, triggers=self.variant.form.triggers).manifest
        eager_file.unlink(missing_ok=True)
        observed = {"verdict": attempt, "mode": exporter.mode, "versions": export_service.exporter_versions(exporter)}
        # A crash leaves no list of the files that the case imported, so there is no telling when it is fixed.
        kept = {
            "sources": file_digests(result.sources if result else ()),
            "is_final": manifest.is_final and bool(result),
        }
        return manifest.model_copy(update={"facts": manifest.facts.model_copy(update=observed), **kept})

    def _run_exporter(
        self, exporter: Exporter, export_service: ExportService, spec: dict[str, Any], folder: Path
    ) -> tuple[Attempt, ExportReply | None]:
        with export_service.exporter_worker(exporter, self.variant.case.folder.parent) as worker:
            written = worker.scratch / "export"
            shutil.rmtree(written, ignore_errors=True)
            written.mkdir()
            request = {"path": self._path, "form": spec, "opset": self.opset, "mode": exporter.mode}
            reply = worker.call(exporter_tasks.export, self._seconds, folder=str(written), **request)
            result = ExportReply(*reply.value) if reply.ending == "reply" else None
            if reply.ending == "timeout" and reply.stage is None:
                attempt = host_errors.verdict_without_reply(reply)
                attempt = attempt.model_copy(update=case_timeout_fields(attempt))
            elif result is None:
                attempt = host_errors.verdict_without_reply(reply)
            elif result.status == ExportStatus.BROKEN_CASE:
                message = f"error in the case: {worker.scrub(result.message)}"
                advice = "Fix the case, or set `torch` in case.toml to the releases that can run it."
                attempt = host_errors.attempt_from(reply, Outcome.ERROR, message=message, advice=advice)
            elif result.status == ExportStatus.REJECTED:
                attempt = host_errors.attempt_from(reply, Outcome.FAIL, message=worker.scrub(result.message))
            else:
                attempt = host_errors.attempt_from(reply, Outcome.PASS)
                for path in written.iterdir():
                    shutil.move(path, folder)
        return host_errors.reclassify(attempt, [*exporter.signs, *export_service.signs], has_gpu=True), result


def case_sources(
    variants: Sequence[Variant], exporters: Sequence[Exporter], opsets: Sequence[int] = ()
) -> list[CaseSource]:
    """Return the graphs first, then each exporter's work together, so that few workers are needed at a time."""
    return [
        CaseSource(variant, opset, exporter)
        for exporter in (None, *exporters)
        for variant in variants
        if (variant.form.kind == "onnx") == (exporter is None)
        for opset in dict.fromkeys(opsets or [variant.form.opset])
    ]


def _is_source(path: Path) -> bool:
    return path.is_file() and path.name != "case.toml" and path.suffix not in (".pyc", ".md") and path.name[0] != "."
