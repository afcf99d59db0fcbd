"""What a contribution holds. It comes from a stranger, so every field is limited, and unknown fields are refused.

It has no logs, no target names and no arguments, since those name paths.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from trtmatrix.config.entries import column_label
from trtmatrix.contributions.redaction import has_path
from trtmatrix.enums import DEFAULT_VARIANT, Frontend, Outcome, Precision, Reason, Stage
from trtmatrix.verdict.attempt import Attempt

MESSAGE_LIMIT = 600
NAME_LIMIT = 200


def _public_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it has a control character")
    if has_path(text):
        raise ValueError("it has a path")
    return text


def _real_time(text: str) -> str:
    datetime.fromisoformat(text)
    return text


Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{24}$")]
Version = Annotated[str, Field(pattern=r"^[0-9]{1,9}(\.[0-9]{1,9}){0,4}([a-z.+-][0-9a-z.+-]{0,39})?$")]
Time = Annotated[str, Field(pattern=r"^20[0-9]{2}-[0-9-]{5}T[0-9:]{8}Z$"), AfterValidator(_real_time)]
Words = Annotated[str, Field(max_length=NAME_LIMIT), AfterValidator(_public_line)]
#: ``CASE/VARIANT``, or ``SUITE/TEST/VARIANT``.
ModelName = Annotated[str, Field(max_length=NAME_LIMIT, pattern=r"^(\w[\w.+-]*/){1,2}\w[\w.+-]*$")]


class StrictRecord(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Verdict(StrictRecord):
    """The public part of a target's `Attempt`."""

    outcome: Outcome
    stage: Stage
    message: Annotated[str, Field(max_length=MESSAGE_LIMIT), AfterValidator(_public_line)] = ""
    reason: Reason | None = None
    node: Words | None = None
    operator: Words | None = None
    signal: Words | None = None
    silent: bool = False
    error: float | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.outcome.is_conclusive or self.stage.is_exporter_stage:
            raise ValueError(f"'{self.outcome}' at '{self.stage}' says nothing about TensorRT")
        if self.outcome is Outcome.PASS and self.stage is not Stage.COMPARE:
            raise ValueError(f"a pass needs the stage 'compare', and this has '{self.stage}'")
        if self.outcome is not Outcome.PASS and self.outcome.is_success and self.stage is Stage.PARSE:
            raise ValueError(f"'{self.outcome}' needs an engine, and this ended at 'parse'")
        if self.silent and self.outcome is not Outcome.FAIL:
            raise ValueError(f"'{self.outcome}' cannot be silently wrong")
        return self

    @classmethod
    def of(cls, attempt: Attempt, redact: Callable[[str, int], str]) -> Self:
        assert attempt.stage is not None, "only a conclusive attempt is contributed"
        has_error = attempt.error is not None and 0 <= attempt.error < 1e300
        return cls(
            outcome=attempt.outcome,
            stage=attempt.stage,
            reason=Reason(attempt.reason) if attempt.reason else None,
            signal=attempt.signal,
            silent=attempt.silent,
            error=float(f"{attempt.error:.2g}") if has_error else None,
            **cls.public_texts(attempt, redact),
        )

    @staticmethod
    def public_texts(attempt: Attempt, redact: Callable[[str, int], str]) -> dict[str, str]:
        """Return the fields of an attempt that hold free text, as they may be published."""
        limits = {"message": MESSAGE_LIMIT, "node": NAME_LIMIT, "operator": NAME_LIMIT}
        return {key: redact(text, limit) for key, limit in limits.items() if (text := getattr(attempt, key))}

    @cached_property
    def attempt(self) -> Attempt:
        """The same verdict, for the functions that describe and compare attempts."""
        return Attempt(**self.model_dump(), date="")


class Cell(StrictRecord):
    """One model on one release."""

    opset: int | None = Field(default=None, ge=1, le=999)
    precision: Precision = "fp32"
    #: The release that exported it. None for a bare ONNX graph.
    torch: Version | None = None
    #: For a case: a hash of its files and keys.
    definition: Hash | None = None
    #: A hash of the graph and its weights.
    graph: Hash
    #: A hash of the graph, the inputs and the rules of comparison, as in `ExportInfo.content`.
    content: Hash
    trigger_absent: bool = False
    flaky: bool = False
    verdict: Verdict


class Control(NamedTuple):
    """How a control cell must end."""

    #: What it shows, to complete "The control cell that ...".
    purpose: str
    outcome: Outcome
    stage: Stage

    def is_met(self, verdict: Verdict, reach: Stage) -> bool:
        if self.stage.order > reach.order:
            return verdict.outcome is Outcome.BUILT
        is_wrong = self.outcome is Outcome.FAIL and self.stage is Stage.COMPARE
        return (verdict.outcome, verdict.stage, verdict.silent) == (self.outcome, self.stage, is_wrong)


