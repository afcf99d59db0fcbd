"""Turns the arguments of check, bisect, reduce and repro into recipes and targets."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console

from trtmatrix.cli.closing import say
from trtmatrix.cli.session import Session
from trtmatrix.config.catalog import Catalog
from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.entries import Exporter, Target
from trtmatrix.config.toml_reader import validate
from trtmatrix.enums import DEFAULT_VARIANT, Outcome
from trtmatrix.errors import HostError, InputError, suggest
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ModelSource
from trtmatrix.runner.executor import Executor
from trtmatrix.runner.unsupported_settings import LenientExecutor
from trtmatrix.sources.cases import case_sources
from trtmatrix.sources.check_options import CheckOptions, parse_shapes
from trtmatrix.sources.onnx_file import FileSource, file_sources
from trtmatrix.sources.trtexec_command import TrtexecCommand, read_trtexec
from trtmatrix.store.records import Result
from trtmatrix.versions import release
from trtmatrix.workflows.selection import default_targets, select_targets


@dataclass
class FileOptions:
    """As they were typed."""

    shapes: Sequence[str] | None = None
    min_shapes: str | None = None
    opt_shapes: str | None = None
    max_shapes: str | None = None
    inputs: Sequence[Path] | None = None
    trtexec: str | None = None
    precision: str | None = None
    rtol: float | None = None
    timeout: float | None = None

    @property
    def pasted(self) -> TrtexecCommand:
        return TrtexecCommand() if self.trtexec is None else read_trtexec(self.trtexec)

    def model_sources(self, paths: Sequence[Path], console: Console) -> list[FileSource]:
        """Vet the files, and say which wishes cannot be honoured. An option wins over the trtexec line."""
        pasted = self.pasted
        if not paths and pasted.model is None:
            raise InputError("Name an ONNX file, or give a --trtexec line that has --onnx.")
        model_sources = file_sources(paths or [pasted.model or Path()], self._check_options(pasted.check_options))
        if pasted.refused:
            say(console, f"Not honoured: {', '.join(pasted.refused)}", "yellow")
        if pasted.ignored:
            say(console, f"Ignored, since no verdict depends on them: {', '.join(pasted.ignored)}", "dim")
        for remark in dict.fromkeys(remark for model_source in model_sources for remark in model_source.remarks):
            say(console, remark, "yellow")
        return model_sources

    def _check_options(self, pasted: CheckOptions) -> CheckOptions:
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
        return validate(CheckOptions, pasted.model_dump() | given, "the options")


@dataclass
class Subject:
    """One model: a user's file, or one variant of a case."""

    #: By the exporter's name, which is None for a bare graph.
    model_sources: dict[str | None, ModelSource]
    exporters: list[Exporter] = field(default_factory=list)

    def executor(self, session: Session) -> Executor:
        """Return the first kind of GPU. A case's settings are part of its point, so only a file's may be left out."""
        executor = session.local_executors()[0]
        return LenientExecutor(executor) if isinstance(self.model_sources.get(None), FileSource) else executor

    @property
    def only(self) -> ModelSource:
        if len(self.model_sources) > 1:
            raise InputError(f"This takes one exporter, and --exporter matches {len(self.model_sources)}.")
        return next(iter(self.model_sources.values()))


def find_subject(
    word: str, options: FileOptions, exporters: Sequence[str], opset: int | None, catalog: Catalog, console: Console
) -> Subject:
    corpus = load_corpus()
    case, _, variant = word.partition("/")
    is_case = case in corpus.cases or case in corpus.problems
    if os.path.isfile(word) or word.endswith(".onnx") or (not is_case and (variant or os.path.lexists(word))):
        if exporters or opset:
            raise InputError("--exporter and --opset apply to a case. A file is taken as it is.")
        return Subject({None: options.model_sources([Path(word)], console)[0]})
    if not is_case:
        raise InputError(f"'{word}' is neither a file nor a case. {suggest(word, corpus.cases)}")
    if options != FileOptions():
        raise InputError("A case has its own inputs, precision and limits. Those options apply to a file.")
    variants, problems = corpus.select([f"{case}/{variant or DEFAULT_VARIANT}"])
    if len(variants) != 1:
        raise InputError("\n".join(problems) or f"'{word}' matches {len(variants)} variants. Name one.")
    is_torch = variants[0].form.kind == "torch"
    chosen = catalog.select_exporters(exporters or catalog.profile("local").exporters) if is_torch else []
    model_sources = case_sources(variants, chosen, [opset] if opset else ())
    return Subject({model_source.label.exporter: model_source for model_source in model_sources}, chosen)


def find_targets(
    catalog: Catalog,
    names: Sequence[str] | None,
    frontends: Sequence[str] | None,
    settings: Sequence[str] | None,
    plugins: Sequence[Path] | None,
    options: FileOptions,
    console: Console,
) -> list[Target]:
    """Return the named targets, or else those that this host can serve."""
    if not names:
        names, absent = default_targets(catalog)
        if absent:
            more = f"{len(absent)} more targets suit this GPU, each a large download, such as {absent[-1]}"
            say(console, f"{more}. Name them with --target.", "dim")
    libraries = list(plugins or ())
    for library in options.pasted.plugins:
        if os.path.isfile(library):
            libraries.append(library)
        elif not any(library.name == given.name for given in libraries):
            say(console, f"Not honoured: --plugins={library} (there is no such file)", "yellow")
    return select_targets(catalog, names, frontends or (), settings or (), libraries)


def with_supported_settings(export: Export, target: Target, executor: Executor) -> Export:
    return executor.without_unsupported(export, target) if isinstance(executor, LenientExecutor) else export


def require_file(export: Export) -> None:
    """Raise unless the export has a file to give a target."""
    verdict = export.manifest.facts.verdict
    if export.manifest.workload is None and verdict.outcome.is_failure:
        raise InputError(f"It fails at {verdict.stage}, before any target is given a file: {verdict.message}")
    if export.manifest.workload is None:
        raise HostError(verdict.message, advice=verdict.advice)


def newest_failure(results: Sequence[Result]) -> Result:
    """Return the failure on the newest release. Raises if there is none, with the reason."""
    verdicts = [result.target_verdict or result.verdict for result in results]
    if failed := [result for result, verdict in zip(results, verdicts, strict=True) if verdict.outcome.is_failure]:
        return max(failed, key=lambda result: (result.observed.product == "tensorrt", release(result.observed.version)))
    for result, verdict in zip(results, verdicts, strict=True):
        if verdict.outcome is not Outcome.PASS:
            message = f"No failure was seen on {result.column} ({verdict.outcome}): {verdict.message}"
            raise HostError(message, advice=verdict.advice)
    raise InputError(f"It passes on {', '.join(result.column for result in results)}. Name a target on which it fails.")
