"""The workflow of `check`: which releases run a user's ONNX files and torch modules."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trtmatrix import tempfiles
from trtmatrix.config.case import CaseFile
from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.entries import Target
from trtmatrix.enums import ExitCode, Outcome, Stage
from trtmatrix.errors import InputError, StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.knowledge.known_issues import KnownCase, known_cases
from trtmatrix.runner.executor import CellOptions
from trtmatrix.runner.matrix import Plan, Summary
from trtmatrix.runner.unsupported_settings import with_settings
from trtmatrix.session import Session
from trtmatrix.sources.onnx_file import FileSource
from trtmatrix.store.records import CellId, Result
from trtmatrix.store.store import PRIVATE_PROFILE, Store
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.diagnosis.results import Diagnoses, diagnose
from trtmatrix.workflows.engines import Engines, collect_engines, engine_drafts
from trtmatrix.workflows.load_model import FileOptions, UserSource, choose_targets, load_files
from trtmatrix.workflows.output_paths import check_reports
from trtmatrix.workflows.predict import warnings_for_built
from trtmatrix.workflows.rerun import check_arguments
from trtmatrix.workflows.run import RunResult
from trtmatrix.workflows.selection import TargetOptions


@dataclass
class PortabilityGrid:
    """How the engine of each target behaves on each other target."""

    case: str
    version_compatible: bool
    columns: list[str]
    #: By the column that built the engine and the column that loaded it. A pair is absent if there was no engine, or
    #: if the session was stopped first.
    verdicts: dict[tuple[str, str], Attempt] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class CheckResult(RunResult):
    """The result of a check. `exit_code`, `ok`, `problems`, `not_applied`, `blockers` and `to_frame` are public."""

    #: The options of the trtexec command that were left out.
    not_applied: Sequence[str]
    #: The names of the models, in the order in which they were given.
    models: Sequence[str]
    #: For each cell, the cases of the corpus that fail in the same way.
    known_cases: Mapping[CellId, Sequence[KnownCase]]
    grids: Sequence[PortabilityGrid]
    #: Whether the session was stopped before the grids were complete.
    has_unfinished_grids: bool
    engines: Engines
    diagnoses: Diagnoses = field(default_factory=Diagnoses)
    #: The words of the `fix` command, for each cell whose nodes at fault some rule fits.
    fix_commands: Mapping[CellId, Sequence[str]] = field(default_factory=dict)
    #: For each cell that was only built: sentences about nodes that are predicted to fail on a GPU.
    warnings: Mapping[CellId, Sequence[str]] = field(default_factory=dict)

    @property
    def blockers(self) -> list[dict[str, Any]]:
        """Each node at fault in each failed cell."""
        names = {"case", "exporter", "opset", "target"}
        cells = self.summary.results
        return [cell.model_dump(include=names) | each for cell in cells for each in self.diagnoses.blockers_of(cell)]


def check(
    session: Session,
    paths: Sequence[Path],
    file_options: FileOptions,
    target_options: TargetOptions,
    out: Path,
    *,
    require: Stage = Stage.COMPARE,
    fresh: bool = False,
    portability: bool = False,
    with_diagnosis: bool = True,
    latency: bool = False,
    name: str | None = None,
    save_engine: Path | None = None,
    reports: Sequence[Path | None] = (),
) -> CheckResult:
    """`reports` are the files that the caller will write. One that would replace an input is refused first."""
    sources = _renamed(load_files(session, paths, file_options), name)
    targets = choose_targets(session, target_options, file_options)
    read = [*(file for source in sources for file in source.files), *(target_options.plugins or ())]
    check_reports(reports, read)
    models = {source.label.case: str(source.path) for source in sources}
    with engine_drafts(save_engine, [source.label for source in sources], read) as drafts:
        plan = Plan(
            sources,
            targets,
            cell_options=CellOptions(latency=latency, engine_folder=drafts),
            require=require,
            reuse=not fresh,
            profile=PRIVATE_PROFILE,
            arguments_of=check_arguments(session.catalog, models, file_options, target_options, targets),
        )
        summary = session.run_matrix(plan, Store(out), lenient=True)
        engines = collect_engines(summary, drafts)

    grids: list[PortabilityGrid] = []
    with suppress(StoppedError):
        for export in map(session.export, sources if portability and not summary.undone else ()):
            grids += _portability_grids(session, export, targets) if export.manifest.workload else []
    is_unfinished = portability and session.control.stopped

    diagnoses = diagnose(session, summary) if with_diagnosis else Diagnoses()

    operators = {source.label: _operators(source, summary) for source in sources}
    cases, problems = load_corpus().files, list(session.catalog.problems.values())
    return CheckResult(
        summary=summary,
        exit_code=ExitCode.USAGE if problems else _exit_code(summary, grids, is_unfinished),
        problems=problems,
        not_applied=file_options.trtexec_command.refused,
        models=list(models),
        known_cases={
            each.cell: _known_cases(each, diagnoses, operators[each.model_id], cases) for each in summary.results
        },
        grids=grids,
        has_unfinished_grids=is_unfinished,
        engines=engines,
        diagnoses=diagnoses,
        fix_commands=_fix_commands(session, summary, diagnoses) if with_diagnosis else {},
        warnings=warnings_for_built(session, summary),
    )


def _fix_commands(session: Session, summary: Summary, diagnoses: Diagnoses) -> Mapping[CellId, Sequence[str]]:
    if not (diagnoses.graph_findings or any(each.outcome.is_failure for each in summary.results)):
        return {}
    from trtmatrix.workflows.fix.hints import fix_commands  # It loads onnx, which a check that passes does not need.

    return fix_commands(session, summary, diagnoses)


def _known_cases(
    result: Result, diagnoses: Diagnoses, operators: Collection[str], cases: Mapping[str, CaseFile]
) -> list[KnownCase]:
    """Return the cases for the cell's own failure, and those with the same message as a later cause."""
    found = {each.case: each for each in known_cases(result, operators, cases)}
    for cause in diagnoses.of(result).causes[1:]:
        later = result.model_copy(update={"attempts": (cause.failure,), "chosen": 0})
        found |= {each.case: each for each in known_cases(later, operators, cases) if each.same_message}
    return list(found.values())


