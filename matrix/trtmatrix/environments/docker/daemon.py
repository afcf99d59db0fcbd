"""The connection to the Docker daemon, and what kind of daemon it is."""

from __future__ import annotations

import os
import queue
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException, NotFound

from trtmatrix.environments.docker import errors
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError

#: What the SDK raises when the daemon is gone or drops the connection.
DISCONNECTS = (requests.RequestException, urllib3.exceptions.HTTPError, OSError)

#: Sets how many seconds a run waits for an daemon that has gone away.
WAIT_VARIABLE = "TRTMATRIX_ENGINE_WAIT"

_WAIT_SECONDS = 30
_REQUEST_SECONDS = 120
#: Each running container holds two connections.
_CONNECTIONS = 64
_END = object()

#: Docker's `data-root` does not move it.
_CONTAINERD_ROOT = Path("/var/lib/containerd")


class Daemon:
    """The daemon that DOCKER_HOST or the current Docker context names. Raises HostError if it does not answer."""

    def __init__(self, timeout: int = _REQUEST_SECONDS) -> None:
        try:
            self._client = docker.from_env(timeout=timeout, max_pool_size=_CONNECTIONS)
            self.api = self._client.api
            self.info: dict[str, Any] = self.api.info()
            parts = self.api.version().get("Components") or ()
        except (DockerException, *DISCONNECTS) as error:
            raise _unreachable(str(error)) from None
        self.is_podman = any("podman" in part["Name"].lower() for part in parts)
        self._silent_since: float | None = None

    def uses(self, feature: str) -> bool:
        """Say whether a security option is on, such as ``rootless``, ``userns`` or ``selinux``."""
        return any(f"name={feature}" in option.split(",") for option in self.info.get("SecurityOptions") or ())

    @property
    def uses_containerd_store(self) -> bool:
        """Whether images are in containerd's store, as in a new installation of Docker 29."""
        return any("io.containerd.snapshotter" in str(row[-1]) for row in self.info.get("DriverStatus") or ())

    def image_bytes(self, unpacked: float) -> float:
        """Return an image's size on disk. containerd also keeps the compressed layers, at about half the size."""
        return unpacked * (1.5 if self.uses_containerd_store else 1)

    def free_bytes(self) -> int | None:
        """Return the disk space left for images, or None if their disk cannot be seen from here."""
        root = _CONTAINERD_ROOT if self.uses_containerd_store else Path(self.info.get("DockerRootDir") or "")
        for folder in (root, *root.parents) if root.is_absolute() else ():
            try:
                return shutil.disk_usage(folder).free
            except PermissionError:
                continue
            except OSError:
                break
        return None

    def image(self, reference: str) -> dict[str, Any] | None:
        """Return what the daemon knows of an image, or None if it does not have it."""
        with self.trying(f"look up {reference}"):
            try:
                return dict(self._client.images.get(reference).attrs)
            except NotFound:
                return None

    def answers(self) -> bool:
        try:
            return bool(self.api.ping())
        except DISCONNECTS:
            return False

    def wait_for_restart(self, control: RunControl) -> bool:
        """Wait for an daemon that has gone away. One outage is waited for once, however many cells it affects."""
        given = os.environ.get(WAIT_VARIABLE, "")
        timeout = int(given) if given.isdecimal() else _WAIT_SECONDS
        while not self.answers():
            since = self._silent_since = self._silent_since or time.monotonic()
            if time.monotonic() - since >= timeout:
                return False
            control.sleep(0.2)
        self._silent_since = None
        return True

    @contextmanager
    def trying(self, action: str, advice: str = "Run `trtmatrix doctor`.") -> Iterator[None]:
        """Turn whatever the SDK raises into a HostError."""
        try:
            yield
        except APIError as error:
            raise errors.diagnose(action, str(error.explanation or error), advice) from None
        except DockerException as error:
            raise errors.diagnose(action, str(error), advice) from None
        except DISCONNECTS:
            raise errors.daemon_lost() from None


def follow(start: Callable[[], Iterable[Any]], control: RunControl, timeout: float) -> Iterator[Any]:
    """Yield the items of a stream from the daemon, until it ends or has been silent for `timeout` seconds.

    A thread reads it, since the SDK's reads can be neither timed out nor interrupted.
    """
    items: queue.SimpleQueue[Any] = queue.SimpleQueue()
    abandoned = threading.Event()

    def read() -> None:
        try:
            for item in start():
                if abandoned.is_set():
                    return  # That drops the connection, and the daemon then cancels the work.
                items.put(item)
            items.put(_END)
        except Exception as error:
            items.put(error)

    threading.Thread(target=read, daemon=True).start()
    heard = time.monotonic()
    try:
        while time.monotonic() - heard < timeout:
            control.check()
            try:
                item = items.get(timeout=0.2)
            except queue.Empty:
                continue
            if item is _END:
                return
            if isinstance(item, Exception):
                raise item
            heard = time.monotonic()
            yield item
        raise DockerException(f"no progress for {timeout:g} s")
    finally:
        abandoned.set()


def error_in(message: dict[str, Any]) -> str:
    """Return the error that one message of a pull or a build holds, if any."""
    return str((message.get("errorDetail") or {}).get("message") or message.get("error") or "")


def _unreachable(output: str) -> HostError:
    where = f" at {os.environ['DOCKER_HOST']}" if os.environ.get("DOCKER_HOST") else ""
    if "Permission denied" in output:
        advice = "Add yourself to its group (`sudo usermod -aG docker $USER`) and log in again."
        return HostError(f"this user may not use the Docker daemon{where}", advice=advice, log=output)
    return HostError(f"no Docker daemon answers{where}", advice=errors.DAEMON_ADVICE, log=output)
