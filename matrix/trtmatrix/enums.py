"""The enums and literal types that every package shares. Their text forms are a stable interface."""

from __future__ import annotations

from enum import IntEnum, StrEnum
from typing import Literal

Precision = Literal["fp32", "tf32", "fp16", "bf16", "int8"]
Product = Literal["tensorrt", "tensorrt-rtx", "torch"]
Frontend = Literal["python", "python-bindings", "trtexec", "polygraphy", "onnx2trt", "onnx-tensorrt"]
ExportMode = Literal["torchscript", "dynamo"]

#: The name of the variant that a case's top-level keys define.
DEFAULT_VARIANT = "default"
#: The name of the suite of generated one-node models.
SWEEP = "operators"
SWEEP_SAMPLE = f"{SWEEP}-sample"
#: The value of a feature for an input that a parser may or may not turn into a constant.
NOT_KNOWN = "not known"
#: The only feature of a node that calls a function of the model.
LOCAL_FUNCTION = "a local function"


class Stage(StrEnum):
    """The steps of a cell, in order."""

    EXPORT = "export"
    VERIFY = "verify"
    PARSE = "parse"
    BUILD = "build"
    LOAD = "load"
    RUN = "run"
    COMPARE = "compare"

    @property
    def order(self) -> int:
        return _STAGE_ORDER[self]

    @property
    def is_exporter_stage(self) -> bool:
        """Whether a failure here is the exporter's, and not the target's."""
        return self in (Stage.EXPORT, Stage.VERIFY)


_STAGE_ORDER = {stage: position for position, stage in enumerate(Stage)}


class Allow(StrEnum):
    """The kinds of change that `fix` makes only if the user allows them."""

    PRECISION = "precision"
    STATIC_SHAPES = "static-shapes"
    FREEZE_INPUT = "freeze-input"
    INTERFACE = "interface"
    DEQUANTIZE = "dequantize"

    @property
    def is_approximate(self) -> bool:
        """Whether the repaired model may compute other numbers than the original."""
        return self in (Allow.PRECISION, Allow.DEQUANTIZE)


class Outcome(StrEnum):
    """How a cell ended."""

    PASS = "pass"
    BUILT = "built"
    RAN = "ran"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"
    ERROR = "error"

    @property
    def is_failure(self) -> bool:
        """Whether the model met a fault in the software under test."""
        return self in _FAILURES

    @property
    def is_success(self) -> bool:
        """Whether every stage that was entered went well. Only `pass` says that the numbers are correct."""
        return self in _SUCCESSES

    @property
    def is_conclusive(self) -> bool:
        """Whether it is conclusive, that is, says something about compatibility."""
        return self.is_failure or self.is_success

    @property
    def is_reusable(self) -> bool:
        return self not in (Outcome.ERROR, Outcome.TIMEOUT)


_FAILURES = frozenset({Outcome.FAIL, Outcome.CRASH, Outcome.TIMEOUT})
_SUCCESSES = frozenset({Outcome.PASS, Outcome.BUILT, Outcome.RAN})


class Reason(StrEnum):
    """Why a cell ended as it did, where logic or a script needs more than the outcome and the stage."""

    #: `fail`: the model's own values leave the range of the precision.
    OVERFLOW = "overflow"
    #: `fail`: the model cannot run at a size that it declares, or that the user asked for.
    FIXED_SIZE = "fixed-size"
    #: `ran`: rounding or a near tie changes the outputs so much that a wrong engine could pass.
    TOO_SENSITIVE = "too-sensitive"
    #: `ran`: FP16 or BF16 was asked for, and the engine does not compute in it.
    PRECISION_UNUSED = "precision-unused"


class ExitCode(IntEnum):
    OK = 0
    #: An unexpected failure or an unexpected pass.
    UNEXPECTED = 1
    #: Bad usage or bad input.
    USAGE = 2
    #: An `error` cell, work left undone, or the required stage out of reach.
    INCOMPLETE = 3
