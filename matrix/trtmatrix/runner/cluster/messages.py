"""The messages between the main process, the scheduler and the GPU hosts. They carry files, since no disk is shared."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trtmatrix.config.entries import HostErrorPattern, Target
from trtmatrix.environments.gpus import Gpu
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import Export, Manifest
from trtmatrix.files import code_digest
from trtmatrix.runner.column import VERDICT_CODE
from trtmatrix.runner.executor import CellOptions
from trtmatrix.store.records import Observed
from trtmatrix.verdict.attempt import Attempt

#: The name of our plugin on each worker, and of the scheduler's handler that lists the clients.
NAME = "trtmatrix"


class WorkerInfo(NamedTuple):
    """A Dask worker's GPU, driver and code. Workers that are equal in these give equal verdicts."""

    gpu: str | None
    driver: str | None
    code: str

    @classmethod
    def here(cls, gpu: Gpu | None) -> WorkerInfo:
        code = code_digest(*VERDICT_CODE, "environments/**/*.py", "runner/cluster/*.py")
        return cls(gpu.name, gpu.driver, code) if gpu else cls(None, None, code)

    @classmethod
    def from_resource(cls, resource: str) -> WorkerInfo | None:
        prefix, _, fields = resource.partition(" ")
        return cls(*json.loads(fields)[:3]) if prefix == NAME else None

    @property
    def resource(self) -> str:
        """The name of the Dask resource whose amount is the number of cells that the worker takes at once."""
        return f"{NAME} {json.dumps(self)}"


@dataclass(frozen=True)
class TargetRequest:
    """A target that one client wants to run. Every task carries it, so a worker that joins late needs no setup."""

    #: The id of the main process's Dask client. Its cells are stopped when it disconnects.
    client_id: str
    signs: tuple[HostErrorPattern, ...]
    remove_images: bool
    target: Target
    #: The plugin libraries that the main process can read. Any other path must exist in the environment.
    plugins: dict[str, bytes]
    #: What the first worker loaded. The others must load the same.
    observed: Observed | None = None


@dataclass(frozen=True)
class CellPayload:
    """One cell's export, and how to run it."""

    manifest: Manifest
    files: dict[str, bytes]
    options: CellOptions

    @classmethod
    def of(cls, export: Export, options: CellOptions) -> CellPayload:
        if options.save_engine or options.load_engine or not export.model.is_relative_to(export.folder):
            raise HostError("only an export's own folder can be sent to a cluster", advice="Run this on one host.")
        paths = [path for path in export.folder.rglob("*") if path.is_file()]
        return cls(
            export.manifest, {str(path.relative_to(export.folder)): path.read_bytes() for path in paths}, options
        )

    def unpack(self, folder: Path) -> Export:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return Export(folder, self.manifest)


@dataclass(frozen=True)
class RemoteError:
    """A worker could not do the task, through no fault of the model. Another one may."""

    #: Its address.
    worker: str
    #: `error` or `skipped`. None if the worker is shutting down.
    host_error: Attempt | None
