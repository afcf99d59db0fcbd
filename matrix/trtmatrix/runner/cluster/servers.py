"""Starts the scheduler, and on each GPU host one worker for each GPU."""

from __future__ import annotations

import asyncio
import platform
import signal
import uuid
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

import dask
from distributed import Nanny, Scheduler
from distributed.comm.addressing import unparse_host_port
from distributed.core import Server
from distributed.utils import get_ip

from trtmatrix.environments.base import HostOptions
from trtmatrix.environments.gpus import Gpu
from trtmatrix.errors import HostError
from trtmatrix.runner.cluster.dask_worker import GpuHost
from trtmatrix.runner.cluster.endpoint import Endpoint
from trtmatrix.runner.cluster.messages import NAME, WorkerInfo
from trtmatrix.runner.local_executor import default_jobs, jobs_for

#: Dask always serves HTTP, without authentication and by default on every interface.
_HTTP_ADDRESS = "127.0.0.1:0"
_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # The default sets OMP_NUM_THREADS and more, which the environments under test would inherit.
    "distributed.nanny.pre-spawn-environ": {},
    # Idle workers would otherwise take CPU time from the builds.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


def serve_scheduler(endpoint: Endpoint, worker_timeout: float, announce: Callable[[str], None]) -> None:
    """Serve until a signal. `worker_timeout` is the seconds to wait for a silent worker, or for one to take a cell."""

    async def serve() -> None:
        scheduler = Scheduler(
            host=unparse_host_port(endpoint.host),
            port=endpoint.port,
            protocol=endpoint.protocol,
            security=endpoint.security(),
            dashboard=False,
            dashboard_address=_HTTP_ADDRESS,
            worker_ttl=worker_timeout,
        )
        scheduler.handlers[NAME] = lambda: list(scheduler.clients)
        try:
            await scheduler
        except (OSError, RuntimeError) as error:
            advice = "Give an address of this host, and a port that is free."
            raise HostError(f"Cannot listen on {endpoint.address}: {error.__cause__ or error}", advice=advice) from None
        async with scheduler:
            await _until_signal([scheduler], lambda: announce(f"Scheduler at {scheduler.address}"))

    with dask.config.set(_CONFIG | {"distributed.scheduler.no-workers-timeout": worker_timeout}):
        asyncio.run(serve())


def serve_workers(
    endpoint: Endpoint, gpus: Sequence[Gpu], jobs: int | None, options: HostOptions, announce: Callable[[str], None]
) -> None:
    """Serve until a signal. A worker that dies is started again. With no GPU there is one, which only builds."""
    # By default, a nanny's worker listens on every interface, even where the scheduler is on loopback.
    own_address = unparse_host_port(endpoint.host if endpoint.is_loopback else get_ip(endpoint.host))
    devices: Sequence[Gpu | None] = gpus or [None]

    def nanny_for(gpu: Gpu | None) -> Nanny:
        slots = jobs or _default_slots(gpu, len(gpus))
        return Nanny(
            endpoint.address,
            name=f"{platform.node()}/{gpu.uuid if gpu else 'no-gpu'}/{uuid.uuid4().hex[:4]}",
            host=own_address,
            nthreads=slots,
            resources={WorkerInfo.here(gpu).resource: slots},
            plugins=(GpuHost(gpu, slots, replace(options, throttle=jobs is None)),),
            security=endpoint.security(),
            dashboard_address=_HTTP_ADDRESS,
            memory_limit=0,  # The cells run in processes of their own, which have their own cap.
            death_timeout=60,
        )

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            try:
                nannies = [await stack.enter_async_context(nanny_for(gpu)) for gpu in devices]
            except (OSError, RuntimeError) as error:
                raise endpoint.unreachable(error) from None
            summary = ", ".join(gpu.name for gpu in gpus) or "no GPU"
            if not await _until_signal(nannies, lambda: announce(f"Serving {endpoint.address} with {summary}")):
                raise HostError(
                    f"The scheduler at {endpoint.address} has gone", advice="Start it, and then this again."
                )

    with dask.config.set(_CONFIG):
        asyncio.run(serve())


def _default_slots(gpu: Gpu | None, gpus: int) -> int:
    return max(1, min(default_jobs() // gpus, jobs_for(gpu))) if gpu else default_jobs()


async def _until_signal(servers: Sequence[Server], on_ready: Callable[[], None]) -> bool:
    """Return True after Ctrl-C or SIGTERM, and False if the servers have all ended by themselves."""
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    on_ready()
    ended = asyncio.create_task(asyncio.wait([asyncio.create_task(server.finished()) for server in servers]))
    await asyncio.wait([ended, asyncio.create_task(signalled.wait())], return_when=asyncio.FIRST_COMPLETED)
    return signalled.is_set()
