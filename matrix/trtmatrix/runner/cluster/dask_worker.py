"""The part that runs inside a Dask worker: one GPU, and a local executor on it for each client."""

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

_CLIENT_POLL_MILLISECONDS = 1000


class ClientSession:
    """One client's use of this worker. Its environments stay up between cells."""

    def __init__(self, request: TargetRequest, gpu: Gpu | None, slots: int, options: HostOptions, parent: str) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=parent)).resolve()
        self._export_service = ExportService(
            RunControl(), replace(options, remove_images=request.remove_images), request.signs
        )
        self._executor = LocalExecutor([gpu] if gpu else [], slots, self._export_service)
        self._targets: dict[str, tuple[Target, Observed]] = {}
        self._preparing: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._tasks = 0
        self._idle = threading.Condition()

    def prepare_target(self, request: TargetRequest) -> Observed:
        with self._working():
            return self._prepared(request)[1]

    def try_cell(self, request: TargetRequest, payload: CellPayload) -> Attempts:
        with self._working():
            target, observed = self._prepared(request)
            _check_same(observed, request.observed or observed)
            with tempfile.TemporaryDirectory(dir=self._folder) as folder:
                return self._executor.try_cell(target, payload.unpack(Path(folder)), payload.options)

    def release(self, column: str) -> None:
        if prepared := self._targets.pop(column, None):
            self._executor.release(prepared[0])

    def end(self) -> None:
        """Stop the running cells, and close every worker that uses the GPU."""
        self._export_service.control.stop()
        with self._idle:
            self._idle.wait_for(lambda: not self._tasks)
        self._executor.close()
        self._export_service.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._idle:
            self._export_service.control.check()
            self._tasks += 1
        try:
            yield
        finally:
            with self._idle:
                self._tasks -= 1
                self._idle.notify_all()
            self._export_service.control.check()  # An error that comes from stopping is not a result.

    def _prepared(self, request: TargetRequest) -> tuple[Target, Observed]:
        column = request.target.column
        with self._preparing[column]:
            if column not in self._targets:
                plugins = tuple(self._plugin(path, request) for path in request.target.plugins)
                target = request.target.model_copy(update={"plugins": plugins})
                self._targets[column] = target, self._executor.prepare_target(target)
            return self._targets[column]

    def _plugin(self, path: str, request: TargetRequest) -> str:
        if path not in request.plugins:
            return path
        # One folder for each column, since another column's worker may have its own copy loaded.
        copy = self._folder / digest(request.target.column, Path(path).parent) / Path(path).name
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(request.plugins[path])
        return str(copy)


class GpuHost(WorkerPlugin):
    """Binds a Dask worker to one GPU, since Dask's resources are only counters."""

    name = NAME

    def __init__(self, gpu: Gpu | None, slots: int, options: HostOptions) -> None:
        self._gpu, self._slots, self._options = gpu, slots, options

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self._sessions: dict[str, ClientSession] = {}
        self._lock = threading.Lock()
        self._is_closing = False
        worker.periodic_callbacks[NAME] = PeriodicCallback(self._end_departed_clients, _CLIENT_POLL_MILLISECONDS)

    async def teardown(self, worker: Worker) -> None:
        with self._lock:
            self._is_closing = True
        await self._end(set(self._sessions))

    def serve(self, request: TargetRequest, work: Callable[[ClientSession], T]) -> T | RemoteError:
        try:
            with self._lock:
                if self._is_closing:
                    raise StoppedError
                if request.client_id not in self._sessions:
                    setting = (self._gpu, self._slots, self._options, self._worker.local_directory)
                    self._sessions[request.client_id] = ClientSession(request, *setting)
                session = self._sessions[request.client_id]
            return work(session)
        except StoppedError:
            return RemoteError(self._worker.address, None)
        except (HostError, OSError) as error:
            return RemoteError(self._worker.address, as_attempt(error))

    async def release(self, client_id: str, column: str) -> None:
        if session := self._sessions.get(client_id):
            await asyncio.to_thread(session.release, column)

    async def _end_departed_clients(self) -> None:
        """Dask cannot stop a task that has begun, so the worker itself notices that a client has disconnected."""
        if served := set(self._sessions):
            with suppress(OSError):  # Without a scheduler the worker closes, which ends them all.
                await self._end(served - set(await getattr(self._worker.scheduler, NAME)()))

    async def _end(self, client_ids: set[str]) -> None:
        with self._lock:
            leaving = [self._sessions.pop(each) for each in client_ids if each in self._sessions]
        await asyncio.gather(*(asyncio.to_thread(session.end) for session in leaving))


def prepare_target(request: TargetRequest) -> Observed | RemoteError:
    return _host(get_worker()).serve(request, lambda session: session.prepare_target(request))


def try_cell(request: TargetRequest, payload: CellPayload) -> Attempts | RemoteError:
    return _host(get_worker()).serve(request, lambda session: session.try_cell(request, payload))


async def release(client_id: str, column: str, dask_worker: Worker) -> None:
    await _host(dask_worker).release(client_id, column)


def _host(worker: Worker) -> GpuHost:
    host = worker.plugins[NAME]
    assert isinstance(host, GpuHost)
    return host


def _check_same(own: Observed, wanted: Observed) -> None:
    """A result names one release for its whole column, so a host that has another release must not add cells to it."""
    for field in ("product", "version", "reach", "gpu", "driver"):
        if getattr(own, field) != getattr(wanted, field):
            raise HostError(
                f"the hosts disagree on the target's {field}: {getattr(own, field)} and {getattr(wanted, field)}",
                advice="Pin the target to one release, and install the same on every host.",
            )
