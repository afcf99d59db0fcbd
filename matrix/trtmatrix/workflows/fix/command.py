"""The workflow of `fix`: writes one file that works on all the named releases."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trtmatrix import tempfiles
from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.entries import Target
from trtmatrix.enums import Allow, ExitCode, Stage
from trtmatrix.errors import HostError, InputError, StoppedError, suggest
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import TASK_SECONDS
from trtmatrix.knowledge.known_issues import KnownCase, known_cases
from trtmatrix.runner.executor import Attempts
from trtmatrix.session import Session
from trtmatrix.sources.onnx_file import FileSource
from trtmatrix.store.records import Result
from trtmatrix.workflows.fix import tasks
from trtmatrix.workflows.fix.records import Original
from trtmatrix.workflows.fix.repair import Repair, confirm, search_repair
from trtmatrix.workflows.fix.trials import Trial, Trials
from trtmatrix.workflows.load_model import ModelRequest, load_model
from trtmatrix.workflows.output_paths import check_model_output
from trtmatrix.workflows.repro.commands import build_line


@dataclass(frozen=True, repr=False)
class FixResult:
    """The result of a repair. `exit_code`, `ok`, `output`, `rewrites`, `settings` and `error` are public."""

    repair: Repair
    exit_code: ExitCode
    #: The file that was written. None if no repair was found.
    output: Path | None
    original: Export
    require: Stage
    #: Whether the inputs of a user's file were generated, and not given.
    has_generated_inputs: bool
    #: The results of the targets that this host cannot use.
    unusable: Sequence[Result] = ()
    #: The trtexec line for each column.
    trtexec: dict[str, str] = field(default_factory=dict)
    #: The cases of the corpus that fail as the model still does.
    known_cases: Sequence[KnownCase] = ()

    @property
    def ok(self) -> bool:
        """Whether the command would exit with 0."""
        return self.exit_code is ExitCode.OK

    @property
    def rewrites(self) -> list[dict[str, Any]]:
        """What was changed in the written file: each `rule`, `description`, `kind`, `nodes` and `operators`."""
        return [each.model_dump(mode="json") for each in self.repair.rewrites] if self.output else []

    @property
    def settings(self) -> dict[str, list[str]]:
        """The builder settings that a target needs for the file, as ``--setting`` takes them."""
        return self.repair.settings

    @property
    def error(self) -> float | None:
        """For an approximate repair: the root mean square error of its worst output, as a fraction of that output."""
        return self.repair.confirmed.candidate.proof.error if self.repair.confirmed else None

    @property
    def cells(self) -> list[Result]:
        """The results of the written file. If there is none, those of the model that was given."""
        return [*(self.repair.confirmed or self.repair.first).results, *self.unusable]

    def __repr__(self) -> str:
        left = [each.failure.message for each in self.repair.obstacles]
        rules = [each["rule"] for each in self.rewrites]
        return "\n  ".join([f"FixResult(exit_code={self.exit_code:d}, output={self.output}, rewrites={rules})", *left])


def parse_kinds(words: Sequence[str]) -> list[Allow]:
    """Each word is a kind, or several with commas between them."""
    names = [name for word in words for name in word.replace(",", " ").lower().replace("_", "-").split()]
    if wrong := [name for name in names if name not in list(Allow)]:
        raise InputError(f"--allow: there is no kind '{wrong[0]}'. {suggest(wrong[0], Allow)}")
    return [kind for kind in Allow if kind in names]


def fix(
    session: Session,
    request: ModelRequest,
    output: Path,
    allowed: Collection[Allow] = (),
    *,
    require: Stage = Stage.COMPARE,
    reports: Sequence[Path | None] = (),
) -> FixResult:
    """The session's time budget limits the search. A repair that was found in time is still confirmed and written."""
    model = load_model(session, request)
    read = [*getattr(model.only_source, "files", ()), *(request.target_options.plugins or ())]
    check_model_output(output, reports, read)
    original = Original.of(session.export(model.only_source), model.only_source)
    original = original if original.failed_options else Original.of(model.export())
    options = model.only_source.check_options if isinstance(model.only_source, FileSource) else None
    is_generated = options is not None and not (options.inputs or options.raw_inputs)
    targets, unusable = _usable_targets(session, model.targets, original.export)

    with tempfiles.scratch() as scratch:
        trials = Trials(session, original, scratch)
        repair, found = search_repair(trials, targets, allowed, session.listener.progress)
        session.control.deadline = None
        if session.control.stopped:
            raise StoppedError
        repair = confirm(trials, repair, found) if found else repair
        result = FixResult(repair, ExitCode.UNEXPECTED, None, original.export, require, is_generated, unusable)
        if found is None or repair.confirmed is None:
            return replace(result, known_cases=_known_cases(repair, original.export))
        export = trials.export(found.edits)
        _write(session, export, output)

    fresh = repair.confirmed
    is_complete = all(each.cleared(require) for each in fresh.verdicts) and not (
        unusable or fresh.candidate.proof.unproved
    )
    exit_code = ExitCode.OK if is_complete else ExitCode.INCOMPLETE
    return replace(result, exit_code=exit_code, output=output, trtexec=_trtexec_lines(export, fresh, output))


def _usable_targets(session: Session, targets: Sequence[Target], export: Export) -> tuple[list[Target], list[Result]]:
    columns = session.map(session.column, targets)
    errors = [(each, error) for each in columns if (error := each.host_error)]
    if len(errors) == len(columns):
        column, error = errors[0]
        raise HostError(f"{column.target.column} cannot be used here: {error.message}", advice=error.advice)
    unusable = [each.result(export.label, None, Attempts((error,))) for each, error in errors]
    return [each.target for each in columns if not each.host_error], unusable


def _write(session: Session, export: Export, output: Path) -> None:
    with session.export_service.onnx_worker() as worker:
        paths = {"source": str(export.model), "destination": os.path.abspath(output)}
        reply = worker.call(tasks.write_model, TASK_SECONDS, **paths)
    if problem := reply.value if reply.ending == "reply" else reply.message:
        raise HostError(f"Cannot write {output}: {problem}", advice="Choose another place.")


def _trtexec_lines(export: Export, trial: Trial, output: Path) -> dict[str, str]:
    lines = {}
    for target, result in zip(trial.targets, trial.results, strict=True):
        settings = target.settings.overlaid(export.workload.settings).changed()
        lines[result.column] = shlex.join(build_line(export, result, settings, str(output), target.plugins))
    return lines


def _known_cases(repair: Repair, export: Export) -> list[KnownCase]:
    cases, operators = load_corpus().files, export.workload.operators if export.manifest.workload else ()
    found = [
        known
        for each in repair.obstacles
        for failure in [cause.failure for cause in each.diagnosis.causes] or [each.failure]
        if each.result
        for known in known_cases(each.result.model_copy(update={"attempts": (failure,), "chosen": 0}), operators, cases)
    ]
    return list({each.case: each for each in found if each.same_message}.values())
