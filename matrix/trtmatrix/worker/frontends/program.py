"""Finds and runs a front end that is a separate program, and copies what it prints into the log."""

import os
import re
import shutil
import subprocess
from typing import Any, Callable, Dict, List, Optional, Sequence

from ..job import Unsupported

#: Where NGC images, JetPack and Debian's packages put TensorRT's programs.
_STANDARD_FOLDERS = ("/opt/tensorrt/bin", "/usr/src/tensorrt/bin", "/workspace/tensorrt/bin")

#: The start of a message: in trtexec's format, in onnx2trt's, or one of the few that bypass the logger.
_MESSAGE_PREFIX = re.compile(
    r"(?:\[[\d/]+-[\d:]+\] ?)*\[(?P<severity>[FEWIV])\] ?(?:\[TRT\] ?)?"
    r"|\[[\d-]+ [\d:]+ +(?P<word>BUG|ERROR|WARNING|INFO|UNKNOWN)\] ?"
    r"|(?=(?P<bare>ERROR:|Cuda failure:|While parsing node|terminate called))"
    r"|(?=&&&& )"
)
_LETTERS = {"BUG": "F", "UNKNOWN": "V"}


def find(name: str, variable: str) -> str:
    """Return the path of a program: from `variable` if that is set, else from PATH or the usual folders."""
    given = os.environ.get(variable)
    search = os.pathsep.join([os.environ.get("PATH", os.defpath), *_STANDARD_FOLDERS])
    path = shutil.which(given or name, path=search)
    if path is not None:
        return os.path.abspath(path)
    if given:
        raise Unsupported(f"{variable} is set to {given}, which is not a program")
    raise Unsupported(f"{name} is not installed; put it on PATH, or name it in {variable}")


def output_for(path: str, option: str) -> str:
    """Return what a program prints for an option such as ``--help``."""
    answer = subprocess.run([path, option], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    text = answer.stdout.decode("utf-8", "replace")
    if answer.returncode != 0:
        raise OSError(f"{path} {option} failed: {text.strip()[-300:]}")
    return text


class OutputLog:
    """Copies a program's output to the log in the Python API's form: a mark such as ``[E]``, and one line an error."""

    def __init__(self) -> None:
        #: The first errors, from which the caller works out what failed.
        self.errors: List[str] = []
        self._letter: Optional[str] = None
        self._is_open = False

    def add(self, line: str) -> None:
        opening = _MESSAGE_PREFIX.match(line)
        if opening is None:
            self._continue(line)
            return
        self.finish()
        severity = opening.group("severity") or opening.group("word") or (opening.group("bare") and "E")
        self._letter = _LETTERS.get(severity, severity[0]) if severity else None
        text = line if self._letter is None else f"[{self._letter}] {line[opening.end() :]}"
        if self._letter in ("E", "F"):
            self.errors = [*self.errors[:100], text]
            self._is_open = True
            _write(text)
        elif self._letter != "V":
            _write(text + "\n")

    def finish(self) -> None:
        """End the line of the last error. It is written as it comes, so that a hang does not lose it."""
        if self._is_open:
            _write("\n")
        self._is_open, self._letter = False, None

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, error) for error in self.errors)

    def _continue(self, line: str) -> None:
        if self._is_open and len(self.errors[-1]) > 1 << 16:
            self.finish()
        if self._is_open:
            self.errors[-1] += " " + line.strip()
            _write(" " + line.strip())
        elif self._letter != "V":
            _write(line + "\n")


def run(command: Sequence[str], folder: str, output_log: OutputLog, watch: Callable[[str], None]) -> int:
    """Run a program to its end, showing each line to `watch`. Return its exit status, or its signal made negative."""
    pipes: Dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        output: Any = process.stdout
        for data in iter(lambda: output.readline(1 << 16), b""):
            line = data.decode("utf-8", "replace").rstrip("\r\n")
            output_log.add(line)
            watch(line)
    output_log.finish()
    return int(process.returncode)


def _write(text: str) -> None:
    os.write(2, text.encode("utf-8", "replace"))
