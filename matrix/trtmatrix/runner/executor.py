"""The interface between the scheduler and where cells run: this host's GPUs, or a cluster."""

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

    #: The signature of the cell's last conclusive verdict. A different verdict is confirmed in a fresh worker.
    previous_signature: FailureSignature | None = None
    #: Measure latency, with the GPU otherwise idle.
    latency: bool = False
    #: Use a worker that has served no other cell.
    isolated: bool = False
    #: Repeat a suspect failure in a fresh worker. A search turns this off, and confirms only its final answer.
    confirm: bool = True
    #: Keep a copy of the engine here.
    save_engine: Path | None = None
    #: For a matrix: build every cell again, and keep each engine in this folder, named after its result's key.
    engine_folder: Path | None = None
    #: Load this engine instead of building one.
    load_engine: Path | None = None
    #: Stop after `parse`. If the parser accepts the model, the outcome is `ran` at `parse`. It must not be stored.
    parse_only: bool = False
    #: Leave the repeat in a fresh worker to a later run, unless the verdict has changed.
    defer_confirmation: bool = False
    #: The attempt that an earlier run left unconfirmed. It counts as the first attempt.
    deferred_attempt: Attempt | None = None


class Attempts(NamedTuple):
    """The attempts at one cell, and which of them is the verdict."""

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
        """The number of cells that it can run at once."""

    def prepare_target(self, target: Target) -> Observed:
        """Install or pull the target, run the smoke test, and return what was loaded. Raises HostError."""

    def try_cell(self, target: Target, export: Export, options: CellOptions) -> Attempts:
        """Run a cell of a target that was prepared. Raises HostError if no worker can be started."""

    def release(self, target: Target) -> None:
        """Called when the target's column is done."""

    def close(self) -> None: ...
