"""``compat.json`` and its schema. Within a format, fields are only ever added."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter

from trtmatrix.config.case import CaseFile, Expectation
from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.operator_support import OperatorTestOutcome, Support, SupportLevel, TargetKey
from trtmatrix.knowledge.table import CellRow, cell_row
from trtmatrix.knowledge.version_ranges import Range
from trtmatrix.report.matrices import case_href
from trtmatrix.report.snapshot import Snapshot


class _Part(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class MeasuredSpan(_Part):
    """Neighbouring releases that gave the same answer."""

    versions: list[str]
    """Every release in it, oldest first. Each was tested, and nothing is claimed of any other."""
    outcome: Outcome
    stage: Stage | None
    silent: bool
    trigger_absent: bool
    message: str


class MeasuredRange(_Part):
    """One variant over the releases of one product, all else being equal."""

    product: str
    variant: str
    precision: str
    opset: int | None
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


class CaseFacts(_Part):
    title: str
    page: str
    """Relative to this file."""
    links: list[str]
    """The public reports."""
    workarounds: list[str]
    """The names of the variants that are workarounds."""
    ranges: list[MeasuredRange]
    """Worked out from results."""
    expectations: list[Expectation]
    """As the case file states them. Those whose evidence is `reported` were not measured."""


class OperatorFacts(_Part):
    """One operator on one target."""

    column: str
    gpu: str | None
    level: SupportLevel
    tests: dict[OperatorTestOutcome, int]
    """How many of ONNX's tests gave each answer."""
    realistic_only: int
    """How many of those that work do so only with constant axes and shapes, or an older opset."""
    wrong_only_as_written: int
    """How many of the wrong ones give the right numbers in that form."""
    cases: list[str]
    """The cases about the operator that work there. With one, the level is `partial` even if every test is refused."""
    wrong_cases: list[str] = []
    """The cases about the operator that are silently wrong there. They do not change the level."""
    types: dict[str, SupportLevel]
    """The level among the tests that have an input or output of each type."""


class Compat(_Part):
    """Measured compatibility of PyTorch, ONNX and TensorRT releases."""

    format: Literal[1]
    updated: str | None
    """When the newest run started, in UTC."""
    cases: dict[str, CaseFacts]
    operators: dict[str, list[OperatorFacts]]
    cells: list[CellRow]
    """The newest conclusive result of each cell of the cases. The cells of suites are summed up in `operators`."""


def write_compat(
    folder: Path,
    snapshot: Snapshot,
    ranges: Mapping[str, Sequence[Range]],
    operators: Mapping[str, Mapping[TargetKey, Support]],
) -> None:
    document = Compat(
        format=1,
        updated=snapshot.updated,
        cases={name: _case(name, snapshot.files.get(name), found) for name, found in ranges.items()},
        operators={name: [_operator(*each) for each in places.items()] for name, places in operators.items()},
        cells=[],
    )
    rows = (cell_row(cell.result, cell.judgement.status) for cell in snapshot.cells.values() if not cell.result.suite)
    serializer = TypeAdapter(CellRow).serializer
    with (folder / "compat.json").open("wb") as stream:  # The cells are too many to hold at once.
        stream.write(document.model_dump_json().encode().removesuffix(b"]}"))
        stream.writelines(b"%s\n%s" % (b"," if at else b"", serializer.to_json(row)) for at, row in enumerate(rows))
        stream.write(b"]}\n")
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Compat.model_json_schema()}
    (folder / "compat.schema.json").write_text(json.dumps(schema, indent=1), encoding="utf-8")


def _case(name: str, file: CaseFile | None, ranges: Sequence[Range]) -> CaseFacts:
    return CaseFacts(
        title=file.title if file else name,
        page=case_href(name),
        links=list(file.links) if file else [],
        workarounds=[key for key, variant in file.variants.items() if variant.workaround] if file else [],
        ranges=[_range(each) for each in ranges],
        expectations=list(file.expect) if file else [],
    )


def _range(found: Range) -> MeasuredRange:
    spans = [
        MeasuredSpan(
            versions=span.versions,
            outcome=span.last.verdict.outcome,
            stage=span.last.verdict.stage,
            silent=span.last.verdict.silent,
            trigger_absent=span.last.trigger_absent,
            message=span.last.verdict.message,
        )
        for span in found.spans
    ]
    return MeasuredRange(**found.conditions._asdict(), exporters=found.exporters, summary=found.sentence, spans=spans)


def _operator(place: TargetKey, support: Support) -> OperatorFacts:
    return OperatorFacts(
        column=place.column,
        gpu=place.gpu,
        level=support.level,
        tests=dict(support.counts),
        realistic_only=sum(trial.realistic_only for trial in support.trials),
        wrong_only_as_written=sum(trial.wrong_only_as_written for trial in support.trials),
        cases=list(support.cases),
        wrong_cases=list(support.wrong_cases),
        types={name: part.level for name, part in support.by_type().items()},
    )
