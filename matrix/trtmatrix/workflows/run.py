"""The workflows of `run` and `export`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trtmatrix.config.catalog import Catalog
from trtmatrix.enums import ExitCode, Outcome, Stage
from trtmatrix.errors import InputError
from trtmatrix.export.manifest import Export
from trtmatrix.knowledge.expectations import Status, judge
from trtmatrix.knowledge.table import cell_row
from trtmatrix.runner.executor import CellOptions
from trtmatrix.runner.matrix import Plan, Summary
from trtmatrix.session import Session
from trtmatrix.sources.export_folder import export_all
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store
from trtmatrix.workflows.rerun import run_arguments
from trtmatrix.workflows.selection import Selection, TargetOptions, parse_shard

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class RunResult:
    """The result of a run. `exit_code`, `ok`, `problems` and `to_frame` are public."""

    summary: Summary
    #: The exit code of the command.
    exit_code: ExitCode
    #: Mistakes in case and catalogue files. The other cells ran.
    problems: Sequence[str]

    @property
    def ok(self) -> bool:
        """Whether the command would exit with 0."""
        return self.exit_code is ExitCode.OK

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each cell, with the columns of `trtmatrix.load_results`."""
        from trtmatrix.knowledge.dataframes import results_frame

        cells = zip(self.summary.results, self.summary.judgements, strict=True)
        return results_frame(cell_row(result, judgement.status) for result, judgement in cells)

    def __repr__(self) -> str:
        """Show the cells that are no pass, so that ``assert result.ok, result`` names the cause."""
        others = [each for each in self.summary.results if each.outcome is not Outcome.PASS]
        lines = [f"{_name(each)} on {each.column}: {each.outcome} {each.message}".strip() for each in others[:20]]
        heading = f"{type(self).__name__}(exit_code={self.exit_code:d}, cells={len(self.summary.results)})"
        return "\n  ".join([heading, *self.problems, *lines])


def _name(result: Result) -> str:
    return f"{result.title} ({result.exporter}, opset {result.opset})" if result.exporter else result.title


def plan_run(
    catalog: Catalog,
    selection: Selection,
    targets: TargetOptions,
    cell_options: CellOptions,
    *,
    require: Stage | None = None,
    fresh: bool = False,
    shard: str | None = None,
) -> Plan:
    """Whatever is not given comes from the selection's run profile."""
    profile = catalog.profile(selection.profile)
    chosen = targets.select(catalog, profile.targets)
    return Plan(
        model_sources=selection.model_sources,
        targets=chosen,
        cases=selection.cases,
        cell_options=cell_options,
        require=require or profile.require,
        reuse=profile.reuse and not fresh,
        profile=selection.profile,
        shard=None if shard is None else parse_shard(shard),
        arguments_of=run_arguments(catalog, selection.model_sources, targets, chosen),
    )


def run(session: Session, plan: Plan, out: Path, case_problems: Sequence[str] = (), *, fix: bool = False) -> RunResult:
    summary = session.run_matrix(plan, Store(out))
    if fix:
        from trtmatrix.workflows.fix.matrix import repair_failures

        summary = repair_failures(session, summary, Store(out))
    problems = [*session.catalog.problems.values(), *case_problems]
    return RunResult(summary, ExitCode.USAGE if problems else summary.exit_code, problems)


@dataclass(frozen=True)
class ExportResult:
    #: Each export, and how its verdict compares with the expectations of its case.
    exports: Sequence[tuple[Export, Status]]
    exit_code: ExitCode


def export(session: Session, selection: Selection, output: Path) -> ExportResult:
    """Write the exports into a folder for ``run --from``."""
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write exports to {output}: {error.strerror}") from None
    exports = export_all(selection.model_sources, selection.cases, session.export_service, output)
    judged = [(each, _status(each, selection)) for each in exports]
    if selection.problems or session.catalog.problems:
        return ExportResult(judged, ExitCode.USAGE)
    if any(status.fails_run for _, status in judged):
        return ExportResult(judged, ExitCode.UNEXPECTED)
    has_error = any(each.manifest.facts.verdict.outcome is Outcome.ERROR for each in exports)
    is_complete = len(exports) == len(selection.model_sources) and not has_error
    return ExportResult(judged, ExitCode.OK if is_complete else ExitCode.INCOMPLETE)


def _status(export: Export, selection: Selection) -> Status:
    case = selection.cases.get(export.label.case)
    result = Result(**dict(export.label), target="", export=export.manifest.facts)
    return judge(result, case.expect if case else ()).status
