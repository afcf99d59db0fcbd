"""Runs generated graphs on a target, and reduces those that fail. Nothing of a graph is kept afterwards."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from trtmatrix.config.entries import Target
from trtmatrix.enums import Outcome
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import TASK_SECONDS
from trtmatrix.runner.executor import CellOptions
from trtmatrix.session import Session
from trtmatrix.sources.generated.plan import GraphPlan
from trtmatrix.sources.generated.source import GeneratedSource
from trtmatrix.store.records import ModelId
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike
from trtmatrix.workflows.hunt import tasks

UNCONFIRMED, IN_FRESH_WORKER = CellOptions(confirm=False), CellOptions(confirm=False, isolated=True)

#: Wrong numbers count only if they exceed their allowance by this factor.
_CLEAR_MARGIN = 4
#: A reduction tries at most this many graphs, or the second number if each failure costs a worker or a time limit.
_MOST_TRIALS, _MOST_COSTLY_TRIALS = 120, 30


def is_clear_failure(verdict: Attempt) -> bool:
    wrong = [each.allowance_used for each in verdict.outputs if each.outcome == Outcome.FAIL]
    is_narrow = wrong and all(used is not None and used < _CLEAR_MARGIN for used in wrong)
    return verdict.outcome.is_failure and not (verdict.is_models_fault or verdict.is_out_of_memory or is_narrow)


class Trials:
    """Safe to use from several threads. Its methods raise StoppedError and HostError."""

    def __init__(self, session: Session, avoided_releases: Sequence[str]) -> None:
        self._session, self._releases = session, list(avoided_releases)

    def new_plan(self, seed: int, number: int) -> GraphPlan:
        return GraphPlan(**self._call(tasks.new_plan, seed=seed, number=number))

    @contextmanager
    def exported(self, plan: GraphPlan, name: str) -> Iterator[Export | None]:
        """Give None for a graph that may be invalid or unstable."""
        service = self._session.export_service
        with service.cache.draft() as folder:
            manifest = GeneratedSource(ModelId(case=name, opset=plan.opset), plan, is_strict=True).write(
                service, folder
            )
            verdict = manifest.facts.verdict
            if verdict.outcome is Outcome.ERROR:
                self._session.control.check()
                raise HostError(f"a graph could not be generated: {verdict.message}", advice=verdict.advice)
            yield Export(folder, manifest, is_temporary=True) if manifest.workload else None

    def verdict(self, export: Export, target: Target, options: CellOptions = UNCONFIRMED) -> Attempt:
        return self._session.run(export, target, options).verdict

    def reduced(self, plan: GraphPlan, name: str, target: Target, failure: Attempt) -> GraphPlan:
        """Take the first simpler plan that fails in the same way, until there is none."""
        left, tried = _MOST_TRIALS if failure.outcome is Outcome.FAIL else _MOST_COSTLY_TRIALS, set[str]()
        while True:
            for simpler in (GraphPlan(**each) for each in self._call(tasks.reductions, plan=plan.model_dump())):
                if (change := _change(plan, simpler)) in tried:
                    continue
                if not left:
                    return plan
                tried.add(change)
                left -= 1
                with self.exported(simpler, name) as export:
                    verdict = export and self.verdict(export, target)
                if verdict and is_clear_failure(verdict) and ended_alike(verdict, failure):
                    plan = simpler
                    break
            else:
                return plan

    def _call(self, task: Callable[..., object], **arguments: object) -> Any:
        with self._session.export_service.onnx_worker() as worker:
            reply = worker.call(task, TASK_SECONDS, releases=self._releases, **arguments)
        if reply.ending != "reply":
            self._session.control.check()
            raise HostError(f"a graph could not be generated: {reply.message}", log=reply.log)
        return reply.value


def _change(plan: GraphPlan, simpler: GraphPlan) -> str:
    """Name a simplification, so that it is tried only once on the same nodes."""

    def parts(each: GraphPlan) -> set[str]:
        steps = (f"{step.name} {step.source} {step.is_output}" for step in each.steps)
        return {
            each.dynamic,
            *steps,
            *(f"{step.name} {choice}" for step in each.steps for choice in step.choices.items()),
        }

    return repr([[step.name for step in simpler.steps], sorted(parts(simpler) - parts(plan))])
