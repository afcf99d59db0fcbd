"""Runs the graphs of a seed in order, and keeps the failures that are new.

Graphs run in parallel, but their outcomes are taken in order. A graph is compared only with findings that lie a fixed
distance before it. So the same seed gives the same findings, with any number of jobs and after any interruption.
"""

from __future__ import annotations

import itertools
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.entries import Target
from trtmatrix.enums import ExitCode, Outcome
from trtmatrix.errors import HostError, InputError, StoppedError
from trtmatrix.files import digest
from trtmatrix.knowledge.known_issues import known_cases
from trtmatrix.knowledge.prediction import measured_target, shipped_conditions
from trtmatrix.logs import one_line
from trtmatrix.session import Session
from trtmatrix.sources.generated.plan import GraphPlan
from trtmatrix.store.records import Observed, Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike, message_of
from trtmatrix.workflows.hunt.case_folder import write_finding
from trtmatrix.workflows.hunt.records import Cause, Finding, HuntState, Limit, names_a_limit
from trtmatrix.workflows.hunt.trials import IN_FRESH_WORKER, Trials, is_clear_failure

#: How many graphs may be in progress beyond the oldest unfinished one.
_WINDOW = 200
_MOST_ERRORS = 5
_SECONDS_BETWEEN_SAVES = 5

#: What became of a graph on one target.
Status = Literal["worked", "left out", "limit", "known", "duplicate", "unconfirmed", "new", "error"]


class _Outcome(NamedTuple):
    status: Status
    target: Target | None = None
    failure: Attempt | None = None
    #: For `new`: the reduced plan.
    plan: GraphPlan | None = None


@dataclass
class HuntResult:
    out: Path
    seed: int
    #: The positions of the graphs that this call has run.
    first: int
    end: int
    #: What each usable target loaded, and why each other target cannot be used.
    observed: dict[str, Observed]
    unusable: dict[str, Attempt]
    state: HuntState
    findings: list[Finding] = field(default_factory=list)
    counts: Counter[Status] = field(default_factory=Counter)
    #: The host error that ended the hunt.
    problem: str = ""

    @property
    def exit_code(self) -> ExitCode:
        has_run = self.counts.total() > self.counts["left out"] + self.counts["error"]
        is_complete = has_run and not self.unusable and not self.problem
        return ExitCode.UNEXPECTED if self.findings else ExitCode.OK if is_complete else ExitCode.INCOMPLETE


