"""The part that runs inside a Dask worker: one GPU, and a local bench on it for each controller."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from distributed import Worker, WorkerPlugin, get_worker
from tornado.ioloop import PeriodicCallback

from trtmatrix.config.entries import Target
from trtmatrix.environments.base import HostOptions
from trtmatrix.environments.gpus import Gpu
from trtmatrix.environments.host_errors import as_attempt
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.service import ExportService
from trtmatrix.files import digest
from trtmatrix.runner.cluster.messages import NAME, CellPayload, RemoteError, TargetRequest
from trtmatrix.runner.executor import Attempts
from trtmatrix.runner.local_executor import LocalExecutor
from trtmatrix.store.records import Observed

T = TypeVar("T")

_ROLL_CALL_MILLISECONDS = 1000


class ClientSession:
    """One controller's use of this worker. Its environments stay up between cells."""

    def __init__(
        self, commission: TargetRequest, gpu: Gpu | None, slots: int, options: HostOptions, parent: str
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=parent)).resolve()
        self._export_service = ExportService(
            RunControl(), replace(options, remove_images=commission.remove_images), commission.signs
        )
        self._executor = LocalExecutor([gpu] if gpu else [], slots, self._export_service)
        self._targets: dict[str, tuple[Target, Observed]] = {}
        self._preparing: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._tasks = 0
        self._quiet = threading.Condition()

    def observe(self, commission: TargetRequest) -> Observed:
        with self._working():
            return self._prepared(commission)[1]

    def try_cell(self, commission: TargetRequest, parcel: CellPayload) -> Attempts:
        with self._working():
            target, observed = self._prepared(commission)
            _check_same(observed, commission.observed or observed)
            with tempfile.TemporaryDirectory(dir=self._folder) as folder:
                return self._executor.try_cell(target, parcel.unpack(Path(folder)), parcel.order)

    def release(self, column: str) -> None:
        if prepared := self._targets.pop(column, None):
            self._executor.release(prepared[0])

    def end(self) -> None:
        """Stop the cells in hand, and leave nothing that holds the GPU."""
        self._export_service.control.stop()
        with self._quiet:
            self._quiet.wait_for(lambda: not self._tasks)
        self._executor.close()
        self._export_service.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._quiet:
            self._export_service.control.check()
            self._tasks += 1
        try:
            yield
        finally:
            with self._quiet:
                self._tasks -= 1
                self._quiet.notify_all()
            self._export_service.control.check()  # Stopping breaks things, and that is no result.

    def _prepared(self, commission: TargetRequest) -> tuple[Target, Observed]:
        column = commission.target.column
        with self._preparing[column]:
            if column not in self._targets:
                plugins = tuple(self._plugin(path, commission) for path in commission.target.plugins)
                target = commission.target.model_copy(update={"plugins": plugins})
                self._targets[column] = target, self._executor.observe(target)
            return self._targets[column]

    def _plugin(self, path: str, commission: TargetRequest) -> str:
        if path not in commission.plugins:
            return path
        # One folder for each column, since another column's worker may have its own copy loaded.
        copy = self._folder / digest(commission.target.column, Path(path).parent) / Path(path).name
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(commission.plugins[path])
        return str(copy)


class GpuHost(WorkerPlugin):
    """Binds a Dask worker to one GPU, since Dask's resources are only counters."""

    name = NAME

    def __init__(self, gpu: Gpu | None, slots: int, options: HostOptions) -> None:
        self._gpu, self._slots, self._options = gpu, slots, options

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self._tenancies: dict[str, ClientSession] = {}
        self._lock = threading.Lock()
        self._is_closing = False
        worker.periodic_callbacks[NAME] = PeriodicCallback(self._roll_call, _ROLL_CALL_MILLISECONDS)

    async def teardown(self, worker: Worker) -> None:
        with self._lock:
            self._is_closing = True
        await self._end(set(self._tenancies))

    def serve(self, commission: TargetRequest, work: Callable[[ClientSession], T]) -> T | RemoteError:
        try:
            with self._lock:
                if self._is_closing:
                    raise StoppedError
                if commission.controller not in self._tenancies:
                    setting = (self._gpu, self._slots, self._options, self._worker.local_directory)
                    self._tenancies[commission.controller] = ClientSession(commission, *setting)
                tenancy = self._tenancies[commission.controller]
            return work(tenancy)
        except StoppedError:
            return RemoteError(self._worker.address, None)
        except (HostError, OSError) as error:
            return RemoteError(self._worker.address, as_attempt(error))

    async def release(self, controller: str, column: str) -> None:
        if tenancy := self._tenancies.get(controller):
            await asyncio.to_thread(tenancy.release, column)

    async def _roll_call(self) -> None:
        """Dask cannot stop a task that has begun, so the worker itself notices that a controller has gone."""
        if served := set(self._tenancies):
            with suppress(OSError):  # Without a scheduler the worker closes, which ends them all.
                await self._end(served - set(await getattr(self._worker.scheduler, NAME)()))

    async def _end(self, controllers: set[str]) -> None:
        with self._lock:
            leaving = [self._tenancies.pop(each) for each in controllers if each in self._tenancies]
        await asyncio.gather(*(asyncio.to_thread(tenancy.end) for tenancy in leaving))


def observe(commission: TargetRequest) -> Observed | RemoteError:
    return _host(get_worker()).serve(commission, lambda tenancy: tenancy.observe(commission))


def try_cell(commission: TargetRequest, parcel: CellPayload) -> Attempts | RemoteError:
    return _host(get_worker()).serve(commission, lambda tenancy: tenancy.try_cell(commission, parcel))


async def release(controller: str, column: str, dask_worker: Worker) -> None:
    await _host(dask_worker).release(controller, column)


def _host(worker: Worker) -> GpuHost:
    host = worker.plugins[NAME]
    assert isinstance(host, GpuHost)
    return host


def _check_same(own: Observed, wanted: Observed) -> None:
    """A result names one release for its whole column, so a host that has another must not add to it."""
    for field in ("product", "version", "reach", "gpu", "driver"):
        if getattr(own, field) != getattr(wanted, field):
            raise HostError(
                f"the hosts disagree on the target's {field}: {getattr(own, field)} and {getattr(wanted, field)}",
                advice="Pin the target to one release, and install the same on every host.",
            )
