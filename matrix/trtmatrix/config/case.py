"""What ``case.toml`` may hold, and the variants that follow from it."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, Self

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, field_validator, model_validator

from trtmatrix.config.entries import Settings
from trtmatrix.config.toml_reader import Link, Name, Pattern, StrictModel, VersionRange
from trtmatrix.enums import DEFAULT_VARIANT, ExportMode, Frontend, Precision, Product, Stage
from trtmatrix.errors import suggest

Shape = tuple[NonNegativeInt, ...]


class ShapeRange(StrictModel):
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


class CompareOptions(StrictModel):
    """How outputs are compared. With neither `rtol` nor `atol`, the model's own rounding noise sets the limit."""

    rtol: float | None = Field(default=None, ge=0)
    """The difference allowed, as a fraction of the largest value in the element's channel."""
    atol: float | None = Field(default=None, ge=0)
    """An absolute difference that is allowed in addition to `rtol`."""
    sets: tuple[tuple[str, ...], ...] = ()
    """Groups of outputs whose rows belong together and may come in any order, such as detections."""
    counts: dict[str, str] = {}
    """For padded outputs of shape [batch, rows, ...]: the output that says how many rows are valid."""


class Expectation(StrictModel):
    """Where a failure is known and what it looks like. Every key must match, so that it cannot hide a new bug."""

    product: Product
    """Whose failure it is: torch for `export` and `verify`, else one of the two TensorRTs."""
    versions: VersionRange = ""
    """Releases of the product, such as ">=8.5,<8.6". A range with no end covers releases added later."""
    variants: tuple[str, ...] = (DEFAULT_VARIANT,)
    """Names or globs of variants. "default" is the variant that the case's top-level keys define."""
    opsets: VersionRange = ""
    """Limits the expectation to files of these opsets."""
    torch: VersionRange = ""
    """Limits a TensorRT failure to exports by these torch releases."""
    mode: ExportMode | None = None
    exporter: str = "*"
    """A glob over exporter names."""
    precision: Precision | None = None
    frontend: Frontend | None = None
    gpu: str = "*"
    """A glob over GPU names. A host without one is "none"."""

    outcome: Literal["fail", "crash", "timeout"] = "fail"
    stage: Stage
    message: Pattern | None = None
    """A regular expression to find in the line that names the cause."""
    error: tuple[float, float] | None = None
    """For wrong numbers: the lowest and highest error."""

    evidence: Literal["measured", "reported"]
    """Whether trtmatrix measured the failure, or it is only known from a report."""
    reproduces: bool = True
    """False for a report that this case does not reproduce. It is then displayed, but not enforced."""
    other_cause: bool = False
    """True if the case fails there for a reason that it is not about, such as an operator that the release lacks."""
    link: Link | None = None
    note: str = ""

    @model_validator(mode="after")
    def _is_specific(self) -> Self:
        if (self.product == "torch") != self.stage.is_exporter_stage:
            raise ValueError(f"stage '{self.stage}' cannot be a failure of '{self.product}'")
        if self.outcome == "fail" and not self.message and self.error is None:
            raise ValueError("needs 'message' or 'error', or any other failure at that stage would count as known")
        if self.error is not None and not 0 <= self.error[0] <= self.error[1]:
            raise ValueError("'error' is [lowest, highest]")
        return self


class CaseSpec(StrictModel):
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
    requirements: tuple[str, ...] = ()
    """Packages that the model file needs, such as "timm==1.0.9". They are added to a copy of the exporter."""
    precision: Precision = "fp32"
    triggers: tuple[str, ...] = ()
    """The operators that trigger the bug. An export without them is marked "trigger absent"."""
    outputs: tuple[str, ...] = ("output",)
    """Names for a torch module's outputs."""
    dynamic: dict[str, dict[int, str]] = {}
    """For a torch module: the names of dynamic axes, by tensor and axis."""
    profile: dict[str, ShapeRange] = {}
    """The optimization profile, by input. By default it spans the shapes of the sample inputs."""
    feedback: dict[str, str] = {}
    """Inputs that, after the first sample, take the named output of the previous sample."""
    weights: Literal["seeded", "stable", "own"] = "seeded"
    """A torch module's parameters: random from a fixed seed (`seeded`), the same but scaled so that Swish and gates do
    not amplify rounding (`stable`), or as `build` set them (`own`).
    """
    compare: CompareOptions = CompareOptions()
    settings: Settings = Settings()
    timeout: float = Field(default=900, gt=0)
    """The time limit in seconds for each stage, and for the model file's own code."""

    @field_validator("requirements")
    @classmethod
    def _are_requirements(cls, requirements: tuple[str, ...]) -> tuple[str, ...]:
        for text in requirements:
            try:
                Requirement(text)
            except InvalidRequirement:
                raise ValueError(f"'{text}' is not a requirement such as timm==1.0.9") from None
        return requirements

    @model_validator(mode="after")
    def _has_no_target_settings(self) -> Self:
        if self.settings.true_fp32:
            raise ValueError("settings.true_fp32 applies to a whole target. Use --setting true_fp32=true instead")
        return self


