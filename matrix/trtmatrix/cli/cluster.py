"""The commands `cluster scheduler` and `cluster workers`."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Annotated

import typer

from trtmatrix.cli import options

app = typer.Typer(no_args_is_help=True, help="Use the GPUs of several hosts, through `run --scheduler`.")


@app.command()
def scheduler(
    address: Annotated[str, typer.Argument(help="Where to listen. Port 0 picks a free one.")] = "127.0.0.1:8786",
    tls: options.Tls = None,
    worker_timeout: Annotated[
        int,
        typer.Option(
            "--worker-timeout",
            "--patience",
            metavar="SECONDS",
            min=1,
            help="How long to wait for a silent or missing worker.",
        ),
    ] = 60,
) -> None:
    """Start the scheduler. It needs no GPU and keeps nothing on disk."""
    from trtmatrix.runner.cluster.endpoint import checked_endpoint

    endpoint = checked_endpoint(address, tls)
    from trtmatrix.runner.cluster.servers import serve_scheduler

    logging.getLogger("distributed").setLevel(logging.WARNING)
    serve_scheduler(endpoint, worker_timeout, typer.echo)


@app.command()
def workers(
    address: Annotated[str, typer.Argument(help="The scheduler's.")] = "127.0.0.1:8786",
    tls: options.Tls = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", "-j", metavar="N", min=1, help="Cells at once on each GPU. Default: by cores and memory."
        ),
    ] = None,
    memory: options.Memory = None,
) -> None:
    """Start one worker for each GPU of this host. CUDA_VISIBLE_DEVICES narrows the choice."""
    from trtmatrix.environments.factory import default_options
    from trtmatrix.environments.gpus import find_gpus
    from trtmatrix.runner.cluster.endpoint import checked_endpoint
    from trtmatrix.workflows.selection import parse_size

    endpoint = checked_endpoint(address, tls)
    from trtmatrix.runner.cluster.servers import serve_workers

    limits = replace(default_options(), memory=parse_size(memory) or default_options().memory)
    gpus, problem = find_gpus()
    if not gpus:
        warn(f"No GPU here, so engines are at most built: {problem}")
    logging.getLogger("distributed").setLevel(logging.WARNING)
    serve_workers(endpoint, gpus, jobs, limits, typer.echo)


def warn(text: str) -> None:
    from trtmatrix.logs import one_line

    typer.echo(f"Warning: {one_line(text)}", err=True)