#: By their names. The models are in ``workflows/contribute/controls/``.
CONTROLS = {
    "controls/default": Control("must pass", Outcome.PASS, Stage.COMPARE),
    "controls/one-wrong-value": Control("has one wrong value in its reference", Outcome.FAIL, Stage.COMPARE),
    "controls/scaled": Control("has a reference that is 10% too large", Outcome.FAIL, Stage.COMPARE),
    "controls/unknown-operator": Control("has an operator that does not exist", Outcome.FAIL, Stage.PARSE),
}


def control_problem(controls: Mapping[str, Cell], reach: Stage) -> str:
    """Return a sentence about the first control cell that did not end as it must, or an empty text."""
    if unknown := sorted(controls.keys() - CONTROLS.keys()):
        return f"there is no control cell {unknown[0]}"
    for name, control in CONTROLS.items():
        if name not in controls:
            return f"the control cell {name} has no result"
        if not control.is_met(verdict := controls[name].verdict, reach):
            return f"the control cell {name} {control.purpose}, but it gave '{verdict.outcome}' at '{verdict.stage}'"
    return ""


class ColumnId(NamedTuple):
    product: str
    version: str
    frontend: str
    settings: str
    gpu: str | None
    reach: Stage


class Column(StrictRecord):
    """One release on one GPU."""

    product: Literal["tensorrt", "tensorrt-rtx"]
    #: As it was loaded.
    version: Version
    frontend: Frontend = "python"
    #: The builder settings that differ from the defaults, in the words of a column's label.
    settings: Words = ""
    gpu: Words | None = None
    compute_capability: Version | None = None
    driver: Words | None = None
    unsupported_gpu: bool = False
    uses_tf32: bool | None = None
    #: The last stage that the host could reach.
    reach: Stage
    #: When its newest result was added.
    date: Time
    # Without `fail_fast`, the list of a hostile file's errors could take gigabytes.
    controls: dict[ModelName, Cell] = Field(fail_fast=True)
    cells: dict[ModelName, Cell] = Field(default={}, fail_fast=True)
    #: The models that could not be exported, or that the release skipped. They are not tried again.
    untested: tuple[ModelName, ...] = Field(default=(), fail_fast=True)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.reach not in (Stage.BUILD, Stage.COMPARE):
            raise ValueError("'reach' is neither 'build' nor 'compare'")
        needs_gpu = self.reach is Stage.COMPARE or self.product == "tensorrt"
        if (needs_gpu or self.gpu or self.compute_capability) and not (self.gpu and self.compute_capability):
            raise ValueError("it lacks the name or the compute capability of its GPU")
        if problem := control_problem(self.controls, self.reach):
            raise ValueError(problem)
        for name, cell in self.cells.items():
            ran = cell.verdict.outcome is Outcome.RAN or cell.verdict.stage.order > Stage.BUILD.order
            if ran and self.reach is Stage.BUILD:
                raise ValueError(f"{name} ran an engine, but the host could only build")
        return self

    @property
    def id(self) -> ColumnId:
        return ColumnId(self.product, self.version, self.frontend, self.settings, self.gpu, self.reach)

    @property
    def label(self) -> str:
        release = column_label(f"{self.product} {self.version}", self.frontend, self.settings)
        return f"{release} on {self.gpu}" if self.gpu else f"{release} with no GPU"


class Contribution(StrictRecord):
    format: Literal[1]
    #: A random number that the contributor's cache keeps. Files with the same one are one source.
    source: Hash
    #: The public name that the contributor chose, if any.
    name: Annotated[str, Field(pattern=r"^(\w[\w .-]{0,59})?$"), AfterValidator(_public_line)] = ""
    trtmatrix: Version
    onnx: Version
    #: A hash of the code that made the models and the verdicts.
    code: Hash
    columns: tuple[Column, ...] = Field(default=(), max_length=200, fail_fast=True)

    @model_validator(mode="after")
    def _has_each_column_once(self) -> Self:
        counts = Counter(column.id for column in self.columns)
        if repeated := [column for column in self.columns if counts[column.id] > 1]:
            raise ValueError(f"it has {repeated[0].label} twice")
        return self

    def with_column(self, column: Column) -> Self:
        """Add a column, or replace the one with its id."""
        columns = {each.id: each for each in self.columns} | {column.id: column}
        return self.model_copy(update={"columns": tuple(columns.values())})


def model_name(case: str, variant: str) -> str:
    return f"{case}/{variant}"


def split_name(name: str) -> tuple[str | None, str, str]:
    """Return the suite, the case and the variant, as a `ModelId` has them."""
    case, _, variant = name.rpartition("/")
    return case.rpartition("/")[0] or None, case, variant


def model_title(name: str) -> str:
    return name.removesuffix(f"/{DEFAULT_VARIANT}")