class VariantEntry(CaseSpec):
    """Another size, opset or precision of a case, or a workaround."""

    workaround: bool = False


class CaseFile(CaseSpec):
    """The whole of ``case.toml``."""

    title: str
    links: tuple[Link, ...] = ()
    """The public reports."""
    control: bool = False
    """An everyday network that should work everywhere."""
    featured: bool = False
    """The report's front page shows it first."""
    variants: dict[Name, VariantEntry] = {}
    expect: tuple[Expectation, ...] = ()

    @model_validator(mode="after")
    def _names_its_own_variants(self) -> Self:
        if DEFAULT_VARIANT in self.variants:
            raise ValueError(f"variants.{DEFAULT_VARIANT}: that name is reserved for the case's top-level keys")
        names = [DEFAULT_VARIANT, *self.variants]
        for number, expectation in enumerate(self.expect, 1):
            for glob in expectation.variants:
                if not any(fnmatchcase(name, glob) for name in names):
                    raise ValueError(f"expect[{number}].variants: no variant '{glob}'. {suggest(glob, names)}")
        return self

    @property
    def workarounds(self) -> dict[str, str]:
        """The description of each variant that is a workaround."""
        return {name: variant.description for name, variant in self.variants.items() if variant.workaround}

    @property
    def own_failures(self) -> list[Expectation]:
        """The expectations that the title describes. Only these may name the case as a fault of a release."""
        return [each for each in self.expect if not each.other_cause]

    def form(self, variant: str) -> VariantEntry:
        """Return the case's keys, overridden by those that `variant` sets."""
        values = {key: getattr(self, key) for key in CaseSpec.model_fields}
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
    """One variant of a case, with the case's keys merged in."""

    case: Case
    name: str
    form: VariantEntry


def stored_case(data: dict[str, Any]) -> CaseFile:
    """Leave out the keys and values that this release does not know. Raises ValueError if nothing valid is left."""
    data = _known_keys(CaseFile, data)
    while True:
        try:
            return CaseFile.model_validate(data)
        except ValidationError as error:
            if not _drop(data, error.errors()[-1]["loc"]):
                raise


def _known_keys(model: type[BaseModel], data: Any) -> Any:
    """Return a copy of a table, and of the tables in it, with only the keys that this release has."""
    tables: dict[str, type[BaseModel]] = {
        "compare": CompareOptions,
        "settings": Settings,
        "variants": VariantEntry,
        "profile": ShapeRange,
    }
    if not isinstance(data, dict):
        return data
    known = {key: value for key, value in data.items() if key in model.model_fields}
    for key, value in known.items() if issubclass(model, CaseSpec) else ():
        if key == "expect" and isinstance(value, list):
            known[key] = [_known_keys(Expectation, each) for each in value]
        elif key in ("variants", "profile") and isinstance(value, dict):
            known[key] = {name: _known_keys(tables[key], each) for name, each in value.items()}
        elif key in tables:
            known[key] = _known_keys(tables[key], value)
    return known


def _drop(data: Any, place: tuple[int | str, ...]) -> bool:
    """Remove the key or the expectation that a validation error is about, and say whether there was one."""
    if place[:1] == ("variants",) and len(place) > 2:
        data, place = data["variants"][place[1]], place[2:]
    if place[:1] == ("expect",) and len(place) > 1:
        del data["expect"][place[1]]
    elif place and place[0] in data:
        del data[place[0]]
    else:
        return False
    return True
