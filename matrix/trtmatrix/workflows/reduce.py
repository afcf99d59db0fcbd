"""The workflow of `reduce`: cuts a model down to the fewest nodes that fail in the same way, by delta debugging."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trtmatrix import tempfiles
from trtmatrix.config.entries import Settings, Target, setting_words
from trtmatrix.enums import ExitCode, Outcome, Stage
from trtmatrix.errors import HostError, InputError, StoppedError
from trtmatrix.export.manifest import Export, Workload
from trtmatrix.graph import queries
from trtmatrix.graph.extract import Nodes
from trtmatrix.graph.files import save_model, save_samples
from trtmatrix.runner.executor import CellOptions
from trtmatrix.session import Session
from trtmatrix.sources.check_options import describe_shapes
from trtmatrix.sources.subgraph import SubgraphExporter
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike
from trtmatrix.workflows.ddmin import ddmin, suspect_nodes
from trtmatrix.workflows.load_model import ModelRequest, load_model, newest_failure
from trtmatrix.workflows.selection import parse_settings

#: The search ends after this many host errors in a row.
_MOST_ERRORS = 3
#: A tensor is replaced by this many of the first, and of the last, earlier tensors like it.
_BYPASSES = 2
_DEFAULT_TIMEOUT = Workload.model_fields["timeout"].default


class ReduceResult(NamedTuple):
    target: Target
    original: Export
    #: Only its manifest is left. Its model and inputs are in `files`.
    reduced: Export
    #: How the reduced model fails.
    failure: Attempt
    builds: int
    files: list[Path]
    #: The options with which another command gives the reduced model the same inputs and settings.
    options: list[str]
    #: Whether the search ran to its end.
    is_finished: bool
    #: False if the reduced model did not fail again in a fresh worker.
    is_confirmed: bool

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.OK if self.is_finished and self.is_confirmed else ExitCode.INCOMPLETE


def reduce(session: Session, request: ModelRequest, output: Path) -> ReduceResult:
    """`output` is written again after each step, so it always holds the smallest failing model so far."""
    model = load_model(session, request)
    target, *others = model.targets
    if others:
        raise InputError(f"This takes one target, and the options make {len(model.targets)} columns.")
    writer = _ReducedModelWriter(output, sources=getattr(model.only_source, "files", ()))
    original = model.export()
    failure = newest_failure([model.run_first(original, target)]).target_verdict
    assert failure is not None

    def keep(smaller: Export) -> None:
        writer.save(smaller)
        nodes = smaller.workload.nodes
        session.listener.progress(f"It fails with {nodes} node{'s' * (nodes != 1)}.")

    search = _Reduction(session, session.without_unsupported_settings(original, target), target, failure, keep)
    search.run()
    files, options = (
        [output, *writer.inputs],
        list(writer.options(search.best, parse_settings(request.target_options.settings or ()))),
    )
    return ReduceResult(
        target,
        original,
        search.best,
        search.failure,
        search.builds,
        files,
        options,
        search.is_finished,
        search.is_confirmed,
    )


class _Reduction:
    def __init__(
        self, session: Session, export: Export, target: Target, failure: Attempt, keep: Callable[[Export], None]
    ) -> None:
        """`keep` is given each smaller model that fails. Its files last only for the call."""
        self.failure, self.builds = failure, 1
        self.is_finished, self.is_confirmed = False, True
        self._session, self._target, self._original, self._keep = session, target, failure, keep
        self._whole = self.best = export
        self._errors = 0

    def run(self) -> None:
        self._keep(self._whole)
        with tempfiles.scratch() as scratch, suppress(StoppedError):
            subgraphs = SubgraphExporter(self._whole, self._session.export_service, scratch)
            everything = tuple(range(len(subgraphs.graph_index.nodes)))
            nodes = ddmin(
                everything,
                lambda nodes: self._fails(subgraphs, nodes, scratch),
                suspect_nodes(subgraphs.graph_index, self._original),
                is_expensive=self._original.outcome is not Outcome.FAIL,
            )
            if self._original.stage is not Stage.RUN:  # Changed values could make the run fail for a new reason.
                self._bypass_nodes(subgraphs, nodes, scratch)
            is_rejection = self.failure.outcome is Outcome.FAIL and not self.failure.cleared(Stage.BUILD)
            if not is_rejection and not self.failure.fresh_worker:
                again = self._try(self.best, CellOptions(confirm=False, isolated=True))
                self.is_confirmed = ended_alike(again, self._original)
            self.is_finished = True

    def _bypass_nodes(self, subgraphs: SubgraphExporter, nodes: Nodes, scratch: Path) -> None:
        """Remove nodes that only pass a shape on: their readers get an earlier tensor of the same type and shape."""
        whole = subgraphs.graph_index
        outputs, bypassed = whole.outputs_of(nodes), dict[str, str]()
        groups = subgraphs.group_by_type([name for position in nodes for name in whole.nodes[position].outputs])
        earlier = {name: group[:number] for group in groups for number, name in enumerate(group)}
        for position in reversed(nodes):
            for name in set(whole.nodes[position].outputs).intersection(earlier).difference(outputs):
                # The earliest tensors remove the most nodes, and the latest are the likeliest to keep the failure.
                for other in dict.fromkeys([*earlier[name][:_BYPASSES], *earlier[name][-_BYPASSES:]]):
                    trial = {key: other if value == name else value for key, value in bypassed.items()} | {name: other}
                    index = whole.bypassed(trial)
                    rest = index.ancestors(outputs, known=index.inputs_of(nodes))
                    if len(rest) < len(nodes) and {*rest} < {*nodes} and self._fails(subgraphs, rest, scratch, trial):
                        nodes, bypassed = rest, trial
                        break
        if bypassed:
            ddmin(nodes, lambda fewer: self._fails(subgraphs, fewer, scratch, bypassed))

    def _fails(
        self, subgraphs: SubgraphExporter, nodes: Nodes, scratch: Path, bypassed: Mapping[str, str] | None = None
    ) -> bool:
        folder = scratch / f"subgraph-{self.builds}"
        subgraph = subgraphs.cut(nodes, folder, with_reference=self._original.silent, bypassed=bypassed)
        if subgraph is not None and ended_alike(
            verdict := self._try(subgraph, CellOptions(confirm=False)), self._original
        ):
            self._keep(subgraph)
            if self.best is not self._whole:
                shutil.rmtree(self.best.folder)
            self.best, self.failure = subgraph, verdict
            return True
        shutil.rmtree(folder, ignore_errors=True)
        return False

    def _try(self, subgraph: Export, options: CellOptions) -> Attempt:
        self.builds += 1
        verdict = self._session.run(subgraph, self._target, options).verdict
        self._errors = self._errors + 1 if verdict.outcome is Outcome.ERROR else 0
        if self._errors >= _MOST_ERRORS:
            raise HostError(verdict.message, advice=f"{verdict.advice} The smallest model so far is kept.".strip())
        return verdict


class _ReducedModelWriter:
    def __init__(self, path: Path, sources: Sequence[Path]) -> None:
        """Raises InputError if writing it would replace one of the user's `sources`."""
        if path.exists() and not path.is_file():
            raise InputError(f"--output {path} is not a file. Give a name such as small.onnx.")
        self.path = path
        #: The files of its inputs, one for each sample.
        self.inputs: list[Path] = []
        self._stem = path.with_name(f"{path.name.removesuffix('.onnx')}.inputs")
        self._has_written_weights = False
        own = re.compile(rf"{re.escape(path.name)}(\.data)?|{re.escape(self._stem.name)}(-\d+)?\.npz")
        for source in sources:
            if source.resolve() == path.resolve() or (
                source.parent.resolve() == path.parent.resolve() and own.fullmatch(source.name)
            ):
                raise InputError(f"--output {path} would replace {source}. Choose another name.")

    def save(self, export: Export) -> None:
        model = queries.load_graph(export.model)
        try:
            self.inputs = save_samples([sample for sample in export.inputs() if sample], self._stem)
            save_model(model, export.model.parent, self.path)
            has_weights = bool(queries.external_files(model))
            if self._has_written_weights and not has_weights:
                self.path.with_name(f"{self.path.name}.data").unlink()
            self._has_written_weights = has_weights
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from None

    def options(self, export: Export, given: Settings) -> Iterator[str]:
        """Yield the options with which another command gives a target the same work. `given` is from ``--setting``."""
        workload = export.workload
        for path in self.inputs:
            yield from ("--inputs", str(path))
        ranges = {name: bounds for name, bounds in workload.profile.items() if bounds.min != bounds.max}
        for bound in ("min", "opt", "max") if ranges else ():
            yield from (f"--{bound}-shapes", describe_shapes({name: getattr(ranges[name], bound) for name in ranges}))
        yield from ("--precision", workload.precision) if workload.precision != "fp32" else ()
        yield from ("--rtol", str(workload.compare.rtol)) if workload.compare.rtol is not None else ()
        timeout = workload.longest_timeout
        yield from ("--timeout", f"{timeout:g}") if timeout != _DEFAULT_TIMEOUT else ()
        for setting in setting_words(given.overlaid(workload.settings).model_dump()):
            yield from ("--setting", setting)
