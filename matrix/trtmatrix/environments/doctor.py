"""Looks at this host without installing, pulling or changing anything, and says which targets it can run."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

from rich.filesize import decimal

from trtmatrix.config.entries import EnvironmentEntry, RunProfile, Target
from trtmatrix.enums import Stage
from trtmatrix.environments.base import NGC_KEY_VARIABLE
from trtmatrix.environments.docker import errors, orphans
from trtmatrix.environments.docker.daemon import Daemon
from trtmatrix.environments.docker.pull import NGC
from trtmatrix.environments.gpus import Gpu, find_gpus
from trtmatrix.environments.venv import find_python
from trtmatrix.errors import HostError
from trtmatrix.files import cache_dir
from trtmatrix.versions import in_range, release

#: What one exporter with CUDA libraries and a few targets take in the cache.
_CACHE_BYTES = 12e9
_LARGEST_IMAGE_BYTES = 30e9
_ANSWER_SECONDS = 10
_HOOKS = ("nvidia-container-runtime-hook", "nvidia-container-toolkit")
_CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
_DRIVER_ADVICE = "Engines run only on an NVIDIA GPU. If this host has one, install its driver and check `nvidia-smi`."


@dataclass(frozen=True)
class Diagnostic:
    subject: str
    state: Literal["ok", "warning", "missing"]
    text: str
    advice: str = ""
    #: Whether what is missing is Docker, or its GPU runtime.
    needs_docker: bool = False


@dataclass(frozen=True)
class Host:
    gpus: Sequence[Gpu]
    has_docker: bool
    has_gpu_runtime: bool


def examine_host() -> tuple[Host, list[Diagnostic]]:
    gpus, problem = find_gpus()
    diagnostics = [
        Diagnostic("GPU", "ok", f"{gpu.name}, compute capability {gpu.compute_capability}, driver {gpu.driver}")
        for gpu in gpus
    ] or [Diagnostic("GPU", "missing", problem or "none is visible", _DRIVER_ADVICE)]
    diagnostics.append(_cache_diagnostic())
    try:
        daemon = Daemon(timeout=_ANSWER_SECONDS)
        diagnostics += _docker_diagnostics(daemon)
    except HostError as error:
        return Host(gpus, False, False), [*diagnostics, Diagnostic("Docker", "missing", error.message, error.advice)]
    return Host(gpus, True, bool(_gpu_runtime(daemon))), diagnostics


def check_environment(entry: EnvironmentEntry, host: Host) -> Diagnostic:
    """Say how far cells would get in an environment. The subject is its name."""
    diagnostic = partial(Diagnostic, entry.name)
    if entry.kind == "container" and not host.has_docker:
        return diagnostic("missing", "needs Docker", needs_docker=True)
    if entry.interpreter and not shutil.which(entry.interpreter):
        return diagnostic("missing", f"needs {entry.interpreter}", "Correct the entry's `interpreter`.")
    if entry.kind == "venv" and not _has_python(entry.python):
        advice = f"uv downloads one if it can. Otherwise put a Python {entry.python} on PATH."
        return diagnostic("warning", f"needs Python {entry.python}", advice)
    if not isinstance(entry, Target):
        return diagnostic("ok", "can export")
    if not host.gpus:
        builds = entry.product == "tensorrt-rtx"
        return (
            diagnostic("ok", "can build engines, but not run them") if builds else diagnostic("missing", "needs a GPU")
        )
    suited = [gpu for gpu in host.gpus if in_range(gpu.compute_capability, entry.compute_capability)]
    if not suited:
        return diagnostic(
            "missing", "does not support this GPU", "`trtmatrix list targets` shows each release's range."
        )
    if entry.kind == "container" and not host.has_gpu_runtime:
        return diagnostic("missing", "needs Docker's GPU runtime", needs_docker=True)
    if not any(entry.supports_officially(gpu.compute_capability) for gpu in suited):
        return diagnostic(
            "warning", "can build engines, but may not run them on a GPU that it does not officially support"
        )
    if () < release(suited[0].driver)[:1] < release(entry.driver)[:1]:
        advice = "That often works, above all on data-centre GPUs. If CUDA fails to start, update the driver."
        return diagnostic("warning", "was made for a newer driver", advice)
    return diagnostic("ok", "can build and run engines")


def can_run_profile(
    profile: RunProfile, host: Host, exporters: Sequence[Diagnostic], targets: Sequence[Diagnostic]
) -> bool:
    """Say whether the host can reach a run profile's required stage, given `check_environment` of its entries."""
    return (
        all(each.state != "missing" for each in exporters)
        # A release that does not support the GPU is only skipped, as long as another release does.
        and any(each.state != "missing" for each in targets)
        and not any(each.needs_docker for each in targets)
        and (bool(host.gpus) or profile.require.order <= Stage.BUILD.order)
    )


