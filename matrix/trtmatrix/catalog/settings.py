"""Builder settings, which a target or a case may change."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from trtmatrix.catalog.fields import Entry

TacticSource = Literal["CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"]


class Settings(Entry):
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
    """Take the timings of tactics from the cell's earlier builds, which makes them faster and tests less."""
    true_fp32: bool = False
    """Forbid TF32, which TensorRT-RTX otherwise uses whatever its builder is told. It applies to a whole target."""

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
        if isinstance(value, dict):
            words += [f"{'+' if on else '-'}{name}" for name, on in sorted(value.items())]
        else:
            words.append(key if value is True else f"{key}={value}")
    return " ".join(words)