def _operators(source: UserSource, summary: Summary) -> Collection[str]:
    """A module's operators are known only once it is exported."""
    if isinstance(source, FileSource):
        return source.operators
    made = (each for each in summary.exports if each.label == source.label and each.manifest.workload)
    return next((each.workload.operators for each in made), ())


def _renamed(sources: Sequence[UserSource], name: str | None) -> Sequence[UserSource]:
    if name is None:
        return sources
    if not name.strip() or len({source.label.case for source in sources}) > 1:
        raise InputError("--name takes a name that is not empty, and goes with one model.")
    return [replace(source, label=source.label.model_copy(update={"case": name})) for source in sources]


def is_refusal(verdict: Attempt) -> bool:
    """A runtime may refuse the engine of another release. It may not crash on that engine, or run it wrongly."""
    return verdict.outcome is Outcome.FAIL and verdict.stage is Stage.LOAD and not verdict.silent


def is_portability_failure(verdict: Attempt) -> bool:
    return verdict.outcome.is_failure and not is_refusal(verdict)


def _exit_code(summary: Summary, grids: Sequence[PortabilityGrid], is_unfinished: bool) -> ExitCode:
    pairs = [(pair, verdict) for grid in grids for pair, verdict in grid.verdicts.items()]
    loaded = [verdict for (builder, loader), verdict in pairs if builder != loader]
    if summary.exit_code is ExitCode.UNEXPECTED or any(map(is_portability_failure, loaded)):
        return ExitCode.UNEXPECTED
    # A model is not checked if no target was given it, or if it was only built on a host that could run it.
    needed = min(summary.plan.require, Stage.RUN, key=lambda stage: stage.order)
    checked = {each.case for each in summary.results if each.target_verdict and each.target_verdict.cleared(needed)}
    has_error = any(verdict.outcome is Outcome.ERROR for _, verdict in pairs)
    if is_unfinished or has_error or checked < {source.label.case for source in summary.plan.model_sources}:
        return ExitCode.INCOMPLETE
    return summary.exit_code


def _portability_grids(session: Session, export: Export, targets: Sequence[Target]) -> list[PortabilityGrid]:
    """Return the grid for plain engines, and the grid for version-compatible engines."""
    label = export.label
    name = f"{label.case} ({label.exporter}, opset {label.opset})" if label.exporter else label.case
    grids = [PortabilityGrid(name, flag, [target.column for target in targets]) for flag in (False, True)]
    with suppress(StoppedError):
        for grid in grids:
            settings = export.workload.settings.model_copy(update={"version_compatible": grid.version_compatible})
            _fill_grid(session, grid, with_settings(export, settings), targets)
    return grids


def _fill_grid(session: Session, grid: PortabilityGrid, export: Export, targets: Sequence[Target]) -> None:
    def verdict_of(target: Target, options: CellOptions) -> Attempt:
        result = session.run(export, target, options)
        return result.target_verdict or result.verdict

    def build(target: Target) -> None:
        verdict = verdict_of(target, CellOptions(save_engine=engines[target.column]))
        grid.verdicts[target.column, target.column] = verdict
        if not verdict.cleared(Stage.BUILD):
            engines[target.column].unlink(missing_ok=True)

    def load(target: Target, engine: Path) -> Attempt:
        observed = session.column(target).observed
        if observed is not None and observed.limit:
            return Attempt(outcome=Outcome.SKIPPED, message=f"not loaded: {observed.limit}")
        verdict = verdict_of(target, CellOptions(load_engine=engine, confirm=False))
        needs_retry = is_portability_failure(verdict)
        return verdict_of(target, CellOptions(load_engine=engine)) if needs_retry else verdict

    def load_others(target: Target) -> None:
        for builder, engine in engines.items():
            if builder != target.column and engine.exists():
                grid.verdicts[builder, target.column] = load(target, engine)

    with tempfiles.scratch() as folder:
        engines = {target.column: Path(folder, f"{number}.plan") for number, target in enumerate(targets)}
        session.map(build, targets)
        session.map(load_others, targets)
