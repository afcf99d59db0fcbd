"""Installs targets one after another within the free disk, and removes only what was installed in this way."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from rich.filesize import decimal

from trtmatrix.config.entries import EnvironmentEntry, Target
from trtmatrix.environments.base import HostOptions
from trtmatrix.environments.factory import environment_for
from trtmatrix.environments.run_control import RunControl
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.errors import HostError
from trtmatrix.files import cache_dir
from trtmatrix.tempfiles import discard

#: Marks a virtual environment that `make_room` may remove. It outlives the process, so a resumed run knows it too.
_REMOVABLE = "trtmatrix-removable"
#: For an entry without `disk_gb`. TensorRT's wheels and PyTorch's each come with several GB of CUDA libraries.
_LARGE_GB, _RTX_GB = 10.0, 0.5
#: Stays free for exports and engines.
_SPARE_GB = 2.0


@contextmanager
def installed(target: Target, options: HostOptions, control: RunControl) -> Iterator[None]:
    """Keep a target installed during the block. An image that had to be pulled is then removed. Raises HostError."""
    environment = environment_for(target, replace(options, remove_images=True))
    try:
        if isinstance(environment, VirtualEnvironment) and not environment.is_ready:
            make_room(target, options, control)
            environment.prepare(control, use_uv_cache=False)
            (environment.folder / _REMOVABLE).touch()
        elif target.kind == "container":
            environment.prepare(control)
        control.report(target.name, "")
        yield
    finally:
        control.report(target.name, "")
        environment.release()


def make_room(entry: EnvironmentEntry, options: HostOptions, control: RunControl) -> None:
    """Remove earlier targets, oldest first, until a virtual environment fits. Raises HostError if it cannot."""
    if entry.kind != "venv" or VirtualEnvironment(entry, options).is_ready:
        return
    is_small = isinstance(entry, Target) and entry.product == "tensorrt-rtx"
    needed = int(((entry.disk_gb or (_RTX_GB if is_small else _LARGE_GB)) + _SPARE_GB) * 1e9)
    folder = cache_dir() / "venvs"
    folder.mkdir(parents=True, exist_ok=True)
    marks = sorted(folder.glob(f"[!.]*/{_REMOVABLE}"), key=lambda mark: mark.stat().st_mtime_ns)
    while (free := shutil.disk_usage(folder).free) < needed:
        if not marks:
            message = f"{entry.name} needs about {decimal(needed)} of disk space, and {decimal(free)} is free"
            raise HostError(message, advice="Free some space, or set TRTMATRIX_CACHE to a folder on a larger disk.")
        oldest = marks.pop(0).parent
        control.announce(f"Removing {oldest.name} from the cache, to make room for {entry.name}.")
        with suppress(FileNotFoundError):
            discard(oldest)
