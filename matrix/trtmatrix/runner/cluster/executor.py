"""The main process's side of a cluster: an executor for each kind of GPU that the scheduler has."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from distributed import KilledWorker
from distributed.scheduler import NoValidWorkerError, NoWorkerError

from trtmatrix.config.entries import Target
from trtmatrix.environments.host_errors import as_error
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ExportService
from trtmatrix.runner.cluster import dask_worker
from trtmatrix.runner.cluster.client import Cluster
from trtmatrix.runner.cluster.messages import CellPayload, RemoteError, TargetRequest, WorkerInfo
from trtmatrix.runner.executor import Attempts, CellOptions
from trtmatrix.store.records import Observed
from trtmatrix.verdict.attempt import Attempt

T = TypeVar("T")

_START_WORKERS = "Start `trtmatrix cluster workers` on each GPU host, from the same trtmatrix as here."


class DaskExecutor:
    """The Dask workers with one `WorkerInfo`. Dask assigns each cell, and reassigns it if its worker dies."""

    def __init__(self, cluster: Cluster, info: WorkerInfo, slots: int, export_service: ExportService) -> None:
        self.gpu_name = info.gpu
        self.slots = slots
        self._cluster, self._info, self._export_service = cluster, info, export_service
        self._requests: dict[str, TargetRequest] = {}
        #: By column, the workers that could not serve it, and why. One broken host would otherwise fail every cell.
        self._failed_workers: defaultdict[str, dict[str, Attempt]] = defaultdict(dict)
        self._found_no_worker = False

    def prepare_target(self, target: Target) -> Observed:
        plugins = {path: Path(path).read_bytes() for path in target.plugins if Path(path).is_file()}
        export_service = self._export_service
        request = TargetRequest(
            self._cluster.id, tuple(export_service.signs), export_service.options.remove_images, target, plugins
        )
        observed = self._place(dask_worker.prepare_target, request)
        self._requests[target.column] = replace(request, observed=observed)
        return observed

    def try_cell(self, target: Target, export: Export, options: CellOptions) -> Attempts:
        return self._place(dask_worker.try_cell, self._requests[target.column], CellPayload.of(export, options))

    def release(self, target: Target) -> None:
        self._requests.pop(target.column, None)
        self._cluster.release(target.column)

    def close(self) -> None:
        """The workers clean up by themselves once the client has disconnected."""

    def _place(self, task: Callable[..., T | RemoteError], request: TargetRequest, *more: object) -> T:
        column, failed = request.target.column, dict(self._failed_workers[request.target.column])
        while True:
            workers = self._choose(failed) if failed or self._found_no_worker else None
            try:
                answer = self._cluster.run(task, (request, *more), self._info, workers)
            except KilledWorker:
                advice = "Read the workers' output. The host may be short of memory."
                raise HostError("every cluster worker that took it died", advice=advice) from None
            except (NoValidWorkerError, NoWorkerError):
                self._found_no_worker = True
                continue
            if not isinstance(answer, RemoteError):
                self._exclude(column, failed)
                return answer
            if answer.host_error is None:
                self._export_service.control.sleep(1)
            else:
                failed[answer.worker] = answer.host_error

    def _exclude(self, column: str, failed: dict[str, Attempt]) -> None:
        """Another worker succeeded where these failed, so their hosts are at fault and the target is not."""
        for address, host_error in failed.items():
            if address not in self._failed_workers[column]:
                self._failed_workers[column] = self._failed_workers[column] | {address: host_error}
                self._cluster.warn(f"{column} goes on without the worker at {address}: {host_error.message}")

    def _choose(self, failed: dict[str, Attempt]) -> list[str] | None:
        """Return the workers that are left to try, or None for any. Raises HostError if there are none."""
        present = [worker.address for worker in self._cluster.workers() if worker.info == self._info]
        if fit := [address for address in present if address not in failed]:
            return fit if failed else None
        if not present:
            raise HostError(f"the cluster has lost its workers with {self.gpu_name or 'no GPU'}", advice=_START_WORKERS)
        raise as_error(failed[present[0]])


def dask_executors(cluster: Cluster, export_service: ExportService) -> list[DaskExecutor]:
    """Return an executor for each kind of GPU. A result names one driver, so only the most common one is used."""
    workers, code = cluster.workers(), WorkerInfo.here(None).code
    slots: Counter[WorkerInfo] = Counter()
    for worker in workers:
        slots[worker.info] += worker.slots if worker.info.code == code else 0
    chosen: dict[str | None, WorkerInfo] = {}
    for info in sorted(+slots, key=lambda each: (-slots[each], each.resource)):
        chosen.setdefault(info.gpu, info)
    for worker in workers:
        if worker.info.code != code:
            cluster.warn(f"The worker {worker.name} is left out: it runs another version of trtmatrix.")
        elif worker.info != (usual := chosen[worker.info.gpu]):
            cluster.warn(f"The worker {worker.name} is left out: its driver is not {usual.driver}, as on the others.")
    if not chosen:
        raise HostError("The scheduler has no workers that can be used", advice=_START_WORKERS)
    return [DaskExecutor(cluster, info, slots[info], export_service) for info in chosen.values()]
