"""Labels each container with the process that started it, so that the containers of a dead process can be removed."""

from __future__ import annotations

from contextlib import suppress

from docker.errors import APIError

from trtmatrix.environments.docker.daemon import Daemon
from trtmatrix.tempfiles import boot_id, has_ended, pid_namespace, start_time

OWNER_LABEL = "trtmatrix.owner"
ENTRY_LABEL = "trtmatrix.environment"


def owner_id(pid: int) -> str:
    """Identify a process uniquely. Unlike `tempfiles.owner`, this shows a reboot, since a container is always local."""
    return f"{boot_id()} {pid_namespace()} {pid} {start_time(pid)}"


def is_dead(owner: str) -> bool:
    """Say whether the owner is certainly gone. A process in another pid namespace is assumed to be alive."""
    try:
        boot, namespace, pid, started = owner.split()
        if boot != boot_id():
            return True
        if namespace != pid_namespace():
            return False
        return has_ended(int(pid), started)
    except (OSError, ValueError, OverflowError):
        return False


def find_orphans(daemon: Daemon) -> list[str]:
    """Return the ids of containers whose owner died: before it could start them, or while their entrypoint hung."""
    with daemon.trying("list containers"):
        labelled = daemon.api.containers(all=True, filters={"label": OWNER_LABEL})
    return [each["Id"] for each in labelled if is_dead(each["Labels"][OWNER_LABEL])]


def sweep(daemon: Daemon) -> None:
    for container in find_orphans(daemon):
        with daemon.trying("remove a container"), suppress(APIError):  # Another run may be removing it too.
            daemon.api.remove_container(container, v=True, force=True)
