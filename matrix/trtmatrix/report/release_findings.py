"""What fails on one measured release: its cases, the conditions of its operators, and ONNX's tests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.conditions import Condition, Conditions, Evidence, Failure, is_type
from trtmatrix.knowledge.expectations import judge
from trtmatrix.knowledge.failure_groups import failure_of
from trtmatrix.knowledge.operator_support import (
    OperatorSupport,
    OperatorTestOutcome,
    SupportByTarget,
    SupportLevel,
    most_tested_first,
)
from trtmatrix.knowledge.prediction import last_run_release, measured_target
from trtmatrix.knowledge.releases import ReleaseId, release_id
from trtmatrix.knowledge.snapshot import CellSummary
from trtmatrix.report.cell_style import CellStyle, verdict_style
from trtmatrix.report.columns import GridColumn
from trtmatrix.report.matrices import Cases
from trtmatrix.report.remedies import Remedy, remedies
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt


class CaseResult(NamedTuple):
    """The cell that stands for one variant of a case: a failing one, if any exporter or setting gives one."""

    result: Result
    verdict: Attempt
    title: str
    remedies: list[Remedy]

    @property
    def style(self) -> CellStyle:
        return verdict_style(self.verdict, trigger_absent=self.result.trigger_absent)


class ConditionLine(NamedTuple):
    condition: Condition
    evidence: Evidence
    #: The evidence that has a repair, with the name of its target. It is the release's own, if that has one.
    repair: tuple[str, Evidence] | None

    @property
    def is_about_types(self) -> bool:
        clauses = self.condition.clauses
        return len(clauses) == 1 and is_type(clauses[0].feature) and self.condition.failure == "fail"


@dataclass
class ReleaseFindings:
    columns: list[GridColumn]
    cases: list[CaseResult] = field(default_factory=list)
    conditions: list[ConditionLine] = field(default_factory=list)
    operators: dict[str, OperatorSupport] = field(default_factory=dict)
    #: If its engines were not run: the last earlier target whose engines were, and what failed there after the build.
    earlier: str | None = None
    predicted: list[ConditionLine] = field(default_factory=list)

    @property
    def has_run(self) -> bool:
        results = (*(each.result for each in self.cases), *(each.results[0] for each in self.operators.values()))
        return any(each.observed.reach is Stage.COMPARE or each.outcome is Outcome.PASS for each in results)

    def failing_cases(self, failure: Failure) -> list[CaseResult]:
        return [each for each in self.cases if failure_of(each.verdict) == failure]

    def failing_when(self, failure: Failure) -> list[ConditionLine]:
        return [each for each in self.conditions if each.condition.failure == failure]

    def failing_in_tests(self, failure: Failure) -> list[str]:
        """Return the operators for which only ONNX's tests show such a failure. A refusal must be of every test."""
        explained = {each.condition.operator for each in self.failing_when(failure)}
        outcome = OperatorTestOutcome.WRONG if failure == "wrong" else OperatorTestOutcome.CRASHED
        return [
            name
            for name, support in self.operators.items()
            if name not in explained
            if (support.level is SupportLevel.UNSUPPORTED if failure == "fail" else support.counts[outcome])
        ]


def release_of(result: Result) -> ReleaseId | None:
    return release_id(result.observed.product, result.observed.version)


def findings_by_release(
    columns: list[GridColumn],
    cases: Cases,
    files: Mapping[str, CaseFile],
    support: Mapping[str, SupportByTarget],
    conditions: Conditions,
) -> dict[ReleaseId, ReleaseFindings]:
    """A release counts as measured if it has a conclusive result."""
    found: defaultdict[ReleaseId, ReleaseFindings] = defaultdict(lambda: ReleaseFindings([]))
    order = {column.key: position for position, column in enumerate(columns)}
    for name, variants in cases.items():
        for release, each in _case_results(name, variants, files.get(name), order):
            found[release].cases.append(each)
    for name, targets in support.items():
        for _, own in sorted(most_tested_first(targets), key=lambda item: order[item[0].column]):
            if own.tested and (tested := release_of(own.results[0])):
                found[tested].operators.setdefault(name, own)
    for release, findings in found.items():
        findings.columns = [each for each in columns if each.release == release]
        if target := measured_target(conditions, release.product, release.version):
            findings.conditions = _lines(conditions, target)
            findings.earlier = last_run_release(conditions, target)
            earlier = _lines(conditions, findings.earlier) if findings.earlier else []
            findings.predicted = [each for each in earlier if each.evidence.is_after_build]
    return dict(found)


def _case_results(
    name: str, variants: Mapping[str, list[CellSummary]], file: CaseFile | None, order: Mapping[str, int]
) -> Iterator[tuple[ReleaseId, CaseResult]]:
    results = [cell.result for cells in variants.values() for cell in cells]
    for cells in variants.values():
        tested: defaultdict[ReleaseId, list[tuple[Result, Attempt]]] = defaultdict(list)
        for result in (cell.result for cell in cells):
            verdict = result.target_verdict
            known = judge(result, file.expect if file else ()).expectation
            if known and known.other_cause and result.outcome.is_failure:
                continue  # The title would name a fault that this release may not have.
            if verdict and verdict.outcome.is_conclusive and (release := release_of(result)):
                tested[release].append((result, verdict))
        for release, own in tested.items():
            result, verdict = min(own, key=lambda each: (not each[1].outcome.is_failure, order[each[0].column]))
            advice = list(remedies(result, file, results)) if verdict.outcome.is_failure else []
            yield release, CaseResult(result, verdict, file.title if file else name, advice)


def _lines(conditions: Conditions, target: str) -> list[ConditionLine]:
    lines = []
    for condition in (each for own in conditions.by_operator.values() for each in own if target in each.evidence):
        repairs = [item for item in condition.evidence.items() if item[1].repair]
        best = max(repairs, key=lambda item: (item[0] == target, item[1].repair_is_proved), default=None)
        lines.append(ConditionLine(condition, condition.evidence[target], best))
    return lines
