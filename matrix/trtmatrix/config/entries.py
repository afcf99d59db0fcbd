"""What a file in ``containers/`` may hold: targets, exporters, run profiles and host error patterns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from trtmatrix.config.toml_reader import Name, Pattern, StrictModel, VersionRange, VersionText
from trtmatrix.enums import ExportMode, Frontend, Stage
from trtmatrix.versions import in_range
from trtmatrix.worker.layer_precisions import LAYER_FLAGS

TacticSource = Literal["CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"]
PrecisionConstraints = Literal["none", "prefer", "obey"]
LayerType = Literal["fp32", "fp16", "bf16", "fp8", "int8", "int32", "int64", "uint8", "bool"]
_LAYER_TYPE = f"({'|'.join(get_args(LayerType))})"


class Settings(StrictModel):
    """What to change in TensorRT's builder. Whatever is left out keeps the release's own default."""

    tactic_sources: dict[TacticSource, bool] = {}
    """Tactic sources to switch on or off, such as `{ CUDNN = false }`."""
    preview_features: dict[str, bool] = {}
    """Preview features to switch on or off, such as `{ FASTER_DYNAMIC_SHAPES_0805 = true }`."""
    optimization_level: int | None = Field(default=None, ge=0, le=5)
    workspace_mib: int | None = Field(default=None, gt=0)
    version_compatible: bool = False
    """Build an engine that later releases can load."""
    timing_cache: bool = False
    """Take the timings of tactics from the cell's earlier builds, which makes builds faster but tests less."""
    true_fp32: bool = False
    """Forbid TF32, which TensorRT-RTX otherwise uses whatever its builder flags say. It applies to a whole target."""
    precision_constraints: PrecisionConstraints = "none"
    """Whether the builder must follow `layer_precisions` and `layer_output_types`. With "none" they have no effect."""
    layer_precisions: dict[str, LayerType] = {}
    """The type that each named layer computes in, such as `{ "/norm/*" = "fp32" }`. A name may have one `*`."""
    layer_output_types: dict[str, Annotated[str, Field(pattern=rf"^{_LAYER_TYPE}(\+{_LAYER_TYPE})*$")]] = {}
    """The type of each named layer's outputs: one for all, or one for each, as in `"fp32+int32"`."""

    @model_serializer(mode="wrap")
    def _only_named(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out what was not named, or a copy that was read back would override everything with defaults."""
        return {key: value for key, value in serialize(self).items() if key in self.model_fields_set}

    def changed(self) -> dict[str, Any]:
        """Return the settings that differ from the defaults."""
        return self.model_dump(exclude_defaults=True)

    def overlaid(self, other: Settings) -> Settings:
        """Return these settings with those that `other` names on top, even where it names a default."""
        merged = self.model_dump()
        for key, value in other.model_dump().items():
            merged[key] = {**merged.get(key, {}), **value} if isinstance(value, dict) else value
        return Settings(**merged)


def describe_settings(changed: dict[str, Any]) -> str:
    """Return a short label for `Settings.changed()`, such as ``-CUDNN optimization_level=0``."""
    words = []
    for key, value in sorted(changed.items()):
        if key in LAYER_FLAGS:
            words += [f"{key}={','.join(f'{name}:{kind}' for name, kind in sorted(value.items()))}"] * bool(value)
        elif isinstance(value, dict):
            words += [f"{'+' if on else '-'}{name}" for name, on in sorted(value.items())]
        else:
            words.append(key if value is True else f"{key}={value}")
    return " ".join(words)


def setting_words(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the value of each ``--setting`` option that it takes to give these settings."""
    for name, value in sorted(settings.items()):
        key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) or not prefix else json.dumps(name, ensure_ascii=False)
        if isinstance(value, dict):
            yield from setting_words(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={json.dumps(value)}"  # JSON and TOML spell these values alike.


class HostErrorPattern(StrictModel):
    """An error pattern: text in a log that shows that the host, and not the model, caused a failure."""

    pattern: Pattern
    outcome: Literal["error", "skipped"]
    advice: str
    """How to fix it, as a sentence."""
    anywhere: bool = False
    """Search the whole log of the failing stage. Otherwise only the line that names the cause counts."""
    without_gpu: bool = False
    """Applies only on a host with no GPU."""
    retry_alone: bool = False
    """Try again with the GPU otherwise idle."""


class EnvironmentEntry(StrictModel):
    """Where a worker runs: in a container, a virtual environment or an existing interpreter."""

    name: str = ""
    """Filled in from the table's name."""
    extends: str | None = None
    """Start from the entry of this name."""
    image: str | None = None
    """A container image."""
    pip: tuple[str, ...] = ()
    """Requirements: of a virtual environment, or to add to `image` where it lacks them."""
    python: VersionRange = ""
    """The Python of a virtual environment, such as "3.10" or ">=3.8,<3.11"."""
    interpreter: str | None = None
    """The path of a Python that already has everything. It overrides `image` and `pip`."""
    env: dict[str, str] = {}
    """Variables to set for the worker."""
    version: VersionText = ""
    """The release that the environment should have. Results record the one that was really loaded."""
    disk_gb: float | None = Field(default=None, gt=0)
    """Disk space that the image needs."""
    signs: tuple[HostErrorPattern, ...] = ()
    note: str = ""

    @model_validator(mode="after")
    def _names_an_environment(self) -> Self:
        if not (self.image or self.pip or self.interpreter or self.extends):
            raise ValueError("needs one of 'image', 'pip' and 'interpreter'")
        return self

    @property
    def kind(self) -> Literal["interpreter", "container", "venv"]:
        return "interpreter" if self.interpreter else "container" if self.image else "venv"


class Target(EnvironmentEntry):
    """An environment that consumes ONNX."""

    product: Literal["tensorrt", "tensorrt-rtx"] | None = None
    """By default, whichever of the two the environment has."""
    frontend: Frontend = "python"
    settings: Settings = Settings()
    compute_capability: VersionRange = ""
    """The GPUs that the release can build for. On any other it is skipped before it is installed."""
    official_compute_capabilities: tuple[VersionRange, ...] = ()
    """The GPUs that the vendor lists, if the release also runs on others. Results from those others are marked."""
    cuda: VersionText = ""
    driver: VersionText = ""
    """The driver that the image was built for. An older one often works, so this is used only for advice."""
    plugins: tuple[str, ...] = ()
    """Plugin libraries to load."""

    def supports_officially(self, compute_capability: str) -> bool:
        return any(in_range(compute_capability, each) for each in self.official_compute_capabilities or ("",))

    @property
    def column(self) -> str:
        return column_label(self.name, self.frontend, describe_settings(self.settings.changed()))


class Exporter(EnvironmentEntry):
    """An environment that writes ONNX from PyTorch."""

    mode: ExportMode = "torchscript"
    opsets: VersionRange = ""
    """The opsets that it can write. Others are skipped."""


class RunProfile(StrictModel):
    """A run profile: a named selection of cases, exporters and targets."""

    description: str = ""
    cases: tuple[str, ...] = ("*",)
    exporters: tuple[str, ...]
    targets: tuple[str, ...]
    """Names or globs."""
    require: Stage = Stage.BUILD
    """The stage that the host must be able to reach."""
    reuse: bool = True
    """When false, only exports and the profile's own interrupted run are reused."""


class CatalogFile(StrictModel):
    """One file in ``containers/``."""

    targets: dict[Name, Target] = {}
    exporters: dict[Name, Exporter] = {}
    profiles: dict[Name, RunProfile] = {}
    signs: tuple[HostErrorPattern, ...] = ()


def column_label(target: str, frontend: str, settings: str) -> str:
    """Name a column. Another front end or other settings never share one with the stock release."""
    extras = " ".join(word for word in (frontend if frontend != "python" else "", settings) if word)
    return f"{target} [{extras}]" if extras else target
