"""What ``case.toml`` may hold, and the variants that follow from it."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from trtmatrix.catalog.expectation import Expectation
from trtmatrix.catalog.fields import Entry, Link, Name, VersionRange
from trtmatrix.catalog.settings import Settings
from trtmatrix.errors import suggest
from trtmatrix.vocabulary import DEFAULT_VARIANT, Precision

Shape = tuple[NonNegativeInt, ...]


class ShapeRange(Entry):
    """The sizes that an engine must accept for one input."""

    min: Shape
    opt: Shape
    max: Shape

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if not len(self.min) == len(self.opt) == len(self.max):
            raise ValueError("min, opt and max need the same number of axes")
        if not all(low <= best <= high for low, best, high in zip(self.min, self.opt, self.max, strict=True)):
            raise ValueError("needs min <= opt <= max on every axis")
        return self


class Comparison(Entry):
    """How outputs are compared. With neither `rtol` nor `atol`, the model's own rounding noise sets the limit."""

    rtol: float | None = Field(default=None, ge=0)
    """The difference allowed, as a share of the largest value in the element's channel."""
    atol: float | None = Field(default=None, ge=0)
    """A difference allowed on top of that."""
    sets: tuple[tuple[str, ...], ...] = ()
    """Groups of outputs whose rows belong together and may come in any order, such as detections."""
    counts: dict[str, str] = {}
    """For padded outputs of shape [batch, rows, ...]: the output that says how many rows are valid."""


class Form(Entry):
    """The keys that a case sets and each variant may replace."""

    description: str = ""
    kind: Literal["torch", "onnx"] = "torch"
    """Whether `build` gives a torch module or an ONNX graph."""
    model: str = "model.py"
    """The Python file in the case's folder."""
    params: dict[str, Any] = {}
    """Keyword arguments for the functions in the model file. A variant's are added to the case's."""
    opset: int = Field(default=13, ge=1)
    torch: VersionRange = ""
    """The torch releases that can run the module at all. Other exporters are skipped."""
    precision: Precision = "fp32"
    triggers: tuple[str, ...] = ()
    """The operators that carry the bug. An export without them is marked "trigger absent"."""
    outputs: tuple[str, ...] = ("output",)
    """Names for a torch module's outputs."""
    dynamic: dict[str, dict[int, str]] = {}
    """For a torch module: the names of dynamic axes, by tensor and axis."""
    profile: dict[str, ShapeRange] = {}
    """By input. Left out, it spans the sample inputs."""
    feedback: dict[str, str] = {}
    """Inputs that, after the first sample, take the named output of the sample before."""
    weights: Literal["seeded", "stable", "own"] = "seeded"
    """A torch module's parameters: drawn from the seeded generator, the same but scaled so that Swish and gates do not
    amplify rounding, or left as `build` set them."""
    compare: Comparison = Comparison()
    settings: Settings = Settings()
    timeout: float = Field(default=900, gt=0)
    """Seconds that one stage may take, and the model file's own code too."""

    @model_validator(mode="after")
    def _has_no_target_settings(self) -> Self:
        if self.settings.true_fp32:
            raise ValueError("settings.true_fp32 applies to a whole target. Use --setting true_fp32=true instead")
        return self


class VariantEntry(Form):
    """Another size, opset or precision of a case, or a workaround."""

    workaround: bool = False


class CaseFile(Form):
    """The whole of ``case.toml``."""

    title: str
    links: tuple[Link, ...] = ()
    """The public reports."""
    control: bool = False
    """An everyday network that should work everywhere."""
    variants: dict[Name, VariantEntry] = {}
    expect: tuple[Expectation, ...] = ()

    @model_validator(mode="after")
    def _names_its_own_variants(self) -> Self:
        if DEFAULT_VARIANT in self.variants:
            raise ValueError(f"variants.{DEFAULT_VARIANT}: that name stands for the case's own form")
        names = [DEFAULT_VARIANT, *self.variants]
        for number, expectation in enumerate(self.expect, 1):
            for glob in expectation.variants:
                if not any(fnmatchcase(name, glob) for name in names):
                    raise ValueError(f"expect[{number}].variants: no variant '{glob}'. {suggest(glob, names)}")
        return self

    def form(self, variant: str) -> VariantEntry:
        """Return the case's keys with those that `variant` sets in their place."""
        values = {key: getattr(self, key) for key in Form.model_fields}
        if variant != DEFAULT_VARIANT:
            own = self.variants[variant]
            values |= {key: getattr(own, key) for key in own.model_fields_set}
            values |= {"params": self.params | own.params, "settings": self.settings.overlaid(own.settings)}
        return VariantEntry(**values)


@dataclass(frozen=True)
class Case:
    """A folder under ``cases/``."""

    name: str
    folder: Path
    file: CaseFile

    @property
    def variants(self) -> list[Variant]:
        return [Variant(self, name, self.file.form(name)) for name in (DEFAULT_VARIANT, *self.file.variants)]


@dataclass(frozen=True)
class Variant:
    """One form of a case, with nothing left to inherit."""

    case: Case
    name: str
    form: VariantEntry
