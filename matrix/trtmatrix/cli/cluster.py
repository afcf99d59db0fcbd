"""``trtmatrix cluster``, and the options with which ``run`` uses one."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.errors import InputError

if TYPE_CHECKING:
    from trtmatrix.cli.session import Session
    from trtmatrix.runner.executor import Executor

Address = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run the cells on this cluster's GPUs.")
]
Tls = Annotated[
    Path | None,
    typer.Option(
        "--tls", metavar="DIR", help="Holds ca.pem, cert.pem and key.pem. Needed for any address but loopback."
    ),
]

app = typer.Typer(no_args_is_help=True, help="Use the GPUs of several hosts, through `run --scheduler`.")


@app.command()
def scheduler(
    address: Annotated[str, typer.Argument(help="Where to listen. Port 0 picks a free one.")] = "127.0.0.1:8786",
    tls: Tls = None,
    patience: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="How long to wait for a silent or missing worker.")
    ] = 60,
) -> None:
    """Start the scheduler. It needs no GPU and keeps nothing on disk."""
    from trtmatrix.runner.cluster.endpoint import checked_endpoint

    link = checked_endpoint(address, tls)
    from trtmatrix.runner.cluster.servers import serve_scheduler

    logging.getLogger("distributed").setLevel(logging.WARNING)
    serve_scheduler(link, patience, typer.echo)


@app.command()
def workers(
    address: Annotated[str, typer.Argument(help="The scheduler's.")] = "127.0.0.1:8786",
    tls: Tls = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", "-j", metavar="N", min=1, help="Cells at once on each GPU. Default: by cores and memory."
        ),
    ] = None,
    memory: options.Memory = None,
) -> None:
    """Start one worker for each GPU of this host. CUDA_VISIBLE_DEVICES narrows the choice."""
    from trtmatrix.cli.session import parse_size
    from trtmatrix.environments.factory import default_options
    from trtmatrix.environments.gpus import find_gpus
    from trtmatrix.runner.cluster.endpoint import checked_endpoint

    link = checked_endpoint(address, tls)
    from trtmatrix.runner.cluster.servers import serve_workers

    limits = default_options() if memory is None else replace(default_options(), memory=parse_size(memory))
    gpus, problem = find_gpus()
    if not gpus:
        _warn(f"No GPU here, so engines are at most built: {problem}")
    logging.getLogger("distributed").setLevel(logging.WARNING)
    serve_workers(link, gpus, jobs, limits, typer.echo)


@contextmanager
def open_executors(session: Session, address: str | None, tls: Path | None) -> Iterator[Sequence[Executor]]:
    """Give the GPUs of the cluster at `address`, or with none those of this host."""
    if address is None:
        if tls is not None:
            raise InputError("--tls goes with --scheduler.")
        yield session.local_executors()
        return
    from trtmatrix.runner.cluster.endpoint import checked_endpoint

    link = checked_endpoint(address, tls)
    from trtmatrix.runner.cluster.client import connect
    from trtmatrix.runner.cluster.executor import dask_executors

    with connect(link, session.export_service.control, _warn) as cluster:
        yield dask_executors(cluster, session.export_service)


def _warn(text: str) -> None:
    from trtmatrix.logs import one_line

    typer.echo(f"Warning: {one_line(text)}", err=True)
