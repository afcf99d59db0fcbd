"""The stored form of results. Stores written by any release must stay readable, so fields are only ever added.

Precisions, front ends and export modes are plain text here, since a later release may have more of them.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pydantic import field_validator

from trtmatrix.config.entries import column_label, describe_settings, setting_words
from trtmatrix.enums import DEFAULT_VARIANT, Outcome, Stage
from trtmatrix.verdict.attempt import Attempt, Record
from trtmatrix.verdict.comparison import FailureSignature, failure_signature
from trtmatrix.versions import in_range

#: The version of the store's files and of ``--json``.
FORMAT = 1
#: By this much the clocks of two hosts may differ.
_CLOCK_DIFFERENCE = timedelta(minutes=15)


class ModelId(Record):
    """What was exported, and by whom."""

    case: str
    variant: str = DEFAULT_VARIANT
    #: The opset that was asked for. None for a file that came as it is.
    opset: int | None = None
    precision: str = "fp32"
    #: None for a bare ONNX graph.
    exporter: str | None = None
    #: The suite that the case belongs to. None for the corpus.
    suite: str | None = None

    @property
    def title(self) -> str:
        """``CASE`` or ``CASE/VARIANT``, as ``--case`` takes it."""
        return self.case if self.variant == DEFAULT_VARIANT else f"{self.case}/{self.variant}"


#: The properties of one node that may decide whether a release supports it, by name.
Features = dict[str, str | int | float]


class ExportInfo(Record):
    """What was observed of an export."""

    #: `pass` at `verify` if the file is good, `ran` if there was no reference to compare it with. `pass` at `export` if
    #: no reference was computed, since no target could run it.
    verdict: Attempt
    mode: str | None = None
    #: Of torch, onnx, Python and so on, as loaded.
    versions: dict[str, str] = {}
    #: Read back from the file.
    opset: int | None = None
    ir_version: int | None = None
    #: The operators that trigger the case's bug, or that a suite's test is about.
    triggers: tuple[str, ...] = ()
    #: Those of them that the file lacks. Such a cell does not count as a fix.
    missing_triggers: tuple[str, ...] = ()
    #: The element types of inputs and outputs, in ONNX's words and lower case.
    types: tuple[str, ...] = ()
    #: Fingerprints of what a person wrote to define the case, and of what targets were given. Both tell an edit from a
    #: change in the software under test. Empty in results of the first release.
    source: str = ""
    content: str = ""
    #: For a model of the operator sweep: those of its one node.
    features: Features = {}


class Observed(Record):
    """What a target really loaded. If it never started, what the catalogue says."""

    product: str | None = None
    version: str = ""
    #: Of Python, numpy, CUDA and the front end.
    versions: dict[str, str] = {}
    gpu: str | None = None
    driver: str | None = None
    compute_capability: str | None = None
    image: str | None = None
    image_digest: str | None = None
    #: The last stage that this host can reach with it. None if it never started.
    reach: Stage | None = None
    #: Why the later stages cannot run on this host.
    limit: str = ""
    #: Whether it multiplies FP32 matrices in TF32 without being asked to, as measured. None if that is not known.
    uses_tf32: bool | None = None
    #: Whether the vendor does not list this GPU for the release. A fault seen only there may not occur on other GPUs.
    unsupported_gpu: bool = False

    @property
    def is_strongly_typed(self) -> bool:
        """Whether the release takes precision from the graph alone."""
        return self.product == "tensorrt-rtx" or in_range(self.version, ">=11")

    @field_validator("reach", mode="before")
    @classmethod
    def _known_stage(cls, stage: object) -> object:
        return None if isinstance(stage, str) and stage not in tuple(Stage) else stage


class Rewrite(Record):
    """One rule of a repair, with every node that it changed."""

    rule: str
    description: str
    #: What ``--allow`` must name. None if it keeps the meaning and the interface.
    kind: str | None = None
    nodes: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()


class StoredRepair(Record):
    """What ``run --fix`` found for a failing cell."""

    #: Of the repaired graph on the cell's target, with fresh inputs. None if no repair was found.
    verdict: Attempt | None = None
    rewrites: tuple[Rewrite, ...] = ()
    #: The builder settings that it needs, as ``--setting`` takes them.
    settings: tuple[str, ...] = ()
    #: For an approximate repair: the root mean square error of its worst output, as a fraction of that output.
    error: float | None = None
    #: What could not be compared with the original on the CPU.
    unproved: str = ""
    #: A fingerprint of the rules and the search.
    code: str

    @property
    def is_proved(self) -> bool:
        """Whether the repaired graph gave the original's numbers, on the CPU and on the target."""
        return self.verdict is not None and self.verdict.outcome is Outcome.PASS and not self.unproved

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(each.kind for each in self.rewrites if each.kind))


class CellId(NamedTuple):
    """What makes two results the same cell."""

    case: str
    variant: str
    opset: int | None
    precision: str
    exporter: str | None
    column: str
    gpu: str | None


