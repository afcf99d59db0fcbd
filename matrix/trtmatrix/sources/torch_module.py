"""How a user's torch module becomes exports: one for each exporter and opset.

Every command loads the module and runs it once. The fingerprint of that run is the key of the cached exports.
"""

from __future__ import annotations

import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtmatrix.config.entries import Exporter
from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments import host_errors
from trtmatrix.errors import HostError, InputError
from trtmatrix.export.manifest import Export, Manifest
from trtmatrix.export.service import ExportService
from trtmatrix.files import code_digest
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.exporter_call import ExporterCall
from trtmatrix.sources.module_exporters import default_opsets, environment_name, opset_problem
from trtmatrix.sources.module_spec import ModuleSpec, module_names
from trtmatrix.sources.onnx_file import build_precision
from trtmatrix.store.records import ModelId
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker import exporter as exporter_tasks
from trtmatrix.worker.exporter import ExportReply, ExportStatus, ModuleInfo

_UNREPEATABLE = "The weights or the inputs differ each time the function is called, so each export has its own."


@dataclass(frozen=True)
class ModuleSource:
    label: ModelId
    spec: ModuleSpec
    exporter: Exporter
    check_options: CheckOptions
    info: ModuleInfo
    #: Sentences about options and exporters that could not be applied.
    remarks: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        """The user's files that the export depends on."""
        return (self.spec.file, *map(Path, (*self.info.files, *self.check_options.inputs)))

    @property
    def path(self) -> Path:
        return self.spec.argument

    def make(self, export_service: ExportService) -> Export:
        if self.info.problem:
            verdict = Attempt(outcome=Outcome.ERROR, message=self.info.problem)
            return Export.without_file(self.label, verdict, mode=self.exporter.mode)
        if reason := opset_problem(self.exporter, self.info, self.label.opset or 0):
            verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.EXPORT, message=reason)
            return Export.without_file(self.label, verdict, mode=self.exporter.mode)
        environment = export_service.exporter_fingerprint(self.exporter)
        key = [self.info, self.check_options.model_dump(mode="json"), environment, code_digest("sources/*.py")]
        return export_service.get_or_create(self.label, key, lambda folder: self._export(export_service, folder))

    def _export(self, export_service: ExportService, folder: Path) -> Manifest:
        options, mode = self.check_options, self.exporter.mode

        def finish(result: ExportReply, eager_file: Path) -> Manifest:
            from trtmatrix.sources.module_tasks import finalize_module

            made = export_service.finalize(
                self.label,
                folder,
                finalize_module,
                check_options=options.model_dump(mode="json"),
                info=self.info._replace(notes=[*self.info.notes, *result.notes]),
                eager_file=str(eager_file),
                slots=[result.samples, result.outputs],
            )
            if result.state == self.info.state:
                return made
            verdict = made.facts.verdict.model_copy(update={"notes": (*made.facts.verdict.notes, _UNREPEATABLE)})
            facts = made.facts.model_copy(update={"verdict": verdict})
            return made.model_copy(update={"facts": facts, "is_final": False})

        def explain(attempt: Attempt, result: ExportReply | None) -> dict[str, Any]:
            if result is None:
                return {"message": f"the module's own code gave {attempt.message}", "advice": "Raise --timeout."}
            if result.status == ExportStatus.MISSING_PACKAGE:
                return {"message": f"{attempt.message} in {_where(self.exporter)}", "advice": _remedy(self.exporter)}
            return {"message": f"the module loaded once, and then failed: {attempt.message}"}

        request = _request(self.spec, self.exporter, options) | {"opset": self.label.opset, "mode": mode}
        task, seconds = exporter_tasks.export_module, options.timeout
        call = ExporterCall(self.label, self.exporter, task, request, self.spec.folder, seconds, explain)
        return call.make(export_service, folder, finish)


