"""The workflow of `contribute`: one release after another, first its control cells, and then each batch of models."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from trtmatrix.config.entries import Target, describe_settings
from trtmatrix.contributions.records import Cell, Column, Contribution, control_problem
from trtmatrix.enums import ExitCode, Outcome
from trtmatrix.environments.disk_space import installed, make_room
from trtmatrix.environments.gpus import Gpu, find_gpus
from trtmatrix.errors import HostError, StoppedError, UnavailableError
from trtmatrix.export.service import ModelSource
from trtmatrix.files import cache_dir, digest
from trtmatrix.runner.matrix import Plan, Summary, run_matrix
from trtmatrix.session import Session
from trtmatrix.sources.cases import CaseSource
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store
from trtmatrix.verdict.attempt import now
from trtmatrix.workflows.contribute.models import ModelOptions, Models, control_models, name_of, select
from trtmatrix.workflows.contribute.output import Output
from trtmatrix.workflows.contribute.targets import can_run, choose_targets


@dataclass
class ContributeResult:
    #: What the file holds. None if there is no file.
    contribution: Contribution | None = None
    #: Sentences about the host errors. The same command tries those cells again.
    problems: list[str] = field(default_factory=list)
    #: Sentences about the targets that cannot run on this host.
    unavailable: list[str] = field(default_factory=list)
    #: The targets that a time budget or a signal left unfinished.
    unfinished: list[str] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> ExitCode:
        is_complete = self.contribution and self.finished and not (self.problems or self.unfinished)
        return ExitCode.OK if is_complete else ExitCode.INCOMPLETE


def contribute(
    session: Session, target_names: Sequence[str], wanted: ModelOptions, path: Path, name: str | None
) -> ContributeResult:
    """Add to the file whatever it lacks. It uses the first kind of GPU of this host."""
    gpu = next(iter(find_gpus()[0]), None)
    targets, output = choose_targets(session.catalog, target_names, gpu), Output(path, name)
    models = select(session.catalog, wanted, session.listener.progress)
    output.check_cases(source for batch in models.batches for source in batch)
    if models.unpublished:
        session.listener.note(f"Left out, as new or edited in this clone: {', '.join(models.unpublished)}")
    runner, result = _Runner(session, output, models, gpu), ContributeResult()
    session.listener.progress(f"Releases, in this order: {', '.join(target.name for target in targets)}")
    for target in targets:
        try:
            result.problems += runner.run_release(target)
            result.finished.append(target.name)
        except StoppedError:
            result.unfinished.append(target.name)
        except _OutputError:
            raise
        except HostError as error:
            sentences = result.unavailable if isinstance(error, UnavailableError) else result.problems
            sentences.append(f"{target.name}: {error.message.rstrip('.')}. {error.advice}".strip())
    output.save()  # --name may have changed.
    result.contribution = output.written
    return result


class _OutputError(HostError):
    """The file cannot be written, so no other release is worth running."""


class _Runner:
    def __init__(self, session: Session, output: Output, models: Models, gpu: Gpu | None) -> None:
        self._session, self._output, self._batches = session, output, models.batches
        self._executor, self._gpu = session.executors[0], gpu
        #: Holds the results of a batch until the file has them, so that a kill loses none.
        self._scratch = cache_dir() / "contribute" / digest(output.path.resolve())
        self._cells_before = 0

    def run_release(self, target: Target) -> list[str]:
        """Return the problems with single cells. Raises HostError if the release cannot be used, and StoppedError."""
        known = self._output.column_for(target, self._executor.gpu_name) if target.kind != "interpreter" else None
        if known and not any(_missing(known, batch) for batch in self._batches):
            return []
        control, options = self._session.control, self._session.export_service.options
        control.check()
        if not can_run(target, self._gpu):  # Before gigabytes are installed.
            cause = f"does not support the {self._gpu.name}" if self._gpu else "needs a GPU, and this host has none"
            raise UnavailableError(f"it {cause}")
        problems: list[str] = []
        with installed(target, options, control):
            column = self._checked_column(target)
            for batch in self._batches:
                if sources := _missing(column, batch):
                    column = self._run_batch(target, column, sources, problems)
        return problems

    def _checked_column(self, target: Target) -> Column:
        """Run the control cells, and return the release's column with the results that the file has already."""
        sources = control_models()
        store = self._store(target, "controls")
        shutil.rmtree(store.root, ignore_errors=True)  # They must show that the host works now.
        summary = self._run(target, sources, store)
        shutil.rmtree(store.root, ignore_errors=True)
        if summary.undone:
            raise StoppedError
        if failed := next((each.verdict for each in summary.results if not each.outcome.is_conclusive), None):
            is_unavailable = failed.outcome is Outcome.SKIPPED and summary.columns[0].observed is None
            raise (UnavailableError if is_unavailable else HostError)(failed.message, advice=failed.advice)
        observed, controls = summary.results[0].observed, self._cells(sources, summary)
        assert observed.reach is not None
        if problem := control_problem(controls, observed.reach):
            raise HostError(problem, advice="So this release's verdicts cannot be trusted here, and none was added.")
        facts = observed.model_dump(include=set(Column.model_fields))
        settings = describe_settings(target.settings.changed())
        try:
            column = Column(**facts, frontend=target.frontend, settings=settings, date=now(), controls=controls)
        except ValidationError as error:
            first = error.errors()[0]
            raise HostError(f"it cannot be described in a contribution: {first['loc']}: {first['msg']}") from None
        return next((each for each in self._output.contribution.columns if each.id == column.id), column)

    def _run_batch(self, target: Target, column: Column, sources: Sequence[ModelSource], problems: list[str]) -> Column:
        control = self._session.control
        control.check()
        if isinstance(first := sources[0], CaseSource) and first.exporter:
            try:
                make_room(first.exporter, self._session.export_service.options, control)
            except HostError as error:
                problems.append(f"{target.name}: the PyTorch cases did not run: {error.message}. {error.advice}")
                return column
        store = self._store(target, name_of(first))
        summary = self._run(target, sources, store)
        cells = self._cells(sources, summary)
        errors = [each for each in summary.results if each.outcome is Outcome.ERROR]
        names = {source.label: name_of(source) for source in sources}
        tried = {names[each.model_id] for each in summary.results if each.outcome is not Outcome.ERROR}
        if tried:
            untested = (*column.untested, *sorted(tried - cells.keys()))
            column = column.model_copy(update={"cells": column.cells | cells, "untested": untested, "date": now()})
            try:
                self._output.add(column)
            except HostError as error:
                raise _OutputError(error.message, advice=error.advice) from None
        shutil.rmtree(store.root, ignore_errors=True)
        with suppress(OSError):
            self._scratch.rmdir()
        if errors:
            verdict = errors[0].verdict
            count = f"{len(errors)} of {len(sources)} cells had a host error, such as {errors[0].title}"
            problems.append(f"{target.name}: {count}: {verdict.message.rstrip('.')}. {verdict.advice}".strip())
        if summary.undone:
            raise StoppedError
        return column

    def _store(self, target: Target, batch: str) -> Store:
        return Store(self._scratch / digest(target.column, batch))

    def _run(self, target: Target, sources: Sequence[ModelSource], store: Store) -> Summary:
        def on_progress(result: Result | None, total: int) -> None:
            self._session.listener.cell_done(result, self._cells_before + total)

        summary = run_matrix(
            Plan(sources, [target]), [self._executor], self._session.export_service, store, on_progress
        )
        self._cells_before += len(summary.results)
        return summary

    def _cells(self, sources: Sequence[ModelSource], summary: Summary) -> dict[str, Cell]:
        """Return the results that say something about the target. A failed export does not."""
        by_label = {source.label: source for source in sources}
        exports = {export.label: export for export in summary.exports}
        return {
            name_of(by_label[label]): self._output.cell(by_label[label], exports[label], result)
            for result in summary.results
            if result.verdict is result.target_verdict and result.outcome.is_conclusive and result.stage is not None
            for label in [result.model_id]
        }


def _missing(column: Column, batch: Sequence[ModelSource]) -> list[ModelSource]:
    done = {*column.cells, *column.untested}
    return [source for source in batch if name_of(source) not in done]
