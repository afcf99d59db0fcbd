"""Keeps the engines that `check` builds, and gives the trtexec line that builds each of them."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from trtmatrix import tempfiles
from trtmatrix.enums import Stage
from trtmatrix.errors import HostError, InputError
from trtmatrix.export.manifest import Export
from trtmatrix.files import digest, replacing
from trtmatrix.runner.matrix import Summary
from trtmatrix.runner.unsupported_settings import applied_settings
from trtmatrix.store.records import CellId, ModelId, Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.output_paths import check_not_inputs
from trtmatrix.workflows.repro.commands import build_line, parsed_model

_PLAIN = re.compile(r"[A-Za-z0-9]+([._+-][A-Za-z0-9]+)*")
_LONGEST_STEM = 150
#: The endings of the graph that was converted to FP16, and of the graph that was exported from a module.
_CONVERTED, _EXPORTED = ".onnx", ".exported.onnx"


class Engine(NamedTuple):
    """What a user needs to deploy a cell's engine."""

    #: The trtexec line that builds it. Empty if the cell failed.
    trtexec: str
    #: The saved engine, and the saved graph if the engine was not built from the user's own file.
    path: Path | None
    graph: Path | None
    #: Whether the line names a graph in trtmatrix's cache, which `trtmatrix clean` may remove.
    is_cached: bool


class Engines(NamedTuple):
    #: For each cell whose engine was built.
    by_cell: Mapping[CellId, Engine]
    #: The engines and graphs that were saved.
    files: Sequence[Path] = ()
    #: Engines that an earlier run saved for these cells, and that this run did not replace.
    stale: Sequence[Path] = ()


@contextmanager
def engine_drafts(folder: Path | None, labels: Iterable[ModelId], inputs: Sequence[Path]) -> Iterator[Path | None]:
    """Give the folder in which engines wait for their verdicts. Raises InputError if `folder` cannot be used."""
    with ExitStack() as stack:
        if folder is None:
            yield None
            return
        endings = [graph + weights for graph in (_EXPORTED, _CONVERTED) for weights in ("", ".data")]
        check_not_inputs((folder / f"{file_stem(label)}{ending}" for label in labels for ending in endings), inputs)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            drafts = stack.enter_context(tempfiles.scratch(folder))
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"Cannot keep engines in {folder}: {cause}.") from None
        yield drafts


def collect_engines(summary: Summary, drafts: Path | None) -> Engines:
    """Describe each engine that was built. With `drafts`, also save the engines and graphs beside that folder."""
    if drafts is None:
        return Engines(_engines(summary, {}, {}))
    try:
        graphs = dict(pair for export in summary.exports for pair in _save_graphs(export, drafts.parent))
        paths, stale = _save_engines(summary, drafts)
    except OSError as error:
        message = f"Cannot keep engines in {drafts.parent}: {error.strerror}"
        raise HostError(message, advice="The results are safe in the store.") from None
    return Engines(_engines(summary, paths, graphs), [*paths.values(), *graphs.values()], stale)


def _engines(summary: Summary, paths: Mapping[CellId, Path], graphs: Mapping[Path, Path]) -> dict[CellId, Engine]:
    targets = {target.column: target for target in summary.plan.targets}
    exports = {export.label: export for export in summary.exports}
    engines = {}
    for result in summary.results:
        if (verdict := _built(result)) is None:
            continue
        target, export, path = targets[result.column], exports[result.model_id], paths.get(result.cell)
        model, line = parsed_model(export, result.observed), ""
        if result.outcome.is_success:
            settings = target.settings.overlaid(applied_settings(export.workload.settings, verdict)).changed()
            words = build_line(export, result, settings, _shown(graphs.get(model, model)), target.plugins)
            line = shlex.join([*words, f"--saveEngine={_shown(path) if path else f'{file_stem(result)}.engine'}"])
        is_cached = model.parent == export.folder and model not in graphs
        engines[result.cell] = Engine(line, path, graphs.get(model), is_cached)
    return engines


def file_stem(label: ModelId, *more: str | None) -> str:
    """Return a safe name, such as ``model--fp16--rtx-1.7``. Different models and columns get different names."""
    parts = [label.title, label.exporter, f"opset{label.opset}" if label.opset else None, label.precision, *more]
    words = [part for part in parts if part]
    stem = "--".join(words)
    if len(stem) <= _LONGEST_STEM and all(map(_PLAIN.fullmatch, words)):
        return stem
    cleaned = "--".join(re.sub(r"[^A-Za-z0-9.+-]+", "_", word).strip("._+-")[-50:] or "_" for word in words)
    return f"{cleaned[:_LONGEST_STEM]}--{digest(parts)[:10]}"


def _built(result: Result) -> Attempt | None:
    """Return the target's verdict, if the target built an engine."""
    verdict = result.target_verdict
    return verdict if verdict and verdict.outcome.is_conclusive and verdict.cleared(Stage.BUILD) else None


def _save_engines(summary: Summary, drafts: Path) -> tuple[dict[CellId, Path], list[Path]]:
    """Return the saved engines, and those of earlier runs that this run did not replace."""
    has_several_gpus = len({column.executor for column in summary.columns}) > 1
    saved, stale = {}, []
    for result in summary.results:
        stem = file_stem(result, result.column, result.gpu if has_several_gpus else None)
        good, failed = drafts.parent / f"{stem}.engine", drafts.parent / f"{stem}.failed.engine"
        if _built(result) and (drafts / result.key).is_file():  # Some front ends write no engine.
            # An engine that fails is kept for debugging, under a name that nobody deploys by mistake.
            saved[result.cell] = good if result.outcome.is_success else failed
            with replacing(saved[result.cell]) as copy:
                shutil.copyfile(drafts / result.key, copy)  # Cells with equal workloads share a draft.
        stale += [path for path in (good, failed) if path != saved.get(result.cell) and path.exists()]
    return saved, stale


def _save_graphs(export: Export, folder: Path) -> Iterator[tuple[Path, Path]]:
    """Copy the graphs that trtmatrix made out of the cache. Yield each with its copy."""
    from trtmatrix.graph import queries
    from trtmatrix.graph.files import save_model

    endings = {export.model: _EXPORTED, export.fp16_model: _CONVERTED} if export.manifest.workload else {}
    for source, ending in endings.items():
        if source and source.parent == export.folder:
            copy = folder / f"{file_stem(export.label)}{ending}"
            save_model(queries.load_graph(source), source.parent, copy)
            yield source, copy


def _shown(path: Path) -> str:
    whole, here = path.absolute(), Path.cwd()
    return str(whole.relative_to(here) if whole.is_relative_to(here) else whole)
