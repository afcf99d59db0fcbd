"""The interface that the three kinds of environment share, and the cache of what each reports about itself."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from trtmatrix.config.entries import EnvironmentEntry
from trtmatrix.environments.gpus import Gpu
from trtmatrix.environments.run_control import RunControl
from trtmatrix.files import cache_dir, code_digest, digest, write_atomically

NGC_KEY_VARIABLE = "NGC_API_KEY"
#: The defaults of every worker's environment variables.
DEFAULT_VARIABLES = {"CUDA_MODULE_LOADING": "LAZY"}


@dataclass(frozen=True)
class HostOptions:
    """How this host is to be used. No option here changes a verdict."""

    #: The most memory that a worker may take, in bytes.
    memory: int
    #: Remove each image that was pulled or built, once its column is done.
    remove_images: bool = False
    #: Give each cell its GPU to itself for its first moments. Set unless the user has chosen the number of jobs.
    throttle: bool = False


@dataclass(frozen=True)
class Launch:
    """What a worker needs. Each path must be the same inside the environment as outside."""

    #: The arguments of ``python3``. The first is a script in the worker's package.
    arguments: tuple[str, ...]
    #: The one folder that it writes to.
    scratch: Path
    #: The folders that it reads, including the worker's package.
    inputs: tuple[Path, ...]
    gpu: Gpu | None


class Process(Protocol):
    """A worker's outermost process, or its container."""

    def has_ended(self) -> bool:
        """Called a few times a second. Raises HostError if that can no longer be known."""

    def output(self) -> str:
        """Return what it printed outside the worker's own log: banners, and why it could not start."""

    def close(self) -> None:
        """Wait briefly for it to end, since its lifeline pipe is closed by now. Then kill it and clean up."""


class Environment(ABC):
    def __init__(self, entry: EnvironmentEntry, options: HostOptions) -> None:
        self.entry = entry
        self.options = options

    @abstractmethod
    def prepare(self, control: RunControl) -> None:
        """Install or pull whatever is missing. Raises HostError, with advice."""

    @abstractmethod
    def launch(self, launch: Launch) -> Process:
        """Start a worker. Raises HostError."""

    def fingerprint(self) -> str | None:
        """Return a text that changes whenever the prepared environment does, or None if only a worker can tell."""
        return None

    def image_digest(self) -> str | None:
        return None

    @cached_property
    def folders(self) -> tuple[str, ...]:
        """The folders of this host that its logs may name."""
        return ()

    def release(self) -> None:  # noqa: B027 (most kinds hold nothing)
        """Called when the last cell that needs it is done."""


def cached_probe(environment: Environment, context: object, ask: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return what `ask` gave last time, if the environment, the smoke test's code and `context` are still the same."""
    fingerprint = environment.fingerprint()
    if fingerprint is None:
        return ask()
    code = code_digest("worker/**/*.py", "runner/smoke_test.*")
    path = cache_dir() / "observed" / f"{digest(fingerprint, context, code)}.json"
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    answer = ask()
    with suppress(OSError):  # If the disk is full, the probe just runs again next time.
        write_atomically(path, json.dumps(answer))
    return answer