class Result(ModelId):
    """One cell in one run. Each side has its own verdict, and the cell's is the first that is not a success."""

    target: str
    frontend: str = "python"
    #: The target's builder settings, where they differ from the defaults. They make a column of their own.
    settings: dict[str, Any] = {}
    #: The settings that the case adds.
    case_settings: dict[str, Any] = {}
    #: The GPU's name. None on a host without one.
    gpu: str | None = None
    observed: Observed = Observed()
    #: None if the target failed before the export was needed.
    export: ExportInfo | None = None
    #: The target's attempts, in order. Empty if there was no file to give it.
    attempts: tuple[Attempt, ...] = ()
    #: The position of the attempt that is the verdict.
    chosen: int = 0
    #: Whether the attempts disagree.
    flaky: bool = False
    #: A fingerprint of everything that could change the target's verdict. Empty if it must not be reused.
    key: str = ""
    run: str = ""
    reused: bool = False
    #: The arguments that it takes to run the cell again, beyond those that the other fields give. For a user's model
    #: they start with the model, and are empty if no command can name it. None if there are none, or none were stored.
    arguments: tuple[str, ...] | None = None
    #: None unless ``run --fix`` has looked for one. It never changes the cell's verdict.
    repair: StoredRepair | None = None

    @property
    def target_verdict(self) -> Attempt | None:
        """The target's verdict. Its outputs are compared with what the file computes, even if the export is wrong."""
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
    def is_conclusive(self) -> bool:
        """Whether it tested the cell. `error` and `skipped` do not, and nor does a good export alone."""
        target, export = self.target_verdict, self.export
        return bool((target and target.outcome.is_conclusive) or (export and export.verdict.outcome.is_failure))

    def supersedes(self, older: Result) -> bool:
        """Say whether it replaces an older result of its cell. A good export does replace a failed one."""
        if self.is_conclusive or not older.is_conclusive:
            return True
        export_failed = older.export is not None and older.export.verdict.outcome.is_failure
        return export_failed and self.export is not None and self.export.verdict.outcome.is_conclusive

    @property
    def blame(self) -> str | None:
        """The product whose failure this is, or ``model``. None unless the cell failed."""
        if not self.outcome.is_failure or self.stage is None:
            return None
        if self.verdict.is_models_fault:
            return "model"
        return "torch" if self.stage.is_exporter_stage else self.observed.product

    @property
    def column(self) -> str:
        return column_label(self.target, self.frontend, describe_settings(self.settings))

    @property
    def model_id(self) -> ModelId:
        """The label of its export."""
        return ModelId(**{name: getattr(self, name) for name in ModelId.model_fields})

    @property
    def cell(self) -> CellId:
        return CellId(self.case, self.variant, self.opset, self.precision, self.exporter, self.column, self.gpu)

    def options(self, targets: Sequence[str] = ()) -> list[tuple[str, str]]:
        """Return the options, with their values, that select its export and its column. `targets` replace its own."""
        options = [
            ("--exporter", self.exporter),
            *(("--target", name) for name in targets or [self.target]),
            ("--opset", None if self.suite or self.opset is None else str(self.opset)),
            ("--frontend", None if self.frontend == "python" else self.frontend),
            *(("--setting", setting) for setting in setting_words(self.settings)),
        ]
        return [(name, value) for name, value in options if value]

    def signature(self, verdict: Attempt) -> FailureSignature:
        """Return the signature of one of its verdicts. A graph with no operator of its own goes by its case's name."""
        return failure_signature(verdict, "+".join(self.export.triggers if self.export else ()) or self.case)


def newest_conclusive(results: Iterable[Result]) -> dict[CellId, Result]:
    """Of results given oldest first, return the newest that tested each cell, or if none did, the newest of all."""
    newest: dict[CellId, Result] = {}
    for result in results:
        cell = result.cell
        if cell not in newest or result.supersedes(newest[cell]):
            newest[cell] = result
    return newest


@contextmanager
def gc_paused() -> Iterator[None]:
    """Results have no reference cycles. While many are loaded, the garbage collector would take most of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class RunHeader(Record):
    """One invocation."""

    #: Starts with the time, so that runs sort in order.
    id: str
    started: str
    trtmatrix: str
    profile: str | None = None
    #: The run whose interrupted work this one resumes.
    resumes: str | None = None
    #: Such as "2/4".
    shard: str | None = None
    #: A fingerprint of the cells that were asked for, by which the same command finds its interrupted run.
    selection: str = ""

    @property
    def start(self) -> datetime:
        """A start that cannot be read counts as long ago."""
        try:
            started = datetime.fromisoformat(self.started)
        except ValueError:
            return datetime.fromtimestamp(0, UTC)
        return started if started.tzinfo else started.replace(tzinfo=UTC)

    @property
    def is_in_future(self) -> bool:
        return self.start > datetime.now(UTC) + _CLOCK_DIFFERENCE
