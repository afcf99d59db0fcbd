"""What every command that runs models needs around it: workers, a progress display, and an orderly stop."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from trtmatrix.cli.progress import Progress
from trtmatrix.cli.stopping import stopping_on_signals
from trtmatrix.config.catalog import Catalog
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import InputError
from trtmatrix.export.service import ExportService
from trtmatrix.runner.executor import Executor
from trtmatrix.runner.local_executor import default_jobs, local_executors
from trtmatrix.tempfiles import sweep


@dataclass(frozen=True)
class Session:
    export_service: ExportService
    progress: Progress
    _jobs: int | None
    _closing: ExitStack

    def local_executors(self) -> list[Executor]:
        return [self.adopt(executor) for executor in local_executors(self.export_service, self._jobs)]

    def adopt(self, executor: Executor) -> Executor:
        """Close the bench when the session ends."""
        return self._closing.enter_context(closing(executor))


@contextmanager
def open_session(
    catalog: Catalog,
    *,
    jobs: int | None = None,
    time_budget: float | None = None,
    memory: str | None = None,
    remove_images: bool = False,
) -> Iterator[Session]:
    """While it is open, Ctrl-C and SIGTERM set ``studio.control.stopped``, as the end of the time budget does."""
    options = replace(default_options(), remove_images=remove_images, paced=jobs is None)
    if memory is not None:
        options = replace(options, memory=parse_size(memory))
    sweep(Path(tempfile.gettempdir()).resolve())
    control = RunControl.within(time_budget)
    with ExitStack() as stack:
        stack.enter_context(stopping_on_signals(control))
        progress = stack.enter_context(Progress())
        control.report = progress.activity
        export_service = stack.enter_context(
            closing(ExportService(control, options, catalog.signs, jobs=jobs or default_jobs()))
        )
        yield Session(export_service, progress, jobs, stack)


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([MGT])(?:I?B)?", text.strip().upper())
    size = int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2]))) if match else 0
    if size < 1 << 20:
        raise InputError(f"--memory '{text}' is not a size such as 512M or 16G")
    return size
