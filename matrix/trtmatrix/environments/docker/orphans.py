"""Marks each container with the process that started it, so that what a dead one left can be told and removed."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from docker.errors import APIError

from trtmatrix.environments.docker.daemon import Daemon
from trtmatrix.tempfiles import has_ended, start_time

OWNER_LABEL = "trtmatrix.owner"
ENTRY_LABEL = "trtmatrix.environment"


def owner_mark(pid: int) -> str:
    """Name a process for good. Its id alone is used again, and means something else in each namespace."""
    return f"{_boot()} {_namespace()} {pid} {start_time(pid)}"


def is_dead(mark: str) -> bool:
    """Say whether the owner is certainly gone. One that cannot be seen from here is given the benefit of the doubt."""
    try:
        boot, namespace, pid, started = mark.split()
        if boot != _boot():
            return True
        if namespace != _namespace():
            return False
        return has_ended(int(pid), started)
    except (OSError, ValueError, OverflowError):
        return False


def leftovers(daemon: Daemon) -> list[str]:
    """Return the ids of containers whose owner died: before it could start them, or while their entrypoint hung."""
    with daemon.trying("list containers"):
        labelled = daemon.api.containers(all=True, filters={"label": OWNER_LABEL})
    return [each["Id"] for each in labelled if is_dead(each["Labels"][OWNER_LABEL])]


def sweep(daemon: Daemon) -> None:
    for container in leftovers(daemon):
        with daemon.trying("remove a container"), suppress(APIError):  # Another run may be at it too.
            daemon.api.remove_container(container, v=True, force=True)


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _namespace() -> str:
    return str(os.stat("/proc/self/ns/pid").st_ino)
