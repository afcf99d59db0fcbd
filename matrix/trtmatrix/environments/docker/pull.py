"""Pulls images one at a time, after a check of the disk space, with progress reports and retries."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from docker.auth import resolve_repository_name
from docker.errors import DockerException
from docker.utils import parse_repository_tag
from rich.filesize import decimal

from trtmatrix.environments.docker import errors
from trtmatrix.environments.docker.daemon import Daemon, error_in, follow
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError

NGC = "nvcr.io"

#: Seconds to wait before each retry. The daemon keeps the layers that were complete.
RETRY_SECONDS = (2.0, 10.0, 30.0)
_SILENT_SECONDS = 900
#: The daemon sends several messages a second, and outside a terminal each report is a line of the log.
_REPORT_SECONDS = 5
#: Assumed when the catalogue does not give an image's size.
_DEFAULT_IMAGE_GB = 2.0
_NETWORK_ADVICE = "Check that the Docker daemon reaches the registry. It has proxy settings of its own."

# Two pulls at once would each count on the same free space.
_one_at_a_time = threading.Lock()


def ngc_login(reference: str) -> dict[str, str] | None:
    """Return the login for an image on NGC, if there is a key. Other registries get what `docker login` stored."""
    if errors.ngc_key() and resolve_repository_name(reference)[0] == NGC:
        return {"username": "$oauthtoken", "password": errors.ngc_key(), "serveraddress": NGC}
    return None


def registry_digest(reference: str, image: dict[str, Any]) -> str:
    """Return the digest under which the image can be pulled again, or the id of one that was made here."""
    pinned = [entry.partition("@") for entry in image.get("RepoDigests") or ()]
    repository = parse_repository_tag(parse_repository_tag(reference)[0])[0]  # It may have a tag and a digest.
    pinned.sort(key=lambda entry: entry[0] != repository)
    return str(pinned[0][2] if pinned else image["Id"])


def pull(
    daemon: Daemon, reference: str, disk_gb: float | None, control: RunControl, report: Callable[[str], None]
) -> bool:
    """Pull an image, and say whether that was needed: another column may have fetched it meanwhile."""
    report(f"waiting to pull {reference}")
    while not _one_at_a_time.acquire(timeout=0.2):
        control.check()
    try:
        if daemon.image(reference) is not None:
            return False
        _check_disk_space(daemon, reference, disk_gb or _DEFAULT_IMAGE_GB)
        for pause in RETRY_SECONDS:
            try:
                _pull_once(daemon, reference, control, report)
                return True
            except HostError as error:
                if type(error) is not HostError:  # Each subclass names a cause that a retry would not fix.
                    raise
                report(f"trying again in {pause:g} s: {error.message}")
                control.sleep(pause)
        _pull_once(daemon, reference, control, report)
        return True
    finally:
        _one_at_a_time.release()


class PullProgress:
    """Adds up the daemon's messages, each of which is about one layer."""

    def __init__(self) -> None:
        self._bytes: dict[str, int] = {}
        self._done: set[str] = set()

    def note(self, message: dict[str, Any]) -> None:
        layer, status = message.get("id", ""), message.get("status")
        detail = message.get("progressDetail") or {}
        if status in ("Pulling fs layer", "Already exists", "Pull complete"):
            self._bytes.setdefault(layer, 0)
            if status != "Pulling fs layer":
                self._done.add(layer)
        elif status in ("Downloading", "Extracting"):
            fetched = detail.get("current" if status == "Downloading" else "total", 0)
            self._bytes[layer] = max(fetched, self._bytes.get(layer, 0))

    def __str__(self) -> str:
        # A layer's size is reported only when its download starts, so there is no total to show.
        return f"{decimal(sum(self._bytes.values()))}, {len(self._done)} of {len(self._bytes)} layers"


def _check_disk_space(daemon: Daemon, reference: str, needed_gb: float) -> None:
    free, needed_gb = daemon.free_bytes(), daemon.image_bytes(needed_gb)
    if free is not None and free < needed_gb * 1e9:
        message = f"cannot pull {reference}: it needs {needed_gb:g} GB, and the daemon's disk has {decimal(free)} free"
        raise HostError(message, advice=errors.DISK_ADVICE)


def _pull_once(daemon: Daemon, reference: str, control: RunControl, report: Callable[[str], None]) -> None:
    def start() -> Any:
        return daemon.api.pull(reference, stream=True, decode=True, auth_config=ngc_login(reference))

    progress, reported = PullProgress(), time.monotonic()
    report(f"pulling {reference}")
    with daemon.trying(f"pull {reference}", _NETWORK_ADVICE):
        for message in follow(start, control, _SILENT_SECONDS):
            if problem := error_in(message):
                raise DockerException(problem)
            progress.note(message)
            if time.monotonic() - reported > _REPORT_SECONDS:
                report(f"pulling {reference}: {progress}")
                reported = time.monotonic()
        if daemon.image(reference) is None:
            raise DockerException("the pull was interrupted")
    report(f"pulled {reference}: {progress}")
