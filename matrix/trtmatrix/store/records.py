"""The stored form of results. Stores written by any release must stay readable, so fields are only ever added."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, model_validator

from trtmatrix.catalog.entries import column_label
from trtmatrix.catalog.settings import describe_settings
from trtmatrix.vocabulary import DEFAULT_VARIANT, ExportMode, Frontend, Outcome, Precision, Stage

#: The version of the store's files and of ``--json``.
FORMAT = 1


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Latency(Record):
    """Time of one inference in milliseconds, measured with the GPU otherwise idle."""

    median: float
    #: The quartiles, as a measure of the noise.
    low: float
    high: float
    samples: int


class Attempt(Record):
    """One try at one side of a cell: the exporter's (`export`, `verify`) or the target's (`parse` on)."""

    outcome: Outcome
    #: The last stage entered. None if the environment never came up.
    stage: Stage | None = None
    #: The line that names the cause.
    message: str = ""
    #: For `error` and `skipped`: the cure.
    advice: str = ""
    node: str | None = None
    operator: str | None = None
    #: Every operator that the parser has no importer for, and not only the first.
    unsupported: tuple[str, ...] = ()
    signal: str | None = None
    #: The largest difference from the reference, as a share of its channel's scale, and the share that was allowed.
    error: float | None = None
    tolerance: float | None = None
    #: The largest absolute difference.
    max_abs: float | None = None
    #: True if nothing complained, and yet the numbers, shapes or types were wrong.
    silent: bool = False
    precision_built: str | None = None
    seconds: dict[Stage, float] = {}
    latency: Latency | None = None
    notes: tuple[str, ...] = ()
    #: Whether the worker had served no cell before.
    fresh_worker: bool = False
    #: When it was made. A reused attempt keeps its date.
    date: str = ""
    log: str = ""

    @model_validator(mode="before")
    @classmethod
    def _dated(cls, data: Any) -> Any:
        # Not a default, since the store leaves out whatever equals its default.
        return {"date": now(), **data} if isinstance(data, dict) and "date" not in data else data

    @property
    def is_suspect(self) -> bool:
        """Whether it is a failure that an earlier cell of its worker could have caused: any but a plain rejection."""
        is_plain_rejection = (
            self.outcome is Outcome.FAIL
            and self.stage in (Stage.PARSE, Stage.BUILD)
            and "cuda" not in self.message.lower()
        )
        return self.outcome.is_failure and not is_plain_rejection

    @property
    def is_unconfirmed(self) -> bool:
        """For a target's attempt. Only ``run --no-confirm`` lets such a one stand."""
        return self.is_suspect and not self.fresh_worker

    def cleared(self, stage: Stage) -> bool:
        """Say whether `stage` was entered and went well. A stage that was not reached is untested."""
        if self.stage is None:
            return False
        return stage.order < self.stage.order or (stage == self.stage and self.outcome.is_success)


class Label(Record):
    """What was exported, and by whom."""

    case: str
    variant: str = DEFAULT_VARIANT
    #: The opset that was asked for. None for a file that came as it is.
    opset: int | None = None
    precision: Precision = "fp32"
    #: None for a bare ONNX graph.
    exporter: str | None = None
    #: The suite that the case belongs to. None for the corpus.
    suite: str | None = None

    @property
    def title(self) -> str:
        """``CASE`` or ``CASE/VARIANT``, as ``--case`` takes it."""
        return self.case if self.variant == DEFAULT_VARIANT else f"{self.case}/{self.variant}"


class ExportFacts(Record):
    """What was observed of an export."""

    #: `pass` at `verify` if the file is good, `ran` if there was nothing to hold it against.
    verdict: Attempt
    mode: ExportMode | None = None
    #: Of torch, onnx, Python and so on, as loaded.
    versions: dict[str, str] = {}
    #: Read back from the file.
    opset: int | None = None
    ir_version: int | None = None
    #: The operators that carry the case's bug, or that a suite's test is about.
    triggers: tuple[str, ...] = ()
    #: Those of them that the file lacks. Such a cell does not count as a fix.
    missing_triggers: tuple[str, ...] = ()
    #: The element types of inputs and outputs, in ONNX's words and lower case.
    types: tuple[str, ...] = ()


class Observed(Record):
    """What a target really loaded. If it never came up, what the catalogue says."""

    product: str | None = None
    version: str = ""
    #: Of Python, numpy, CUDA and the front end.
    versions: dict[str, str] = {}
    gpu: str | None = None
    driver: str | None = None
    compute_capability: str | None = None
    image: str | None = None
    image_digest: str | None = None
    #: The last stage that this host can reach with it. None if it never came up.
    reach: Stage | None = None
    #: Why it reaches no further.
    limit: str = ""


class CellId(NamedTuple):
    """What makes two results the same cell."""

    case: str
    variant: str
    opset: int | None
    precision: str
    exporter: str | None
    column: str
    gpu: str | None


class Result(Label):
    """One cell in one run. Each side has its own verdict, and the cell's is the first that is not a success."""

    target: str
    frontend: Frontend = "python"
    #: The target's builder settings, where they differ from the defaults. They make a column of their own.
    settings: dict[str, Any] = {}
    #: Those that the case adds.
    case_settings: dict[str, Any] = {}
    #: The GPU's name. None on a host without one.
    gpu: str | None = None
    observed: Observed = Observed()
    #: None if the target failed before the export was needed.
    export: ExportFacts | None = None
    #: The target's attempts, in order. Empty if there was no file to give it.
    attempts: tuple[Attempt, ...] = ()
    #: Which of them stands.
    chosen: int = 0
    #: Whether they disagree.
    flaky: bool = False
    #: A fingerprint of everything that could change the target's verdict. Empty if it must not be reused.
    key: str = ""
    run: str = ""
    reused: bool = False

    @property
    def target_verdict(self) -> Attempt | None:
        """What the target made of the file, judged by the file's own meaning."""
        return self.attempts[self.chosen] if self.attempts else None

    @property
    def verdict(self) -> Attempt:
        if self.export is not None and not (self.attempts and self.export.verdict.outcome.is_success):
            return self.export.verdict
        return self.attempts[self.chosen]

    @property
    def outcome(self) -> Outcome:
        return self.verdict.outcome

    @property
    def stage(self) -> Stage | None:
        return self.verdict.stage

    @property
    def message(self) -> str:
        return self.verdict.message

    @property
    def unconfirmed(self) -> bool:
        """Whether the target's failure has been seen only in a worker that had served other cells."""
        return self.target_verdict is not None and self.target_verdict.is_unconfirmed

    @property
    def trigger_absent(self) -> bool:
        return self.export is not None and bool(self.export.missing_triggers)

    @property
    def blame(self) -> str | None:
        """The product whose failure this is. None unless the cell failed."""
        if not self.outcome.is_failure or self.stage is None:
            return None
        return "torch" if self.stage.is_exporters else self.observed.product

    @property
    def column(self) -> str:
        return column_label(self.target, self.frontend, describe_settings(self.settings))

    @property
    def cell(self) -> CellId:
        return CellId(self.case, self.variant, self.opset, self.precision, self.exporter, self.column, self.gpu)


class RunHeader(Record):
    """One invocation."""

    #: Starts with the time, so that runs sort in order.
    id: str
    started: str
    trtmatrix: str
    profile: str | None = None
    #: The run whose interrupted work this one carries on.
    resumes: str | None = None
    #: Such as "2/4".
    shard: str | None = None
    #: A fingerprint of the cells that were asked for, by which the same command finds its interrupted run.
    selection: str = ""
