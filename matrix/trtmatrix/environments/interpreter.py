"""A Python that already exists on this host."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

from trtmatrix import logs
from trtmatrix.environments.base import DEFAULT_VARIABLES, NGC_KEY_VARIABLE, Environment, Launch, Process
from trtmatrix.environments.gpus import BOOT
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError


class LocalProcess:
    """A process in its own session, so that Ctrl-C reaches only the main process, which then shuts it down."""

    def __init__(self, command: Sequence[str | Path], variables: Mapping[str, str]) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        try:
            self._process = subprocess.Popen(
                command,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            self._output.close()
            advice = "Check the path of the interpreter."
            raise HostError(f"cannot start {command[0]}: {error.strerror}", advice=advice) from None

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def has_ended(self) -> bool:
        return self.status is not None

    def output(self) -> str:
        self._output.seek(0)
        return logs.clip(iter(lambda: self._output.read(1 << 20), b""))

    def close(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._output.close()


class Interpreter(Environment):
    @property
    def python(self) -> Path:
        assert self.entry.interpreter is not None
        return Path(self.entry.interpreter)

    def prepare(self, control: RunControl) -> None:
        pass

    def launch(self, launch: Launch) -> Process:
        variables = {**DEFAULT_VARIABLES, **self.variables(), **self.entry.env}
        if launch.gpu is not None:
            variables["CUDA_VISIBLE_DEVICES"] = launch.gpu.uuid
        return LocalProcess([self.python, *launch.arguments], variables)

    def variables(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if name != NGC_KEY_VARIABLE}  # Logs get published.

    @cached_property
    def folders(self) -> tuple[str, ...]:
        prefix = self.python.parent.parent
        variables = self.variables() | self.entry.env
        folders = [Path(variables[name]).parent for name in ("TRTEXEC", "ONNX2TRT") if name in variables]
        folders += [prefix] if self.python.parent.name == "bin" else []
        return tuple(str(folder) for folder in folders if len(folder.parts) > 2)


def run_child_process(command: Sequence[str], variables: Mapping[str, str], control: RunControl) -> tuple[int, str]:
    """Return its exit code, or the signal's number made negative, and all that it printed."""
    with closing(LocalProcess([sys.executable, "-S", BOOT, "tether", *command], variables)) as process:
        while (status := process.status) is None:
            control.sleep(0.05)
        # `boot.py tether` exits with the negative number, of which the system keeps one byte.
        return status - 256 if status > 128 else status, process.output()
