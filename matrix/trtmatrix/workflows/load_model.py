"""Turns the arguments of check, bisect, reduce and repro into model sources and targets."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.entries import Exporter, Target
from trtmatrix.config.toml_reader import validate
from trtmatrix.enums import DEFAULT_VARIANT, Outcome
from trtmatrix.errors import HostError, InputError, suggest
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ModelSource
from trtmatrix.runner.executor import CellOptions
from trtmatrix.session import Session
from trtmatrix.sources.cases import case_sources
from trtmatrix.sources.check_options import CheckOptions, parse_shapes
from trtmatrix.sources.module_exporters import choose_exporters
from trtmatrix.sources.module_spec import is_module, parse_module
from trtmatrix.sources.onnx_file import FileSource, file_sources
from trtmatrix.sources.torch_module import ModuleSource, module_sources
from trtmatrix.sources.trtexec_command import TrtexecCommand, read_trtexec
from trtmatrix.store.records import Result
from trtmatrix.versions import release
from trtmatrix.workflows.selection import TargetOptions, default_targets

#: A user's own model: an ONNX file, or a torch module with one exporter and opset.
UserSource = FileSource | ModuleSource


@dataclass(frozen=True)
class FileOptions:
    """The options that describe a user's ONNX file or torch module, as they were typed."""

    shapes: Sequence[str] | None = None
    min_shapes: str | None = None
    opt_shapes: str | None = None
    max_shapes: str | None = None
    inputs: Sequence[Path] | None = None
    trtexec: str | None = None
    precision: str | None = None
    rtol: float | None = None
    timeout: float | None = None
    #: Only for a module.
    exporter: Sequence[str] | None = None
    opset: Sequence[int] | None = None

    @property
    def trtexec_command(self) -> TrtexecCommand:
        return TrtexecCommand() if self.trtexec is None else read_trtexec(self.trtexec)

    def parse(self) -> CheckOptions:
        """An option wins over the same option in the trtexec command."""
        own: dict[str, Any] = {
            "shapes": [parse_shapes(text) for text in self.shapes] if self.shapes else None,
            "inputs": [os.path.abspath(path) for path in self.inputs] if self.inputs else None,
            "precision": self.precision,
            "compare": None if self.rtol is None else {"rtol": self.rtol},
            "timeout": self.timeout,
        }
        for bound, text in (("min", self.min_shapes), ("opt", self.opt_shapes), ("max", self.max_shapes)):
            own[f"{bound}_shapes"] = None if text is None else parse_shapes(text, f"--{bound}-shapes")
        given = {key: value for key, value in own.items() if value is not None}
        return validate(CheckOptions, self.trtexec_command.check_options.model_dump() | given, "the options")


def load_files(session: Session, paths: Sequence[Path], options: FileOptions) -> list[UserSource]:
    """Validate the ONNX files and the modules (``FILE.py:FUNCTION``), and say which options cannot be applied."""
    command, note = options.trtexec_command, session.listener.note
    if not paths and command.model is None:
        raise InputError("Name an ONNX file or FILE.py:FUNCTION, or give a --trtexec line that has --onnx.")
    sources = _user_sources(session, paths or [command.model or Path()], options)
    for notice, is_warning in command.notices(paths, options.parse()):
        note(notice, is_warning=is_warning)
    for remark in dict.fromkeys(remark for source in sources for remark in source.remarks):
        note(remark, is_warning=True)
    return sources


def _user_sources(session: Session, paths: Sequence[Path], options: FileOptions) -> list[UserSource]:
    """The files come first, since a mistake in one is found long before torch has loaded."""
    specs, parsed = [parse_module(path) for path in paths if is_module(path)], options.parse()
    if not specs and (options.exporter or options.opset):
        raise InputError("--exporter and --opset apply to a case or to FILE.py:FUNCTION. A file is taken as it is.")
    files = file_sources([path for path in paths if not is_module(path)], parsed, session.export_service)
    if not specs:
        return [*files]
    exporters = choose_exporters(session.catalog, options.exporter or (), session.control, session.listener.note)
    return [*files, *module_sources(specs, parsed, exporters, options.opset or (), session.export_service)]


def choose_targets(session: Session, options: TargetOptions, file_options: FileOptions) -> list[Target]:
    """Return the named targets, or else the default targets of this host."""
    names, plugins = options.names, list(options.plugins or ())
    if not names:
        names, left_out = default_targets(session.catalog)
        if left_out:
            more = f"{len(left_out)} more targets suit this GPU, each a large download, such as {left_out[-1]}"
            session.listener.note(f"{more}. Name them with --target.")
    for library in file_options.trtexec_command.plugins:
        if os.path.isfile(library):
            plugins.append(library)
        elif not any(library.name == given.name for given in plugins):
            session.listener.note(f"Not applied: --plugins={library} (there is no such file)", is_warning=True)
    return replace(options, plugins=plugins).select(session.catalog, names)


