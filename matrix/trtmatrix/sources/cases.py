"""How a case becomes exports: one for each variant, opset and exporter."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtmatrix.config.case import Variant
from trtmatrix.config.entries import Exporter
from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments import host_errors
from trtmatrix.export.manifest import Export, Manifest
from trtmatrix.export.service import SERVICE_SECONDS, ExportService, fingerprints, slow_case
from trtmatrix.files import code_digest, digest, file_digest
from trtmatrix.store.records import ModelId
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import in_range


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
        form = self.variant.form.model_dump(mode="json", exclude={"description", "workaround"}) | {"opset": self.opset}
        # Not case.toml, whose expectations change nothing here. The keys that matter are in `form`. The paths count,
        # since the same case in another checkout may import other files.
        files = sorted(path for path in self.variant.case.folder.rglob("*") if _is_source(path))
        key: list[object] = [form, [(path, file_digest(path)) for path in files]]
        exporter = self.exporter

        def fill(folder: Path) -> Manifest:
            made = (
                self._export(exporter, export_service, form, folder)
                if exporter
                else self._build_graph(export_service, form, folder)
            )
            return self._with_source(made, form, files)

        if exporter is None:
            return export_service.cached(self.label, key, fill)
        if reason := self._impossibility(exporter, export_service):
            verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.EXPORT, message=reason)
            versions = {"torch": exporter.version} if exporter.version else {}
            return Export.without_file(self.label, verdict, mode=exporter.mode, versions=versions)
        key.append(export_service.exporter_fingerprint(exporter))
        return export_service.cached(self.label, key, fill)

    @property
    def _path(self) -> str:
        return str(self.variant.case.folder / self.variant.form.model)

    def _seconds(self, stage: Stage | None) -> float:
        """The case's own code runs before the first stage. A limit meant for TensorRT must not fail a slow exporter."""
        return self.variant.form.timeout if stage is None else max(self.variant.form.timeout, SERVICE_SECONDS)

    def _with_source(self, manifest: Manifest, form: dict[str, Any], files: Sequence[Path]) -> Manifest:
        """Fingerprint the case's definition, which is the same in every checkout."""
        own = [(path.name, file_digest(path)) for path in files]
        imported = sorted(known for path, known in manifest.sources.items() if Path(path) not in files)
        source = digest(form, own, imported, code_digest("worker/weights.py", "worker/draw.py"))
        return manifest.model_copy(update={"facts": manifest.facts.model_copy(update={"source": source})})

    def _build_graph(self, export_service: ExportService, form: dict[str, Any], folder: Path) -> Manifest:
        function = "trtmatrix.export.tasks:export_graph_case"
        manifest = export_service.finalize(
            self.label, folder, function, self.variant.form.timeout, path=self._path, form=form
        )
        verdict = manifest.facts.verdict
        if self.opset == self.variant.form.opset or not re.search("not valid ONNX|opset-version", verdict.message):
            return manifest
        message = f"the graph does not exist at opset {self.opset}"
        skipped = Attempt(outcome=Outcome.SKIPPED, stage=Stage.EXPORT, message=message, log=verdict.log)
        return Export.without_file(self.label, skipped).manifest

    def _impossibility(self, exporter: Exporter, export_service: ExportService) -> str:
        if not in_range(str(self.opset), exporter.opsets):
            return f"{exporter.name} writes opsets {exporter.opsets}, not {self.opset}"
        needed = self.variant.form.torch
        if needed and not in_range(export_service.exporter_versions(exporter)["torch"], needed):
            return f"the model needs torch {needed}"
        return ""

    def _export(
        self, exporter: Exporter, export_service: ExportService, form: dict[str, Any], folder: Path
    ) -> Manifest:
        eager_file = folder / "eager.bin"
        attempt, reply = self._run_exporter(exporter, export_service, form, folder)
        if attempt.outcome in (Outcome.CRASH, Outcome.TIMEOUT):  # Confirmed in a fresh worker.
            attempt, reply = self._run_exporter(exporter, export_service, form, folder)
        if attempt.outcome is Outcome.PASS:
            slots = {group: reply[group] for group in ("samples", "outputs", "other_outputs")}
            function = "trtmatrix.export.tasks:finalize_torch_case"
            manifest = export_service.finalize(
                self.label, folder, function, form=form, eager_file=str(eager_file), slots=slots
            )
            later = manifest.facts.verdict
            log = attempt.log + later.log if later.log else ""
            attempt = later.model_copy(update={"seconds": attempt.seconds | later.seconds, "log": log})
        else:
            manifest = Export.without_file(self.label, attempt, triggers=self.variant.form.triggers).manifest
        eager_file.unlink(missing_ok=True)
        observed = {"verdict": attempt, "mode": exporter.mode, "versions": export_service.exporter_versions(exporter)}
        # A crash leaves no list of the files that the case imported, so there is no telling when it is mended.
        kept = {"sources": fingerprints(reply.get("sources", ())), "is_final": manifest.is_final and bool(reply)}
        return manifest.model_copy(update={"facts": manifest.facts.model_copy(update=observed), **kept})

    def _run_exporter(
        self, exporter: Exporter, export_service: ExportService, form: dict[str, Any], folder: Path
    ) -> tuple[Attempt, dict[str, Any]]:
        with export_service.exporter(exporter, self.variant.case.folder.parent) as worker:
            written = worker.scratch / "export"
            shutil.rmtree(written, ignore_errors=True)
            written.mkdir()
            request = {"path": self._path, "form": form, "opset": self.opset, "mode": exporter.mode}
            exchange = worker.call(".exporter:export", self._seconds, folder=str(written), **request)
            reply = exchange.value or {}
            if exchange.ending == "timeout" and exchange.stage is None:
                attempt = host_errors.verdict_without_reply(exchange)
                attempt = attempt.model_copy(update=slow_case(attempt))
            elif exchange.ending != "reply":
                attempt = host_errors.verdict_without_reply(exchange)
            elif "broken_case" in reply:
                message = f"error in the case: {worker.scrub(reply['broken_case'])}"
                advice = "Mend the case, or set `torch` in case.toml to the releases that can run it."
                attempt = host_errors.attempt_from(exchange, Outcome.ERROR, message=message, advice=advice)
            elif "rejected" in reply:
                attempt = host_errors.attempt_from(exchange, Outcome.FAIL, message=worker.scrub(reply["rejected"]))
            else:
                attempt = host_errors.attempt_from(exchange, Outcome.PASS)
                for path in written.iterdir():
                    shutil.move(path, folder)
        return host_errors.reclassify(attempt, [*exporter.signs, *export_service.signs], has_gpu=True), reply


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
