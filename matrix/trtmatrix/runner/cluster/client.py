"""The main process's connection to the scheduler. Every wait on it ends when the run is stopped."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import dask
from distributed import Client, Scheduler

from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError, InputError
from trtmatrix.runner.cluster import dask_worker
from trtmatrix.runner.cluster.endpoint import Endpoint
from trtmatrix.runner.cluster.messages import NAME, WorkerInfo

T = TypeVar("T")

_CONNECT_SECONDS = 10


class DaskWorker(NamedTuple):
    """One worker, as the scheduler lists it."""

    address: str
    name: str
    info: WorkerInfo
    slots: int


class Cluster:
    """Safe to use from several threads."""

    def __init__(self, client: Client, endpoint: Endpoint, control: RunControl, warn: Callable[[str], None]) -> None:
        self.id: str = client.id
        self.warn = warn
        self._client, self._endpoint, self._control = client, endpoint, control

    def workers(self) -> list[DaskWorker]:
        try:
            listed = self._ask(lambda: self._client.run_on_scheduler(_list_workers))
        except (ImportError, AttributeError):  # It cannot unpickle the function.
            listed = None
        if listed is None:
            raise InputError(
                f"{self._endpoint.address} was not started by `trtmatrix cluster scheduler` of this release."
            )
        return [
            DaskWorker(address, name, info, int(slots))
            for address, name, resources in listed
            for resource, slots in resources.items()
            if (info := WorkerInfo.from_resource(resource))
        ]

    def run(
        self, task: Callable[..., T], arguments: tuple[object, ...], info: WorkerInfo, workers: list[str] | None
    ) -> T:
        """Run a task on a worker that matches `info` and, if `workers` is given, has one of those addresses."""

        def submit() -> T:
            # The files go with the task, so that the scheduler can place it again whichever worker dies. If the task
            # were pure, Dask would answer a second attempt at a cell with the result of the first.
            placing = {"resources": {info.resource: 1}, "workers": workers, "pure": False}
            answer: T = self._client.submit(task, *arguments, **placing).result()
            return answer

        return self._ask(submit)

    def release(self, column: str) -> None:
        self._ask(lambda: self._client.run(dask_worker.release, self.id, column, on_error="ignore"))

    def _ask(self, question: Callable[[], T]) -> T:
        try:
            if self._client.status == "running":
                return _interruptible(question, self._control)
        except (OSError, CancelledError):
            pass
        except Exception:
            if self._client.status == "running":  # A closed client raises errors of many kinds.
                raise
        advice = "Start it and its workers again, and run the same command."
        raise HostError("the connection to the cluster's scheduler was lost", advice=advice)


@contextmanager
def connect(endpoint: Endpoint, control: RunControl, warn: Callable[[str], None]) -> Iterator[Cluster]:
    """When the block ends, for whatever reason, the workers stop the cells of this client."""
    for name in ("distributed", "distributed.client"):  # Whatever matters becomes a verdict or an error.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    options = {"security": endpoint.security(), "timeout": _CONNECT_SECONDS, "set_as_default": False}
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            client = _interruptible(lambda: Client(endpoint.address, direct_to_workers=False, **options), control)
        except OSError as error:
            raise endpoint.unreachable(error) from None
        try:
            yield Cluster(client, endpoint, control, warn)
        finally:
            with suppress(OSError):
                client.close(timeout=_CONNECT_SECONDS)


def _list_workers(dask_scheduler: Scheduler) -> list[tuple[str, str, dict[str, Any]]] | None:
    """Runs on the scheduler. Return None unless it is ours: another would not notice lost workers and clients."""
    if NAME not in dask_scheduler.handlers:
        return None
    return [(address, str(worker.name), dict(worker.resources)) for address, worker in dask_scheduler.workers.items()]


def _interruptible(call: Callable[[], T], control: RunControl) -> T:
    """Dask's calls cannot be interrupted, so this makes the call in a thread that can be abandoned."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not wait([outcome], timeout=0.2).done:
        control.check()
    return outcome.result()
