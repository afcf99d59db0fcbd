"""What a file in ``containers/`` may hold: targets, exporters, profiles and signs of host trouble."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, model_validator

from trtmatrix.catalog.fields import Entry, Name, Pattern, VersionRange, VersionText
from trtmatrix.catalog.settings import Settings, describe_settings
from trtmatrix.versions import in_range
from trtmatrix.vocabulary import ExportMode, Frontend, Stage


class Sign(Entry):
    """Text that shows the host, and not the model, to be the cause of a failure."""

    pattern: Pattern
    outcome: Literal["error", "skipped"]
    advice: str
    """The cure, as a sentence."""
    anywhere: bool = False
    """Look in all that the failing stage logged. Otherwise only the line that names the cause counts."""
    without_gpu: bool = False
    """Applies only on a host with no GPU."""
    retry_alone: bool = False
    """Try again with the GPU otherwise idle."""


class EnvironmentEntry(Entry):
    """Where a worker runs: in a container, a virtual environment or an interpreter that exists."""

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
    """The path of a Python that already has everything. It wins over `image` and `pip`."""
    env: dict[str, str] = {}
    """Variables to set for the worker."""
    version: VersionText = ""
    """The release that it should hold. Results record the one that was really loaded."""
    disk_gb: float | None = Field(default=None, gt=0)
    """Disk space that the image needs."""
    signs: tuple[Sign, ...] = ()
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
    """Left out, it is whichever of the two the environment has."""
    frontend: Frontend = "python"
    settings: Settings = Settings()
    compute_capability: VersionRange = ""
    """The GPUs that the release can build for. On any other it is skipped before it is installed."""
    official_compute_capabilities: tuple[VersionRange, ...] = ()
    """The GPUs that the vendor lists, if the release also runs on others. Results from those others are marked."""
    cuda: VersionText = ""
    driver: VersionText = ""
    """The driver that the image was built for. An older one often works, so this only feeds advice."""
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


class Profile(Entry):
    """A named choice of cases, exporters and targets."""

    description: str = ""
    cases: tuple[str, ...] = ("*",)
    exporters: tuple[str, ...]
    targets: tuple[str, ...]
    """Names or globs."""
    require: Stage = Stage.BUILD
    """The stage that the host must be able to reach."""
    reuse: bool = True
    """When false, only exports and the profile's own interrupted run are reused."""


class CatalogFile(Entry):
    """One file in ``containers/``."""

    targets: dict[Name, Target] = {}
    exporters: dict[Name, Exporter] = {}
    profiles: dict[Name, Profile] = {}
    signs: tuple[Sign, ...] = ()


def column_label(target: str, frontend: str, settings: str) -> str:
    """Name a column. Another front end or other settings never share one with the stock release."""
    extras = " ".join(word for word in (frontend if frontend != "python" else "", settings) if word)
    return f"{target} [{extras}]" if extras else target
