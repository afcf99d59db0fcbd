"""Where cells run. The scheduler needs no more than this, so local GPUs and a cluster look alike to it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from trtmatrix.config.entries import Target
from trtmatrix.export.manifest import Export
from trtmatrix.store.records import Observed
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import FailureSignature


@dataclass(frozen=True)
class CellOptions:
    """How to run one cell."""

    #: Of its last verdict. A different one is confirmed in a fresh worker.
    previous_signature: FailureSignature | None = None
    #: Measure latency, with the GPU otherwise idle.
    latency: bool = False
    #: Use a worker that has served no other cell.
    isolated: bool = False
    #: False for a search, which confirms only its final answer.
    confirm: bool = True
    #: Keep a copy of the engine here.
    save_engine: Path | None = None
    #: Load this engine instead of building one.
    load_engine: Path | None = None
    #: Leave a failure for a later run to confirm, unless it is a change.
    confirm_later: bool = False
    #: The attempt that an earlier run left unconfirmed. It counts as the first.
    deferred_attempt: Attempt | None = None


class Attempts(NamedTuple):
    """The attempts at one cell."""

    attempts: tuple[Attempt, ...]
    chosen: int = 0
    flaky: bool = False

    @property
    def verdict(self) -> Attempt:
        return self.attempts[self.chosen]


class Executor(Protocol):
    """GPUs of one kind, or a host with none. Its methods are called from several threads."""

    @property
    def gpu_name(self) -> str | None: ...

    @property
    def slots(self) -> int:
        """How many cells it takes at once."""

    def observe(self, target: Target) -> Observed:
        """Prepare the target and have it prove itself. Raises HostError."""

    def try_cell(self, target: Target, export: Export, options: CellOptions) -> Attempts:
        """Run a cell of a target that was observed. Raises HostError if no worker can be started."""

    def release(self, target: Target) -> None:
        """Called when the target's column is done."""

    def close(self) -> None: ...