@dataclass(frozen=True)
class ModelRequest:
    """The arguments of bisect, reduce and repro."""

    #: The path of an ONNX file, ``FILE.py:FUNCTION``, ``CASE`` or ``CASE/VARIANT``.
    name: str
    file_options: FileOptions = field(default_factory=FileOptions)
    target_options: TargetOptions = field(default_factory=TargetOptions)
    exporters: Sequence[str] | None = None
    opset: int | None = None


@dataclass(frozen=True)
class LoadedModel:
    """A user's file or module, or one variant of a case, with the targets to try it on."""

    session: Session
    #: By the exporter's name, which is None for a bare graph.
    sources: dict[str | None, ModelSource]
    exporters: Sequence[Exporter]
    targets: Sequence[Target]

    @property
    def only_source(self) -> ModelSource:
        if len(self.sources) > 1:
            names = ", ".join(map(str, self.sources))
            raise InputError(f"This takes one exporter, and --exporter matches {len(self.sources)}: {names}.")
        return next(iter(self.sources.values()))

    def export(self) -> Export:
        """Raises if the model has several exporters, or if the export has no file to give a target."""
        export = self.session.export(self.only_source)
        verdict = export.manifest.facts.verdict
        if export.manifest.workload is None and verdict.outcome.is_failure:
            raise InputError(f"It fails at {verdict.stage}, before any target is given a file: {verdict.message}")
        if export.manifest.workload is None:
            raise HostError(verdict.message, advice=verdict.advice)
        return export

    def run(self, export: Export, target: Target, options: CellOptions | None = None) -> Result:
        """A case's settings are part of what it tests, so only those of a user's model may be left out."""
        is_users = any(isinstance(source, UserSource) for source in self.sources.values())
        return self.session.run(export, target, options, lenient=is_users)

    def run_first(self, export: Export, target: Target) -> Result:
        """Run the target's first cell. Its worker is new, so a failure needs no second attempt."""
        return self.run(export, target, CellOptions(confirm=False))


def load_model(session: Session, request: ModelRequest) -> LoadedModel:
    """A mistake in the arguments is raised before any target or exporter is installed."""
    sources, exporters = _find_sources(session, request)
    targets = choose_targets(session, request.target_options, request.file_options)
    return LoadedModel(session, {source.label.exporter: source for source in sources}, exporters, targets)


def _find_sources(session: Session, request: ModelRequest) -> tuple[Sequence[ModelSource], list[Exporter]]:
    corpus, catalog, name = load_corpus(), session.catalog, request.name
    case, _, variant = name.partition("/")
    is_case = case in corpus.cases or case in corpus.problems
    is_path = os.path.isfile(name) or name.endswith(".onnx") or is_module(Path(name))
    if is_path or (not is_case and (variant or os.path.lexists(name))):
        opsets = [request.opset] if request.opset else None
        options = replace(request.file_options, exporter=request.exporters, opset=opsets)
        # Of a module's default opsets, each exporter keeps its first.
        first = {source.label.exporter: source for source in reversed(load_files(session, [Path(name)], options))}
        own = list(reversed(first.values()))
        return own, [source.exporter for source in own if isinstance(source, ModuleSource)]
    if not is_case:
        raise InputError(f"'{name}' is neither a file nor a case. {suggest(name, corpus.cases)}")
    if request.file_options != FileOptions():
        raise InputError("A case has its own inputs, precision and limits. Those options apply to a file.")
    variants, problems = corpus.select([f"{case}/{variant or DEFAULT_VARIANT}"])
    if len(variants) != 1:
        raise InputError("\n".join(problems) or f"'{name}' matches {len(variants)} variants. Name one.")
    is_torch = variants[0].form.kind == "torch"
    exporters = catalog.select_exporters(request.exporters or catalog.profile("local").exporters) if is_torch else []
    return case_sources(variants, exporters, [request.opset] if request.opset else ()), exporters


def newest_failure(results: Sequence[Result]) -> Result:
    """Return the failure on the newest release. If there is no failure, raise an error that says why."""
    verdicts = [result.target_verdict or result.verdict for result in results]
    if failed := [result for result, verdict in zip(results, verdicts, strict=True) if verdict.outcome.is_failure]:
        return max(failed, key=lambda result: (result.observed.product == "tensorrt", release(result.observed.version)))
    for result, verdict in zip(results, verdicts, strict=True):
        if verdict.outcome is not Outcome.PASS:
            message = f"No failure was seen on {result.column} ({verdict.outcome}): {verdict.message}"
            raise HostError(message, advice=verdict.advice)
    raise InputError(f"It passes on {', '.join(result.column for result in results)}. Name a target on which it fails.")