def module_sources(
    specs: Sequence[ModuleSpec],
    options: CheckOptions,
    exporters: Sequence[Exporter],
    opsets: Sequence[int],
    export_service: ExportService,
) -> list[ModuleSource]:
    """Load each module in each environment. Raises InputError if one cannot be loaded or run in PyTorch itself."""
    specs, sources = list(dict.fromkeys(specs)), []
    for spec, name in zip(specs, module_names(specs), strict=True):
        infos = _inspect_each(spec, name, exporters, options, export_service)
        left_out = {exporter.name: _mode_problem(exporter, infos[exporter.name]) for exporter in exporters}
        if all(left_out.values()):
            raise HostError(left_out[exporters[0].name].rstrip("."), advice="Or choose another --exporter.")
        remarks = [f"Left out: {problem}" for problem in left_out.values() if problem]
        remarks += ["Not applied: --loadInputs. Give a module its values with --inputs."] * bool(options.raw_inputs)
        for exporter in (each for each in exporters if not left_out[each.name]):
            info = infos[exporter.name]
            precision, unapplied = build_precision(options.precision, info.precision)
            for opset in dict.fromkeys(opsets) or default_opsets(exporter, info):
                label = ModelId(case=name, opset=opset, precision=precision, exporter=exporter.name)
                own = options.model_copy(update={"precision": precision})
                sources.append(ModuleSource(label, spec, exporter, own, info, (*remarks, *unapplied)))
    return sources


def _inspect_each(
    spec: ModuleSpec, name: str, exporters: Sequence[Exporter], options: CheckOptions, export_service: ExportService
) -> dict[str, ModuleInfo]:
    """Return the module's facts by exporter. The two modes of one environment share them.

    If the module loads in some environment, the problem of another is only the error of that one's cells.
    """
    found: dict[str, ModuleInfo] = {}
    infos: dict[str, ModuleInfo] = {}
    errors: list[InputError | HostError] = []
    for exporter in sorted(exporters, key=lambda each: each.mode == "dynamo"):  # A dynamo worker is slow to start.
        environment = exporter.model_dump_json(include={"image", "pip", "python", "interpreter", "env"})
        if environment not in found:
            try:
                with export_service.control.working_on(name, f"loading it in {environment_name(exporter)}"):
                    found[environment] = _inspect(spec, name, exporter, options, export_service)
            except (InputError, HostError) as error:
                export_service.control.check()
                errors.append(error)
                text = f"{error.message}. {error.advice}".strip() if isinstance(error, HostError) else str(error)
                found[environment] = ModuleInfo(problem=f"{environment_name(exporter)}: {text}")
        infos[exporter.name] = found[environment]
    if len(errors) == len(found):
        raise errors[0]
    return infos


def _inspect(
    spec: ModuleSpec, name: str, exporter: Exporter, options: CheckOptions, export_service: ExportService
) -> ModuleInfo:
    try:
        python = export_service.exporter_versions(exporter)["python"]
        if not spec.function and python.split(".")[:2] != list(platform.python_version_tuple()[:2]):
            advice = "Write a function that returns it, and check FILE.py:FUNCTION."
            raise InputError(f"This program's module cannot be sent to Python {python} of {_where(exporter)}. {advice}")
        with export_service.exporter_worker(exporter, spec.folder) as worker:
            reply = worker.call(exporter_tasks.inspect_module, options.timeout, **_request(spec, exporter, options))
    except HostError as error:
        raise HostError(f"{_where(exporter)}: {error.message}", advice=error.advice, log=error.log) from None
    if reply.ending == "lost" or reply.out_of_memory:
        raise host_errors.as_error(host_errors.verdict_without_reply(reply), f"{name} could not be loaded")
    if reply.ending != "reply":
        advice = " Raise --timeout." if reply.ending == "timeout" else ""
        raise InputError(f"{name} did not load and run in PyTorch itself: {reply.message}.{advice}")
    info = ModuleInfo(*reply.value)
    if info.lacks_package:
        raise InputError(f"{name}: {info.problem} in {_where(exporter)}. {_remedy(exporter)}")
    if info.problem:
        raise InputError(f"{name}: {info.problem}.")
    return info


def _mode_problem(exporter: Exporter, info: ModuleInfo) -> str:
    if exporter.mode != "dynamo" or info.problem or (info.has_dynamo and info.has_onnxscript):
        return ""
    cause = "has no onnxscript. Install it there" if info.has_dynamo else "has a torch before 2.6"
    return f"dynamo cannot export, since {environment_name(exporter)} {cause}."


def _request(spec: ModuleSpec, exporter: Exporter, options: CheckOptions) -> dict[str, Any]:
    source = spec.loader_arguments(is_own_python=exporter.interpreter == sys.executable)
    return {"source": source, "options": options.model_dump(mode="json")}


def _where(exporter: Exporter) -> str:
    return f"the exporter {environment_name(exporter)}"


def _remedy(exporter: Exporter) -> str:
    own = "name a Python that has it with --exporter python:PATH."
    return f"Install the package there, or {own}" if exporter.kind == "interpreter" else own[0].upper() + own[1:]
