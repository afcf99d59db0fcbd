"""Turns the errors of a Docker daemon or a registry into a cause and advice."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from trtmatrix.environments.base import NGC_KEY_VARIABLE
from trtmatrix.errors import HostError, UnavailableError

DAEMON_ADVICE = (
    "Start it (`sudo systemctl start docker`), or point DOCKER_HOST at its socket. "
    "The pip targets, such as trt-10.8, need no Docker."
)
RESTART_ADVICE = "See why with `journalctl -u docker`, start it, and run the same command again to resume."
LOGIN_ADVICE = (
    f"Check the image's name and log in with `docker login`. For nvcr.io, set {NGC_KEY_VARIABLE} to a valid key, "
    "or unset it and `docker logout nvcr.io`: public images need no login."
)
TOOLKIT_ADVICE = (
    "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure --runtime=docker` and restart "
    "Docker. For Podman or CDI, run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`."
)
PYTHON_ADVICE = "An image needs `python3` on its PATH, and an entrypoint that runs the command it is given."
DISK_ADVICE = "Free some space (`docker image prune --all`), and run with --remove-images to keep few images at a time."


class PermanentError(HostError):
    """An error that a retry would not fix."""


class DaemonLostError(PermanentError):
    """The Docker daemon went away, perhaps only to restart."""


class NoGpuRuntimeError(HostError):
    """The Docker daemon cannot give a container a GPU in the way that was tried."""


class _KnownError(NamedTuple):
    pattern: str
    cause: str
    advice: str
    error: type[HostError] = PermanentError


#: The first match is used.
_KNOWN_ERRORS = (
    _KnownError(r"no space left on device", "the Docker daemon's disk is full", DISK_ADVICE),
    _KnownError(
        r"no matching manifest for|no match for platform|exec format error",
        "the image is not made for this host's processor",
        "Choose a tag for this architecture. On Jetson, use the -py3-igpu tags or python:PATH.",
        UnavailableError,
    ),
    _KnownError(
        r"could not select device driver|failed to discover GPU vendor|unresolvable CDI devices"
        r"|unknown (or invalid )?runtime|Runtime Hook directly",
        "the Docker daemon has no GPU runtime",
        TOOLKIT_ADVICE,
        NoGpuRuntimeError,
    ),
    _KnownError(
        r"nvidia-container-cli: requirement error",
        "the NVIDIA driver is too old for this image",
        "Update the driver, or choose an older image.",
    ),
    _KnownError(
        r"nvidia-container-cli",
        "the NVIDIA Container Toolkit could not set up the GPU",
        "Check that `nvidia-smi` works. After a driver update, reboot.",
    ),
    _KnownError(
        r"bind source path does not exist|mounts denied",
        "the Docker daemon does not see this host's folders",
        "The daemon must run on this host. If it came as a snap, set TMPDIR to a folder in your home.",
    ),
    _KnownError(
        r"executable file not found|exec: .*no such file",
        "the image lacks a program that it must start",
        PYTHON_ADVICE,
    ),
    _KnownError(
        r"toomanyrequests", "the registry limits this host's pulls", "Log in with `docker login`, or wait.", HostError
    ),
    _KnownError(
        r"unauthorized|access denied|(?<!permission )denied:|no basic auth|authentication required|403 Forbidden",
        "the registry refused the login",
        LOGIN_ADVICE,
    ),
    _KnownError(
        r"(manifest|name)[ _]unknown|manifest for \S+ not found|failed to resolve reference .*: not found",
        "the registry has no such image",
        "Check the name and the tag. `trtmatrix list targets` shows the known ones.",
    ),
    _KnownError(
        r"invalid reference format|invalid tag|invalid repository name",
        "that is not the name of an image",
        "Write it in lower case, like nvcr.io/nvidia/tensorrt:25.06-py3.",
    ),
)


def diagnose(action: str, output: str, advice: str) -> HostError:
    """Return the error for an `action`, such as "pull X", that failed. `advice` is used if the cause is unknown."""
    output = without_key(output).strip()
    detail = " ".join(output.split())[:400]
    for known in _KNOWN_ERRORS:
        if re.search(known.pattern, output, re.IGNORECASE):
            return known.error(f"cannot {action}: {known.cause} ({detail})", advice=known.advice, log=output)
    return HostError(f"cannot {action}: {detail}", advice=advice, log=output)


def daemon_lost() -> HostError:
    return DaemonLostError("the Docker daemon stopped or was restarted during the run", advice=RESTART_ADVICE)


def ngc_key() -> str:
    return os.environ.get(NGC_KEY_VARIABLE, "").strip()


def without_key(text: str) -> str:
    return text.replace(ngc_key(), f"<{NGC_KEY_VARIABLE}>") if ngc_key() else text
