"""A reader's terminal, which keeps its folder and variables from one command to the next."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import ExitStack, suppress

from support.project import Finished, program


class Terminal(ExitStack):
    """On exit it stops the servers, and any process that a failed test left running."""

    def __init__(self, folder, variables):
        super().__init__()
        self.variables = variables | {"PWD": str(folder)}
        self._state = folder.parent / "variables"

    def type(self, command, extra):
        """Run a command. The `extra` variables apply only to this command."""
        state = shlex.quote(str(self._state))
        process = self._start(f"{command}\ncode=$?; env -0 > {state}; exit $code", extra)
        text = process.communicate(timeout=3600)[0]
        left = dict(entry.split("=", 1) for entry in self._state.read_text().split("\0")[:-1])
        self.variables |= {name: value for name, value in left.items() if name not in extra}
        return Finished(process.returncode, text)

    def serve(self, command, extra, announcement):
        """Start a server, and return the word that follows its announcement."""
        process, text = self._start(f"exec {command}", extra), ""
        for line in process.stdout:
            if found := re.search(rf"{re.escape(announcement)} (\S+)", line):
                return found[1]
            text += line
        raise AssertionError(f"`{command}` ended:\n{text}")

    def _start(self, script, extra):
        process = subprocess.Popen(
            [program("bash"), "-c", script],
            cwd=self.variables["PWD"],
            env=self.variables | extra,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.callback(_stop, process)
        return process


def _stop(process):
    with process:
        if process.poll() is None:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=60)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
