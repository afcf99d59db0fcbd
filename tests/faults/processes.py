"""Stops a run at a chosen point, and looks for the files and processes that it left."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
from filelock import FileLock

from support.project import Finished
from trtmatrix.store.store import Store


class BackgroundRun:
    """A command that leads a process group, as one started from a terminal does."""

    def __init__(self, project, name, arguments):
        self.json, self._log = project.folder / "json" / f"{name}.json", project.folder / f"{name}.log"
        self._is_frozen = False
        self.json.parent.mkdir(exist_ok=True)
        command = [sys.executable, "-m", "trtmatrix", "run", *map(str, arguments), "--json", self.json]
        with self._log.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                command, cwd=project.folder, env=project.environment, start_new_session=True, **streams
            )

    @property
    def text(self):
        return self._log.read_text()

    @property
    def printed_cases(self):
        """The cases whose results it has printed."""
        return {line.split()[1] for line in self.text.split("\n")[:-1] if line.startswith("[")}

    def until(self, condition):
        deadline = time.monotonic() + 600
        while True:
            has_ended = self.process.poll() is not None
            with suppress(FileNotFoundError):  # A folder went while it was being listed.
                if value := condition():
                    return value
            assert not has_ended and time.monotonic() < deadline, f"it never got there:\n{self.text}"
            time.sleep(0.005)

    def freeze_at(self, folder, event):
        """Have the kernel stop it at the next such event in `folder`. Polling would miss a write of a millisecond."""
        watch = os.open(folder, os.O_RDONLY)
        try:
            fcntl.fcntl(watch, fcntl.F_SETOWN, self.process.pid)
            fcntl.fcntl(watch, fcntl.F_SETSIG, signal.SIGSTOP)
            fcntl.fcntl(watch, fcntl.F_NOTIFY, event)
            if self._is_frozen:
                self.process.send_signal(signal.SIGCONT)
            self.until(lambda: psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED)
            self._is_frozen = True
        finally:
            os.close(watch)

    def end(self, number):
        """Send a signal: Ctrl-C to the whole group, as a terminal does, and any other to the main process alone."""
        (os.killpg if number == signal.SIGINT else os.kill)(self.process.pid, number)
        self.process.send_signal(signal.SIGCONT)
        return self.finish()

    def finish(self):
        code = self.process.wait(600)
        assert "Traceback" not in self.text, self.text
        return Finished(code, self.text, json.loads(self.json.read_text()) if self.json.exists() else None)


@contextmanager
def started(project, *arguments, name="started"):
    run = BackgroundRun(project, name, arguments)
    try:
        yield run
    finally:
        run.process.kill()
        run.process.wait()


@contextmanager
def gate(fake_gpu):
    """Yield a file that blocks each "wait" fault that names it, until it is removed."""
    path = fake_gpu.folder / "gate"
    path.touch()
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def outcomes(finished):
    return {cell["case"].removeprefix("op-"): cell["outcome"] for cell in finished.cells}


def reused(finished):
    return {cell["case"].removeprefix("op-") for cell in finished.cells if cell["reused"]}


def stored(fake_gpu):
    return {result.case.removeprefix("op-"): result.outcome for result in Store(fake_gpu.store).results()}


def leftover_processes(fake_gpu):
    """Wait for the project's processes to end, and return any that remain. All have inherited its TMPDIR."""
    deadline = time.monotonic() + 30
    while True:
        found = [
            each.info["cmdline"]
            for each in psutil.process_iter(["cmdline", "environ"])
            if (each.info["environ"] or {}).get("TMPDIR") == str(fake_gpu.tmp)
        ]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.1)


def leftover_files(fake_gpu):
    """Return the files and folders that only a run in progress may have."""
    patterns = (".draft*", ".removing-*", "*.tmp", "trtmatrix-*", "*.jsonl")
    roots = (fake_gpu.cache, fake_gpu.project.folder, fake_gpu.tmp)
    found = [path for root in roots for each in patterns for path in root.rglob(each)]
    return [path for path in found if path.name != "trtmatrix-ready"]


def assert_no_leftovers(fake_gpu):
    assert leftover_processes(fake_gpu) == []
    assert leftover_files(fake_gpu) == []
    for lock in [*fake_gpu.cache.rglob("*.lock"), *fake_gpu.store.rglob("*.lock")]:
        with FileLock(lock, timeout=0):
            pass
