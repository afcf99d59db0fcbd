"""The conditions under which an operator fails. The docstrings are also the text of the schema of ``compat.json``."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict

from trtmatrix.enums import NOT_KNOWN, Stage
from trtmatrix.store.records import Features

Value = str | int | float
Failure = Literal["fail", "wrong", "crash"]

_VERBS: dict[Failure, str] = {"fail": "refused", "wrong": "silently wrong", "crash": "crashes or hangs"}


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Clause(_Model):
    """One property of a node."""

    feature: str
    relation: Literal["in", "!=", ">=", "<="]
    values: tuple[Value, ...]
    """For `in`: the values that fail. Otherwise one value that was tried."""
    other: Value | None = None
    """For `in`: the only other value that was tried, if there is only one."""

    def holds(self, features: Features) -> bool | None:
        """Return None if the file does not give the property."""
        value = features.get(self.feature)
        if value is None and self.feature.startswith("the type of `"):
            return False  # In this opset the input has a fixed type, or that of the first input.
        if value is None or value == NOT_KNOWN:
            # An input or attribute has no rank and no value if it is omitted, or if this opset lacks it.
            _, tick, name = self.feature.partition("`")
            return False if tick and features.get(tick + name, "omitted") == "omitted" else None
        if self.relation == "in":
            return value in self.values
        bound = self.values[0]
        if self.relation == "!=":
            return value != bound
        if isinstance(value, str) or isinstance(bound, str):
            return False
        return value >= bound if self.relation == ">=" else value <= bound

    @property
    def text(self) -> str:
        *first, last = map(_value_text, self.values)
        if self.relation == "!=":
            return f"{self.feature} is not {last}"
        if self.relation != "in":
            return f"{self.feature} is {last} or {'more' if self.relation == '>=' else 'less'}"
        if len(first) > 1 and self.other is not None:
            return f"{self.feature} is not {_value_text(self.other)}"
        return f"{self.feature} is {', '.join(first)}{' or ' * bool(first)}{last}"


def _value_text(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:,}" if isinstance(value, int) else f"{value:g}"


class Evidence(_Model):
    """The stored cells of one release that meet a condition."""

    stage: Stage
    message: str
    """Of the first cell."""
    failed: int
    tried: int
    """The cells that reached the stage. A wrong operator can give the right numbers for some inputs."""
    cases: tuple[str, ...]
    """The names of some cells that failed, the simplest first."""
    repair: tuple[str, ...] = ()
    """The rules of `fix` that repaired one of them."""
    repair_is_proved: bool = False
    """Whether the repair gave the right numbers on this release. Otherwise it only builds."""

    @property
    def is_after_build(self) -> bool:
        return self.stage.order > Stage.BUILD.order


class Condition(_Model):
    """A failure of one operator, inferred from the measured results of the operator sweep."""

    operator: str
    failure: Failure
    """`fail` is an error, `wrong` is a wrong output with no error, and `crash` includes hangs."""
    clauses: tuple[Clause, ...]
    """All of them must hold. With none, the operator always fails."""
    evidence: dict[str, Evidence]
    """By the name of the target."""

    def applies(self, features: Features) -> bool | None:
        """Return None if that depends on a property that the file does not give."""
        answers = {clause.holds(features) for clause in self.clauses}
        return False if False in answers else None if None in answers else True

    @property
    def when(self) -> str:
        return f"when {' and '.join(clause.text for clause in self.clauses)}" if self.clauses else "in every form tried"

    @property
    def verb(self) -> str:
        is_built = all(each.is_after_build for each in self.evidence.values())
        return "fails to run" if is_built and self.failure == "fail" else _VERBS[self.failure]

    @property
    def text(self) -> str:
        """Such as "refused when the rank is 6"."""
        return f"{self.verb} {self.when}"


class MeasuredRelease(_Model):
    """What the sweep saw of one release."""

    product: str
    version: str
    column: str
    gpu: str | None
    unsupported_gpu: bool
    reach: Stage
    """`compare`, or `build` if its engines were not run."""
    working: dict[str, dict[str, tuple[Value, ...]]]
    """For each operator: the values of each property among the models that work."""
    is_sample: bool = False
    """Whether it has run far fewer of the sweep's models than another release."""
    wrong_in_tests: dict[str, tuple[int, ...]] = {}
    """For a sample: the opsets at which ONNX's tests show that an operator is silently wrong."""


class Conditions(_Model):
    releases: dict[str, MeasuredRelease] = {}
    """By the name of the target."""
    by_operator: dict[str, tuple[Condition, ...]] = {}


def is_type(feature: str) -> bool:
    return "type" in feature


def must_be_measured(feature: str, value: Value) -> bool:
    """A node is predicted to work only if each such property was seen in a model that works.

    Other numbers, such as strides and epsilons, are only sampled.
    """
    return feature in ("the opset", "the rank") or (isinstance(value, str) and value != NOT_KNOWN)
