"""The contents of ``compat.json``. The docstrings are its schema's text. Within a format, fields are only added."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from trtmatrix.config.case import CaseFile, Expectation
from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.conditions import Condition, Conditions
from trtmatrix.knowledge.documented import contradictions, listing_of
from trtmatrix.knowledge.operator_support import (
    OperatorSupport,
    OperatorTestOutcome,
    SupportByTarget,
    SupportLevel,
    TargetKey,
)
from trtmatrix.knowledge.snapshot import Snapshot
from trtmatrix.knowledge.table import CellRow, cell_row
from trtmatrix.knowledge.version_ranges import ReleaseRange


class _Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class MeasuredSpan(_Model):
    """Consecutive releases with the same outcome, stage and cause."""

    versions: list[str]
    """Every release in the span, oldest first. Each was tested. The span says nothing about other releases."""
    outcome: Outcome
    stage: Stage | None
    silent: bool
    trigger_absent: bool
    message: str
    wrong_export: bool = False
    """Whether the target succeeded with a file whose own outputs are wrong. The model does not work there."""


class MeasuredRange(_Model):
    """One variant over the releases of one product, all else being equal."""

    product: str
    variant: str
    precision: str
    opset: int | None
    """Read back from the file or, if there is no file, the requested opset."""
    requested_opset: int | None = None
    mode: str | None
    """For torch: the exporter's mode."""
    frontend: str | None
    settings: str
    """Builder settings that differ from the defaults."""
    gpu: str | None
    exporters: list[str]
    """For TensorRT: the exporters whose files gave these spans."""
    summary: str
    spans: list[MeasuredSpan]


class CaseFacts(_Model):
    title: str
    page: str
    """Relative to this file."""
    links: list[str]
    """The public reports."""
    workarounds: list[str]
    """The names of the variants that are workarounds."""
    ranges: list[MeasuredRange]
    """Computed from results."""
    expectations: list[Expectation]
    """As the case file states them. An expectation whose evidence is `reported` was not measured."""


class OperatorFacts(_Model):
    """One operator on one target."""

    column: str
    gpu: str | None
    level: SupportLevel
    tests: dict[OperatorTestOutcome, int]
    """How many of ONNX's tests had each outcome."""
    generated: dict[OperatorTestOutcome, int] = {}
    """How many models of the operator sweep had each outcome."""
    realistic_only: int
    """How many of the working tests work only with constant axes and shapes, or an older opset."""
    wrong_only_as_written: int
    """How many of the wrong tests pass with constant axes and shapes, or an older opset."""
    cases: list[str]
    """The operator's cases that work on this target. With one, the level is `partial` even if every test fails."""
    wrong_cases: list[str] = []
    """The operator's cases that are silently wrong on this target. They do not change the level."""
    types: dict[str, SupportLevel]
    """The level among the tests that have an input or output of each type."""


class ConditionFacts(Condition):
    """A failure of one operator, inferred from the measured results of the operator sweep."""

    sentence: str


class Documented(_Model):
    """What the vendor's documents say of one operator. It was not measured."""

    since: str | None
    """The first release of TensorRT that lists it as supported. Null if none does."""
    source: str
    contradicted_on: dict[str, str]
    """The measured targets for which the documents are wrong, with what was measured."""


class Compat(_Model):
    """Measured compatibility of PyTorch, ONNX and TensorRT releases."""

    format: Literal[1]
    updated: str | None
    """When the newest run started, in UTC."""
    cases: dict[str, CaseFacts]
    operators: dict[str, list[OperatorFacts]]
    conditions: dict[str, list[ConditionFacts]] = {}
    """By operator."""
    documented: dict[str, Documented] = {}
    """By operator."""
    cells: list[CellRow]
    """The newest conclusive result of each cell of the cases. The cells of suites are summarized in `operators`."""


def compat_facts(
    snapshot: Snapshot,
    ranges: Mapping[str, Sequence[ReleaseRange]],
    operators: Mapping[str, SupportByTarget],
    conditions: Conditions,
    case_page: Callable[[str], str],
) -> Compat:
    """Return everything but `cells`, which can be too many to hold at once and come from `compat_cells`.

    `case_page` gives the address of a case's page.
    """
    return Compat(
        format=1,
        updated=snapshot.updated,
        cases={name: _case(name, case_page(name), snapshot.files.get(name), found) for name, found in ranges.items()},
        operators={name: [_operator(*each) for each in targets.items()] for name, targets in operators.items()},
        conditions={
            name: [ConditionFacts(**dict(each), sentence=each.text) for each in own]
            for name, own in conditions.by_operator.items()
        },
        documented={
            name: Documented(**listing_of(name)._asdict(), contradicted_on=dict(contradictions(name, conditions)))
            for name in operators
        },
        cells=[],
    )


def compat_cells(snapshot: Snapshot) -> Iterator[CellRow]:
    return (cell_row(cell.result, cell.judgement.status) for cell in snapshot.cells.values() if not cell.result.suite)


def _case(name: str, page: str, file: CaseFile | None, ranges: Sequence[ReleaseRange]) -> CaseFacts:
    return CaseFacts(
        title=file.title if file else name,
        page=page,
        links=list(file.links) if file else [],
        workarounds=list(file.workarounds) if file else [],
        ranges=[_range(each) for each in ranges],
        expectations=list(file.expect) if file else [],
    )


def _range(found: ReleaseRange) -> MeasuredRange:
    spans = [
        MeasuredSpan(
            versions=span.versions,
            outcome=span.last.verdict.outcome,
            stage=span.last.verdict.stage,
            silent=span.last.verdict.silent,
            trigger_absent=span.last.trigger_absent,
            message=span.last.verdict.message,
            wrong_export=span.last.wrong_export,
        )
        for span in found.spans
    ]
    return MeasuredRange(**found.conditions._asdict(), exporters=found.exporters, summary=found.summary, spans=spans)


def _operator(target: TargetKey, support: OperatorSupport) -> OperatorFacts:
    return OperatorFacts(
        column=target.column,
        gpu=target.gpu,
        level=support.level,
        tests=Counter(test.outcome for test in support.tests),
        generated=Counter(model.outcome for model in support.generated),
        realistic_only=sum(test.realistic_only for test in support.tests),
        wrong_only_as_written=sum(test.wrong_only_as_written for test in support.tests),
        cases=list(support.cases),
        wrong_cases=list(support.wrong_cases),
        types={name: part.level for name, part in support.by_type().items()},
    )
