"""One running container."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from docker.errors import DockerException

from trtmatrix import logs
from trtmatrix.environments.docker import errors
from trtmatrix.environments.docker.daemon import DISCONNECTS, Daemon
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError

_KILLED = 128 + signal.SIGKILL
_GRACE_SECONDS = 5
_REMOVAL_SECONDS = 30
#: How long a daemon that is shutting down may go on answering after it has stopped its containers.
_SHUTDOWN_SECONDS = 2


class ContainerProcess:
    """The daemon removes the container when it ends, even if the main process is dead by then.

    That also removes its output and exit status, so both are subscribed to before it starts.
    """

    def __init__(self, daemon: Daemon, settings: Mapping[str, Any], control: RunControl | None = None) -> None:
        self._control = control or RunControl()
        self._daemon = daemon
        self._memory = settings["host_config"]["Memory"]
        #: Standard output and error. They arrive in no fixed order, and errors belong after the banner.
        self._printed = (logs.LogClipper(), logs.LogClipper())
        self._streams: list[Any] = []
        self._status: int | None = None
        self._out_of_memory = False
        self._was_stopped = False
        self._removed = threading.Event()
        self._daemon_lost = threading.Event()
        self._printed_all = threading.Event()
        with daemon.trying("create a container"):
            self._id: str = daemon.api.create_container(**settings)["Id"]
        try:
            with daemon.trying("start a container"):
                events = daemon.api.events(since=int(time.time()), filters={"container": self._id}, decode=True)
                self._read(events, self._note, self._daemon_lost)
                self._read(daemon.api.attach(self._id, stream=True, demux=True), self._keep, self._printed_all)
                daemon.api.start(self._id)
        except BaseException:
            self._remove()
            raise

    def has_ended(self) -> bool:
        if self._status is None and not self._daemon_lost.is_set():
            return False
        if self._status in (None, _KILLED):
            error = self._why_killed() if self._status else errors.daemon_lost()
            # After a restart of the daemon, this counts as a lost worker, and its cell is retried.
            if not isinstance(error, errors.DaemonLostError) or not self._daemon.wait_for_restart(self._control):
                raise error
        return True

    def output(self) -> str:
        if self._status is not None:
            self._printed_all.wait(_GRACE_SECONDS)
        return "".join(stream.text() for stream in self._printed)

    def close(self) -> None:
        if not self._daemon_lost.is_set():
            self._removed.wait(_GRACE_SECONDS)
        self._remove()

    def _read(self, stream: Any, take: Callable[[Any], None], over: threading.Event) -> None:
        def read() -> None:
            try:
                with suppress(DockerException, ValueError, AttributeError, *DISCONNECTS):  # Another thread closed it.
                    for item in stream:
                        take(item)
            finally:
                over.set()

        self._streams.append(stream)
        threading.Thread(target=read, daemon=True).start()

    def _keep(self, pieces: tuple[bytes | None, bytes | None]) -> None:
        for stream, piece in zip(self._printed, pieces, strict=True):
            stream.feed(piece or b"")

    def _note(self, event: dict[str, Any]) -> None:
        action = event.get("Action")
        if action == "oom":
            self._out_of_memory = True
        elif action == "kill":
            self._was_stopped = True
        elif action in ("die", "died"):  # Podman uses other names.
            details = event["Actor"]["Attributes"]
            self._status = int(details.get("exitCode", details.get("containerExitCode", 0)))
        elif action in ("destroy", "remove"):
            self._removed.set()

    def _why_killed(self) -> HostError:
        """Explain the end of the whole container. When only the worker is killed, its supervisor reports that."""
        if self._out_of_memory and not self._was_stopped:
            message = f"the container was killed for taking more than its {self._memory / 2**20:,.0f} MiB of memory"
            return HostError(message, advice="Raise the cap with --memory, or run fewer --jobs.", log=self.output())
        if self._daemon_lost.wait(_SHUTDOWN_SECONDS) or not self._daemon.answers():
            return errors.daemon_lost()
        advice = "Find what stopped it (`docker events --since 1h`), and run the same command again to resume."
        return HostError("the container was killed from outside", advice=advice, log=self.output())

    def _remove(self) -> None:
        if not self._removed.is_set():
            # If the daemon is dead, it removes the container when it comes back.
            with suppress(*DISCONNECTS):
                self._daemon.api.remove_container(self._id, v=True, force=True)
            if self._streams and not self._daemon_lost.is_set():
                self._removed.wait(_REMOVAL_SECONDS)  # The daemon may already be removing it.
        while self._streams:
            with suppress(DockerException, AttributeError, OSError):  # The SDK raises for a stream that has ended.
                self._streams.pop().close()
