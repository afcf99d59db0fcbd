"""A container image, run by a Docker daemon on this host."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from trtmatrix.config.entries import EnvironmentEntry
from trtmatrix.environments.base import Environment, HostOptions, Launch, Process, cached_probe
from trtmatrix.environments.connection import START_SECONDS
from trtmatrix.environments.docker import image_build, orphans, pull, run_options
from trtmatrix.environments.docker.daemon import DISCONNECTS, Daemon
from trtmatrix.environments.docker.errors import PYTHON_ADVICE, DaemonLostError, NoGpuRuntimeError
from trtmatrix.environments.docker.process import ContainerProcess
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError
from trtmatrix.files import digest
from trtmatrix.tempfiles import scratch

T = TypeVar("T")


class _Images:
    """Which images this process uses, and which of them it pulled or built. Several columns may share one."""

    def __init__(self) -> None:
        self._users: Counter[str] = Counter()
        self._fetched: set[str] = set()
        self._lock = threading.Lock()

    def use(self, name: str) -> None:
        with self._lock:
            self._users[name] += 1

    def note_fetched(self, name: str) -> None:
        with self._lock:
            self._fetched.add(name)

    def leave(self, name: str, daemon: Daemon, remove: bool) -> None:
        with self._lock:
            self._users[name] -= 1
            if remove and not self._users[name] and name in self._fetched:
                self._fetched.remove(name)
                with suppress(*DISCONNECTS):  # Never by force: someone else's container may run on it.
                    daemon.api.remove_image(name)


_images = _Images()


class ContainerEnvironment(Environment):
    def __init__(self, entry: EnvironmentEntry, options: HostOptions) -> None:
        super().__init__(entry, options)
        self._daemon: Daemon | None = None
        self._control = RunControl()
        #: The id of the image that workers run in. A tag could move in the middle of a run.
        self._image = ""
        self._digest: str | None = None
        #: The names of the images in use: the entry's own, then the one derived from it.
        self._held: list[str] = []

    def prepare(self, control: RunControl) -> None:
        self._daemon, self._control = Daemon(), control
        self._retry_after_restart(partial(self._prepare, control))

    def launch(self, launch: Launch) -> Process:
        return self._retry_after_restart(partial(self._launch, launch))

    def _retry_after_restart(self, action: Callable[[Daemon], T]) -> T:
        assert self._daemon is not None, "prepare comes first"
        try:
            return action(self._daemon)
        except DaemonLostError:
            if not self._daemon.wait_for_restart(self._control):
                raise
        return action(self._daemon)

    def _prepare(self, control: RunControl, daemon: Daemon) -> None:
        assert self.entry.image is not None
        reference, report = self.entry.image, partial(control.report, self.entry.name)
        orphans.sweep(daemon)
        if not self._hold(daemon, reference) and pull.pull(daemon, reference, self.entry.disk_gb, control, report):
            _images.note_fetched(reference)
        self._digest = pull.registry_digest(reference, self._run_in(daemon, reference))
        if not self.entry.pip:
            return
        installed = cached_probe(self, image_build.LIST_PACKAGES, lambda: self._list_packages(control))
        if wanted := image_build.lacking(self.entry.pip, installed):
            context = image_build.build_context(wanted, installed)
            tag = image_build.derived_tag(self._image, context)
            if not self._hold(daemon, tag):
                image_build.build(daemon, self._image, context, control, report)
                _images.note_fetched(tag)
            self._run_in(daemon, tag)

    def _launch(self, launch: Launch, daemon: Daemon) -> Process:
        labels = {orphans.OWNER_LABEL: orphans.owner_id(os.getpid()), orphans.ENTRY_LABEL: self.entry.name}
        requests = run_options.gpu_requests(daemon.info, daemon.is_podman, launch.gpu.uuid if launch.gpu else None)
        refusals = []
        for gpu_request in requests:
            settings = run_options.container_settings(daemon, launch, gpu_request, self.options.memory, self.entry.env)
            try:
                return ContainerProcess(daemon, settings | {"image": self._image, "labels": labels}, self._control)
            except NoGpuRuntimeError as refusal:
                refusals.append(refusal)
        refusals[0].log = "\n".join(refusal.log for refusal in refusals)
        raise refusals[0]

    def fingerprint(self) -> str:
        return digest(self._image, self.entry.env)

    def image_digest(self) -> str | None:
        return self._digest

    def release(self) -> None:
        while self._held and self._daemon is not None:
            _images.leave(self._held.pop(), self._daemon, self.options.remove_images)

    def _hold(self, daemon: Daemon, name: str) -> bool:
        """Keep other columns from removing an image, and say whether the daemon has it."""
        if name not in self._held:
            _images.use(name)
            self._held.append(name)
        return daemon.image(name) is not None

    def _run_in(self, daemon: Daemon, name: str) -> dict[str, object]:
        image = daemon.image(name)
        if image is None:
            raise HostError(f"the image {name} was removed", advice="Do not prune images during a run.")
        self._image = image["Id"]
        return image

    def _list_packages(self, control: RunControl) -> dict[str, str]:
        deadline = time.monotonic() + START_SECONDS
        with scratch() as folder:
            launch = Launch(("-c", image_build.LIST_PACKAGES), folder, (), None)
            with closing(self.launch(launch)) as process:
                while not process.has_ended() and time.monotonic() < deadline:
                    control.sleep(0.05)
                output = process.output()
        installed = image_build.read_packages(output)
        if installed is None:
            cause = output.strip().rpartition("\n")[2] or "it printed nothing"
            raise HostError(f"Python did not run in {self.entry.image}: {cause}", advice=PYTHON_ADVICE, log=output)
        return installed