def hunt(
    session: Session, targets: Sequence[Target], out: Path, seed: int, graphs: int | None, seconds: float
) -> HuntResult:
    """Run until `graphs` more graphs are done, or for `seconds` after the targets are ready."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / ".lock", timeout=0):
            return _Hunt(session, targets, out, seed).run(graphs, seconds)
    except Timeout:
        raise InputError(f"Another hunt is using {out}. Choose another --out.") from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None


class _Hunt:
    def __init__(self, session: Session, targets: Sequence[Target], out: Path, seed: int) -> None:
        self._session, self._state, self._cases = session, HuntState.load(out), load_corpus().files
        self._state.save(out)
        columns = list(zip(targets, session.map(session.column, targets), strict=True))
        observed = {target.column: column.observed for target, column in columns if column.observed}
        unusable = {target.column: column.host_error for target, column in columns if column.host_error}
        self._targets = [target for target in targets if target.column in observed]
        self._key = f"seed {seed} on {', '.join(sorted(observed))}"
        first = self._state.progress.get(self._key, 0)
        self._result = HuntResult(out, seed, first, first, observed, unusable, self._state)
        releases = (measured_target(shipped_conditions(), each.product, each.version) for each in observed.values())
        self._trials = Trials(session, sorted(set(filter(None, releases))))
        self._errors = 0

    def run(self, graphs: int | None, seconds: float) -> HuntResult:
        result, pending, saved = self._result, deque[Future[list[_Outcome]]](), time.monotonic()
        if not self._targets:
            return result
        self._session.control.deadline = time.monotonic() + seconds
        numbers = itertools.islice(itertools.count(result.first), graphs)
        with ThreadPoolExecutor(self._session.executors[0].slots) as threads:
            try:
                with suppress(StoppedError):
                    while True:
                        more = itertools.islice(numbers, _WINDOW - len(pending))
                        pending.extend(threads.submit(self._examine, number) for number in more)
                        if not pending:
                            break
                        self._take(pending.popleft().result())
                        if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                            saved = self._save()
            except HostError as error:
                result.problem = f"{error.message.rstrip('.')}. {error.advice}".strip()
            finally:
                self._session.stop()
                threads.shutdown(cancel_futures=True)
                self._state.save(result.out)
        return result

    def _save(self) -> float:
        result = self._result
        self._state.save(result.out)
        self._session.listener.progress(f"Graphs: {result.end - result.first}. New findings: {len(result.findings)}.")
        return time.monotonic()

    def _examine(self, number: int) -> list[_Outcome]:
        self._session.control.check()
        plan, name = self._trials.new_plan(self._result.seed, number), f"graph-{number}"
        with self._trials.exported(plan, name) as export:
            if export is None or not plan.steps:
                return [_Outcome("left out")]
            verdicts = [(target, self._trials.verdict(export, target)) for target in self._targets]
        seed = self._result.seed
        causes = [each.cause for each in self._state.findings if each.seed != seed or each.number <= number - _WINDOW]
        outcomes = []
        for target, verdict in reversed(verdicts):
            outcomes.append(self._triage(plan, name, target, verdict, causes))
            # The other releases probably fail for the same cause.
            causes += [Cause.of(verdict, plan.operators)] if verdict.outcome.is_failure else []
        return outcomes

    def _triage(self, plan: GraphPlan, name: str, target: Target, verdict: Attempt, causes: list[Cause]) -> _Outcome:
        if verdict.outcome is Outcome.ERROR:
            return _Outcome("error", target, verdict)
        if not is_clear_failure(verdict):
            return _Outcome("worked" if verdict.outcome.is_success else "left out")
        if names_a_limit(verdict):
            return _Outcome("limit", target, verdict)
        if any(cause.explains(Cause.of(verdict, plan.operators)) for cause in causes):
            return _Outcome("duplicate")
        if verdict.is_suspect and not self._confirmed(plan, name, target, verdict):
            return _Outcome("unconfirmed")
        return _Outcome("new", target, verdict, self._trials.reduced(plan, name, target, verdict))

    def _confirmed(self, plan: GraphPlan, name: str, target: Target, failure: Attempt) -> bool:
        with self._trials.exported(plan, name) as export:
            return export is not None and ended_alike(self._trials.verdict(export, target, IN_FRESH_WORKER), failure)

    def _take(self, outcomes: list[_Outcome]) -> None:
        """Add the outcomes of the next graph to the result."""
        statuses = []
        for status, target, failure, plan in outcomes:
            if target and failure and status == "limit":
                limit = Limit(target=target.column, operator=failure.operator, message=one_line(failure.message))
                self._state.limits.setdefault(f"{target.column}: {message_of(failure)}", limit)
            statuses.append(self._keep(plan, target, failure) if plan and target and failure else status)
        error = next((each.failure for each in outcomes if each.status == "error"), None)
        self._errors = self._errors + 1 if error else 0
        if error and self._errors >= _MOST_ERRORS:
            raise HostError(error.message, advice=error.advice)
        self._result.counts.update(statuses)
        self._result.end = self._state.progress[self._key] = self._result.end + 1

    def _keep(self, plan: GraphPlan, target: Target, failure: Attempt) -> Status:
        """Write a reduced failure, unless it is a duplicate, a known case, or does not fail in a fresh worker."""
        cause = Cause.of(failure, plan.operators)
        if any(each.cause.explains(cause) for each in self._state.findings):
            return "duplicate"
        name = f"{'-'.join(plan.operators).lower()}-{digest(cause.model_dump())[:4]}"
        with self._trials.exported(plan, name) as export:
            failed = export and self._session.run(export, target, IN_FRESH_WORKER)
            if not (export and failed and is_clear_failure(failed.verdict) and ended_alike(failed.verdict, failure)):
                return "unconfirmed"
            if self._is_known(failed, set(plan.operators)):
                return "known"
            results = [failed if each is target else self._session.run(export, each) for each in self._targets]
            finding = Finding(
                name=name,
                target=target.name,
                **failed.verdict.model_dump(include={"outcome", "stage", "silent", "message"}),
                operators=plan.operators,
                outcomes={each.column: each.outcome for each in results},
                cause=cause,
                seed=self._result.seed,
                number=self._result.end,
            )
            write_finding(self._session, self._result.out, finding, export, target, results)
        self._result.findings.append(finding)
        self._state.findings.append(finding)
        self._state.save(self._result.out)
        self._session.listener.progress(f"New: {name} on {target.column}: {one_line(finding.message)}")
        return "new"

    def _is_known(self, failed: Result, operators: set[str]) -> bool:
        """A case of the corpus has the same message, or fails alike with the same operators."""
        alike = known_cases(failed, operators, self._cases)
        return any(each.same_message or set(self._cases[each.case].triggers) == operators for each in alike)