def _cache_diagnostic() -> Diagnostic:
    folder = cache_dir()
    existing = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    advice = "Set TRTMATRIX_CACHE to a folder elsewhere"
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return Diagnostic("Cache", "missing", f"{folder} cannot be written", f"{advice}.")
    free = shutil.disk_usage(existing).free
    text = f"{folder}, {decimal(free)} free"
    if free < _CACHE_BYTES:
        return Diagnostic(
            "Cache", "warning", text, f"An exporter takes about 6 GB. {advice}, or run `trtmatrix clean`."
        )
    return Diagnostic("Cache", "ok", text)


def _docker_diagnostics(daemon: Daemon) -> Iterable[Diagnostic]:
    info = daemon.info
    yield Diagnostic("Docker", "ok", f"{'Podman' if daemon.is_podman else 'daemon'} {info.get('ServerVersion')}")
    if info.get("KernelVersion") != os.uname().release:
        advice = "Workers use named pipes, which do not reach another machine. Use a Docker daemon on this one."
        yield Diagnostic("Docker", "warning", "the daemon runs on another kernel", advice)
    if not info.get("MemoryLimit", True):
        advice = "Switch the kernel's memory cgroup on. Until then only the worker's own supervisor enforces the cap."
        yield Diagnostic("Docker", "warning", "the daemon cannot cap memory", advice)
    if runtime := _gpu_runtime(daemon):
        yield Diagnostic("GPU runtime", "ok", runtime)
    else:
        yield Diagnostic("GPU runtime", "missing", "containers cannot be given a GPU", errors.TOOLKIT_ADVICE)
    if (free := daemon.free_bytes()) is not None:
        largest = int(daemon.image_bytes(_LARGEST_IMAGE_BYTES))
        text = f"{decimal(free)} free; an NGC image takes up to {decimal(largest)}"
        tight = free < largest
        yield Diagnostic("Images", "warning" if tight else "ok", text, errors.DISK_ADVICE if tight else "")
    key = f"is sent to {NGC} only" if errors.ngc_key() else "is not set; public images need none"
    yield Diagnostic("NGC", "ok", f"{NGC_KEY_VARIABLE} {key}")
    if left := orphans.find_orphans(daemon):
        yield Diagnostic("Containers", "warning", f"{len(left)} left by a killed run", "The next run removes them.")


def _gpu_runtime(daemon: Daemon) -> str:
    """Name what would give a container a GPU, if anything. Only starting one would prove that it works."""
    folders = _CDI_FOLDERS if daemon.is_podman else daemon.info.get("CDISpecDirs") or ()
    if any(spec for folder in folders for spec in Path(folder).glob("*nvidia*")):
        return "CDI"
    if daemon.is_podman:
        return ""
    if "nvidia" in (daemon.info.get("Runtimes") or ()):
        return "the nvidia runtime"
    return "the NVIDIA Container Toolkit" if any(map(shutil.which, _HOOKS)) else ""


@cache
def _has_python(wanted: str) -> bool:
    if os.path.isabs(find_python(wanted)):
        return True
    import uv

    command = [uv.find_uv_bin(), "python", "find", "--no-project", wanted]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
