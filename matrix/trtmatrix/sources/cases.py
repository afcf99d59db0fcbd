"""How a case becomes exports: one for each variant, opset and exporter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from trtmatrix.config.case import Variant
from trtmatrix.config.entries import Exporter
from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments import host_errors
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import Export, Manifest
from trtmatrix.export.service import TASK_SECONDS, ExportService, case_timeout_fields
from trtmatrix.files import code_digest, digest, file_digest
from trtmatrix.sources.exporter_call import ExporterCall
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
        form = self.variant.form
        # A key that a later release added must not make every stored case look edited.
        left_out = {"description", "workaround", *(() if form.requirements else ["requirements"])}
        spec = form.model_dump(mode="json", exclude=left_out) | {"opset": self.opset}
        # Not case.toml, whose expectations change nothing here. The keys that matter are in `spec`. The paths count,
        # since the same case in another checkout may import other files.
        files = sorted(path for path in self.variant.case.folder.rglob("*") if _is_source(path))
        key: list[object] = [spec, [(path, file_digest(path)) for path in files]]
        exporter = self.exporter and _with_requirements(self.exporter, form.requirements)

        def fill(folder: Path) -> Manifest:
            made = (
                self._export(exporter, export_service, spec, folder)
                if exporter
                else self._build_graph(export_service, spec, folder)
            )
            return self._with_source(made, spec, files)

        if exporter and (reason := self._skip_reason(exporter, export_service)):
            verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.EXPORT, message=reason)
            versions = {"torch": exporter.version} if exporter.version else {}
            return Export.without_file(self.label, verdict, mode=exporter.mode, versions=versions)
        key.append(self._required_versions(exporter, export_service))
        key += [export_service.exporter_fingerprint(exporter)] if exporter else []
        return export_service.get_or_create(self.label, key, fill)

    @property
    def _path(self) -> str:
        return str(self.variant.case.folder / self.variant.form.model)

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
        manifest = export_service.finalize(self.label, folder, export_graph_case, own.timeout, **request)
        cause = manifest.facts.verdict.message.removeprefix("error in the case: ")
        if not cause.startswith(ModuleNotFoundError.__name__):
            return manifest
        verdict = manifest.facts.verdict.model_copy(update=_missing_package(cause, None))
        return Export.without_file(self.label, verdict).manifest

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
        def finish(result: ExportReply, eager_file: Path) -> Manifest:
            from trtmatrix.export.tasks import finalize_torch_case

            slots = [result.samples, result.outputs, result.other_outputs]
            return export_service.finalize(
                self.label, folder, finalize_torch_case, spec=spec, eager_file=str(eager_file), slots=slots
            )

        def explain(attempt: Attempt, result: ExportReply | None) -> dict[str, Any]:
            if result is None:
                return case_timeout_fields(attempt)
            if result.status == ExportStatus.MISSING_PACKAGE:
                return _missing_package(attempt.message, exporter)
            advice = "Fix the case, or set `torch` in case.toml to the releases that can run it."
            return {"message": f"error in the case: {attempt.message}", "advice": advice}

        form, cases = self.variant.form, self.variant.case.folder.parent
        request = {"path": self._path, "form": spec, "opset": self.opset, "mode": exporter.mode}
        call = ExporterCall(
            self.label, exporter, exporter_tasks.export, request, cases, form.timeout, explain, form.triggers
        )
        return call.make(export_service, folder, finish)

    def _required_versions(self, exporter: Exporter | None, export_service: ExportService) -> dict[str, str]:
        """Look for the requirements in a Python that trtmatrix did not install, and so must not change."""
        wanted = [each for each in map(Requirement, self.variant.form.requirements) if _applies(each)]
        if not wanted or (exporter and exporter.kind != "interpreter"):
            return {}
        names = [each.name for each in wanted]
        if exporter is None:
            found = exporter_tasks.installed_versions(names)
        else:
            with export_service.exporter_worker(exporter, self.variant.case.folder.parent) as worker:
                reply = worker.call(exporter_tasks.installed_versions, TASK_SECONDS, names=names)
            if reply.ending != "reply":
                raise host_errors.as_error(host_errors.verdict_without_reply(reply), "its packages cannot be listed")
            found = reply.value
        for each in wanted:
            if each.name not in found or not each.specifier.contains(found[each.name], prereleases=True):
                cause = f"has {each.name} {found[each.name]}" if each.name in found else "lacks it"
                message = f"the case needs {each}, and {_environment_name(exporter)} {cause}"
                raise HostError(message, advice="Install it there.")
        return found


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


def _with_requirements(exporter: Exporter, requirements: Sequence[str]) -> Exporter:
    """Return an environment of its own, so that one case's packages cannot change the exports of another."""
    if not requirements or exporter.kind == "interpreter":
        return exporter
    name = f"{exporter.name} with {', '.join(requirements)}"
    return exporter.model_copy(update={"name": name, "pip": (*exporter.pip, *requirements)})


def _applies(requirement: Requirement) -> bool:
    return requirement.marker is None or requirement.marker.evaluate()


def _environment_name(exporter: Exporter | None) -> str:
    return f"the exporter {exporter.name}" if exporter else "the Python that runs trtmatrix"


def _missing_package(cause: str, exporter: Exporter | None) -> dict[str, Any]:
    """Return the fields of the verdict."""
    is_ours = exporter is not None and exporter.kind != "interpreter"
    advice = "List its package under `requirements` in case.toml." if is_ours else "Install its package there."
    return {"message": f"error in the case: {cause} in {_environment_name(exporter)}", "advice": advice}


def _is_source(path: Path) -> bool:
    return path.is_file() and path.name != "case.toml" and path.suffix not in (".pyc", ".md") and path.name[0] != "."
