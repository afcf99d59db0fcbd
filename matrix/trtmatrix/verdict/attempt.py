"""The verdict of one side of a cell. It is stored, so fields are only ever added."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from trtmatrix.enums import Outcome, Reason, Stage

_OUTCOMES, _STAGES = frozenset(Outcome), frozenset({*Stage, None})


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


class OutputFigures(Record):
    """How one output compared, in the sample where it did worst."""

    name: str
    #: `pass`, `fail`, or `ran` if it could not be checked.
    outcome: str
    message: str = ""
    #: As in `Attempt`.
    error: float | None = None
    tolerance: float | None = None
    max_abs: float | None = None
    #: The largest difference as a fraction of what its element was allowed. Above 1 the output is wrong.
    allowance_used: float | None = None
    #: How many values are wrong.
    wrong: int = 0


class Attempt(Record):
    """One attempt at one side of a cell: the exporter's (`export`, `verify`) or the target's (`parse` on)."""

    outcome: Outcome
    #: The last stage entered. None if the environment never came up.
    stage: Stage | None = None
    #: The line that names the cause.
    message: str = ""
    #: For `error` and `skipped`: how to fix it.
    advice: str = ""
    #: A `Reason`, where the outcome and the stage do not say enough.
    reason: str | None = None
    node: str | None = None
    operator: str | None = None
    #: Every operator that the parser has no importer for, and not only the first.
    unsupported: tuple[str, ...] = ()
    signal: str | None = None
    #: The largest difference from the reference, as a fraction of its channel's scale, and what was allowed there.
    error: float | None = None
    tolerance: float | None = None
    #: The largest absolute difference.
    max_abs: float | None = None
    outputs: tuple[OutputFigures, ...] = ()
    #: True if no error was reported, but the numbers, shapes or types were wrong.
    silent: bool = False
    #: What the engine computes in.
    precision_built: str | None = None
    seconds: dict[Stage, float] = {}
    latency: Latency | None = None
    notes: tuple[str, ...] = ()
    #: Whether the worker had served no cell before.
    fresh_worker: bool = False
    #: When it was made. A reused attempt keeps its date.
    date: str = ""
    log: str = ""
    #: For `skipped`: the builder setting that the release lacks, such as ``("tactic_sources", "CUDNN")``. Not stored.
    missing_setting: tuple[str, ...] = Field(default=(), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _completed(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        seconds = data.get("seconds")
        if isinstance(seconds, dict) and not _STAGES.issuperset(seconds):
            data = data | {"seconds": {stage: taken for stage, taken in seconds.items() if stage in _STAGES}}
        outcome, stage = data.get("outcome"), data.get("stage")
        is_text = isinstance(outcome, str) and isinstance(stage, str | None)
        if is_text and not (outcome in _OUTCOMES and stage in _STAGES):
            message = f"a newer trtmatrix recorded '{outcome}' at '{stage}': {data.get('message', '')}"
            advice = "Upgrade trtmatrix."
            data = data | {"outcome": Outcome.SKIPPED, "stage": None, "message": message, "advice": advice}
        # Not a default, since the store leaves out whatever equals its default.
        return data if "date" in data else {"date": now(), **data}

    @property
    def is_models_fault(self) -> bool:
        """Whether it is a failure that the model itself causes, and neither the exporter nor the target."""
        return self.outcome.is_failure and self.reason in (Reason.OVERFLOW, Reason.FIXED_SIZE)

    @property
    def is_out_of_memory(self) -> bool:
        """Whether the worker was killed for using too much memory, by the kernel or by its supervisor."""
        return self.signal == "SIGKILL"

    @property
    def is_suspect(self) -> bool:
        """Whether an earlier cell of its worker could have caused this failure, unlike a plain rejection."""
        is_plain_rejection = (
            self.outcome is Outcome.FAIL
            and self.stage in (Stage.PARSE, Stage.BUILD)
            and "cuda" not in self.message.lower()
        )
        return self.outcome.is_failure and not is_plain_rejection

    @property
    def is_unconfirmed(self) -> bool:
        """Whether a target's suspect failure was seen in a used worker, as ``run --no-confirm`` allows."""
        return self.is_suspect and not self.fresh_worker

    def cleared(self, stage: Stage) -> bool:
        """Say whether it passed `stage`. A stage that was not reached is untested, and so are unchecked numbers."""
        if self.stage is None or stage != self.stage:
            return self.stage is not None and stage.order < self.stage.order
        checks_numbers = stage in (Stage.VERIFY, Stage.COMPARE)
        return self.outcome is Outcome.PASS if checks_numbers else self.outcome.is_success
