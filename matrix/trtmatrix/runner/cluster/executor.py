"""The controller's side: a bench for each kind of GPU that the scheduler has."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from distributed import KilledWorker
from distributed.scheduler import NoValidWorkerError, NoWorkerError

from trtmatrix.config.entries import Target
from trtmatrix.enums import Outcome
from trtmatrix.errors import HostError, UnavailableError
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
    """The workers of one outfit. Dask places each cell, and places it again if its worker dies."""

    def __init__(self, cluster: Cluster, outfit: WorkerInfo, slots: int, export_service: ExportService) -> None:
        self.gpu_name = outfit.gpu
        self.slots = slots
        self._cluster, self._outfit, self._export_service = cluster, outfit, export_service
        self._commissions: dict[str, TargetRequest] = {}
        #: By column, the workers that could not serve it, and why. One broken host would otherwise fail every cell.
        self._unfit: defaultdict[str, dict[str, Attempt]] = defaultdict(dict)
        self._has_waited_in_vain = False

    def observe(self, target: Target) -> Observed:
        plugins = {path: Path(path).read_bytes() for path in target.plugins if Path(path).is_file()}
        export_service = self._export_service
        commission = TargetRequest(
            self._cluster.id, tuple(export_service.signs), export_service.options.remove_images, target, plugins
        )
        observed = self._place(dask_worker.observe, commission)
        self._commissions[target.column] = replace(commission, observed=observed)
        return observed

    def try_cell(self, target: Target, export: Export, order: CellOptions) -> Attempts:
        return self._place(dask_worker.try_cell, self._commissions[target.column], CellPayload.of(export, order))

    def release(self, target: Target) -> None:
        self._commissions.pop(target.column, None)
        self._cluster.release(target.column)

    def close(self) -> None:
        """The workers clean up by themselves once the controller has left."""

    def _place(self, task: Callable[..., T | RemoteError], commission: TargetRequest, *more: object) -> T:
        column, unfit = commission.target.column, dict(self._unfit[commission.target.column])
        while True:
            workers = self._choose(unfit) if unfit or self._has_waited_in_vain else None
            try:
                answer = self._cluster.run(task, (commission, *more), self._outfit, workers)
            except KilledWorker:
                advice = "Read the workers' output. The host may be short of memory."
                raise HostError("every cluster worker that took it died", advice=advice) from None
            except (NoValidWorkerError, NoWorkerError):
                self._has_waited_in_vain = True
                continue
            if not isinstance(answer, RemoteError):
                self._shun(column, unfit)
                return answer
            if answer.host_error is None:
                self._export_service.control.sleep(1)
            else:
                unfit[answer.worker] = answer.host_error

    def _shun(self, column: str, unfit: dict[str, Attempt]) -> None:
        """Another worker did what these could not, so the trouble is theirs and not the target's."""
        for address, host_error in unfit.items():
            if address not in self._unfit[column]:
                self._unfit[column] = self._unfit[column] | {address: host_error}
                self._cluster.warn(f"{column} goes on without the worker at {address}: {host_error.message}")

    def _choose(self, unfit: dict[str, Attempt]) -> list[str] | None:
        """Return the workers that are left to ask, or None for any. Raises HostError if there are none."""
        present = [member.address for member in self._cluster.members() if member.outfit == self._outfit]
        if fit := [address for address in present if address not in unfit]:
            return fit if unfit else None
        if not present:
            raise HostError(f"the cluster has lost its workers with {self.gpu_name or 'no GPU'}", advice=_START_WORKERS)
        host_error = unfit[present[0]]
        kind = UnavailableError if host_error.outcome is Outcome.SKIPPED else HostError
        raise kind(host_error.message, advice=host_error.advice, log=host_error.log)


def dask_executors(cluster: Cluster, export_service: ExportService) -> list[DaskExecutor]:
    """Return a bench for each kind of GPU. A result names one driver, so of each kind only the commonest is used."""
    members, code = cluster.members(), WorkerInfo.here(None).code
    slots: Counter[WorkerInfo] = Counter()
    for member in members:
        slots[member.outfit] += member.slots if member.outfit.code == code else 0
    chosen: dict[str | None, WorkerInfo] = {}
    for outfit in sorted(+slots, key=lambda each: (-slots[each], each.resource)):
        chosen.setdefault(outfit.gpu, outfit)
    for member in members:
        if member.outfit.code != code:
            cluster.warn(f"The worker {member.name} is left out: it runs another trtmatrix than this one.")
        elif member.outfit != (usual := chosen[member.outfit.gpu]):
            cluster.warn(f"The worker {member.name} is left out: its driver is not {usual.driver}, as on the others.")
    if not chosen:
        raise HostError("The scheduler has no workers that can be used", advice=_START_WORKERS)
    return [DaskExecutor(cluster, outfit, slots[outfit], export_service) for outfit in chosen.values()]
