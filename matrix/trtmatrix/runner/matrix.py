"""Runs a whole matrix, and summarizes its results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from trtmatrix.config.case import CaseFile
from trtmatrix.config.entries import Target
from trtmatrix.enums import ExitCode, Outcome, Stage
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ExportService, ModelSource
from trtmatrix.files import digest
from trtmatrix.knowledge.changes import Change, Kind
from trtmatrix.knowledge.expectations import Judgement, judge
from trtmatrix.runner.column import ColumnState
from trtmatrix.runner.executor import CellOptions, Executor
from trtmatrix.runner.result_cache import ArgumentsOf, ResultCache
from trtmatrix.runner.scheduler import Scheduler
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store, check_store_kind


@dataclass(frozen=True)
class Plan:
    """What to run."""

    model_sources: Sequence[ModelSource]
    targets: Sequence[Target]
    #: The case files, whose expectations the results are checked against.
    cases: Mapping[str, CaseFile] = field(default_factory=dict)
    cell_options: CellOptions = field(default_factory=CellOptions)
    #: The stage that this host must be able to reach with at least one target.
    require: Stage = Stage.BUILD
    reuse: bool = True
    profile: str | None = None
    #: Run only part I of N, counting from 1.
    shard: tuple[int, int] | None = None
    #: Gives each result its `arguments`.
    arguments_of: ArgumentsOf = field(default=lambda result: None)

    def sources_for(self, target: Target) -> set[int]:
        """Return the positions of the model sources to run on a target. Every host computes the same shards."""
        if self.shard is None:
            return set(range(len(self.model_sources)))
        part, parts = self.shard
        # Shard by model source, so that no export is made on two hosts. With too few sources, shard by cell.
        offset = self.targets.index(target) * len(self.model_sources) if len(self.model_sources) < parts else 0
        return {number for number in range(len(self.model_sources)) if (offset + number) % parts == part - 1}


@dataclass(frozen=True)
class Summary:
    plan: Plan
    run: str
    columns: Sequence[ColumnState]
    results: Sequence[Result]
    judgements: Sequence[Judgement]
    changes: Sequence[Change]
    #: The number of cells that the run did not get to.
    undone: int
    #: Warnings about the store.
    warnings: Sequence[str] = ()
    exports: Sequence[Export] = ()

    @property
    def reaches_required_stage(self) -> bool:
        reached = [column.observed.reach for column in self.columns if column.observed and column.observed.reach]
        return any(stage.order >= self.plan.require.order for stage in reached)

    @property
    def exit_code(self) -> ExitCode:
        regressed = any(change.kind is Kind.REGRESSED and change.after.suite for change in self.changes)
        if regressed or any(judgement.status.fails_run for judgement in self.judgements):
            return ExitCode.UNEXPECTED
        if not self.results and not self.undone and self.plan.shard:
            return ExitCode.OK  # There are more shards than cells.
        verdicts = [each for result in self.results for each in (result.verdict, result.target_verdict) if each]
        outcomes = {verdict.outcome for verdict in verdicts}
        tested = any(outcome.is_conclusive for outcome in outcomes)
        complete = tested and not self.undone and Outcome.ERROR not in outcomes and self.reaches_required_stage
        return ExitCode.OK if complete else ExitCode.INCOMPLETE


def run_matrix(
    plan: Plan,
    executors: Sequence[Executor],
    export_service: ExportService,
    store: Store,
    on_progress: Callable[[Result | None, int], None] = lambda result, total: None,
) -> Summary:
    """Run the plan and store each result. `on_progress` gets each result and the total number of cells."""
    check_store_kind(store, [plan.profile])
    columns = [
        ColumnState(executor, target, plan.sources_for(target)) for target in plan.targets for executor in executors
    ]
    total = sum(len(column.awaited) for column in columns)
    names = [target.column for target in plan.targets]
    shard = "{}/{}".format(*plan.shard) if plan.shard else None
    labels = [model_source.label for model_source in plan.model_sources]
    selection = digest([list(dict(label).values()) for label in labels], names, shard, plan.reuse)
    result_cache = ResultCache(
        store,
        set(names),
        plan.cases,
        reuse=plan.reuse,
        selection=selection,
        profile=plan.profile,
        shard=shard,
        arguments_of=plan.arguments_of,
    )
    results: list[Result] = []

    def collect(result: Result) -> None:
        results.append(result)
        on_progress(result, total)

    on_progress(None, total)
    scheduler = Scheduler(plan.model_sources, columns, export_service, result_cache, plan.cell_options, collect)
    try:
        scheduler.run()
    finally:
        result_cache.finish(undone=total - len(results))
    results.sort(
        key=lambda each: (each.case, each.title, each.exporter or "", each.opset or 0, names.index(each.column))
    )
    judgements = [judge(each, plan.cases[each.case].expect if each.case in plan.cases else ()) for each in results]
    changes, undone = result_cache.changes(results), total - len(results)
    return Summary(
        plan,
        result_cache.run_id,
        columns,
        results,
        judgements,
        changes,
        undone,
        result_cache.warnings,
        scheduler.exports,
    )
