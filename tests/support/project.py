"""Runs trtmatrix as a user does: as a command, in a folder of its own.

`command`, `with_json` and `run` call it in pytest's process. `start` gives a new process, for signals and concurrency.

Tests share the user's cache, so that each virtual environment is made once. For a private cache, set TRTMATRIX_CACHE
in `variables`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.in_process import run_command

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 900

#: Python reads the variables that begin like this only when it starts.
_STARTUP_VARIABLES = ("PYTHON", "LC_", "LANG")

#: A line that appears only if the host is slow enough.
_SLOW_STEP = re.compile(r"^.* \(\d+ s\)(, and \d+ more)?\n", re.MULTILINE)

GRAPH_MODEL = """\
def build():
    return {graph!r}


def inputs(draw):
    return [{{"x": draw.floats(*shape)}} for shape in {shapes!r}]
"""


@dataclass
class Finished:
    code: int
    #: Standard output and error together, without the progress of slow steps.
    text: str
    #: What --json wrote, where it was asked for.
    document: dict | None = None

    @property
    def cells(self):
        assert self.document is not None, self.text
        return self.document["cells"]

    def cell(self, **fields):
        found = [cell for cell in self.cells if all(cell[key] == value for key, value in fields.items())]
        assert len(found) == 1, self.text
        return found[0]


class Project:
    def __init__(self, folder):
        self.folder = folder
        #: Added to the command's environment.
        self.variables = {}
        #: Set this to False to run every command in a new process.
        self.in_process = True
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def environment(self):
        return os.environ | self.variables

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def graph_case(self, name, body="y = Relu(x)", *, toml="", shapes=((4, 16),), graph=None):
        """Add a case from x to y, both float[4,16], unless `graph` gives the whole text."""
        graph = graph or f"g (float[4,16] x) => (float[4,16] y) {{ {body} }}"
        self.write(f"cases/{name}/case.toml", f'title = "{name}"\nkind = "onnx"\n{textwrap.dedent(toml)}')
        self.write(f"cases/{name}/model.py", GRAPH_MODEL.format(graph=graph, shapes=shapes))

    def start(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "trtmatrix", *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def command(self, *arguments):
        if self._needs_new_process(arguments):
            with self.start(*arguments) as process:
                try:
                    text = process.communicate(timeout=TIMEOUT_SECONDS)[0]
                finally:
                    process.kill()
            code = process.returncode
        else:
            code, text = run_command(map(str, arguments), self.folder, self.environment, TIMEOUT_SECONDS)
        assert "Traceback (most recent call last)" not in text, text
        return Finished(code, _SLOW_STEP.sub("", text))

    def with_json(self, *arguments):
        path = self.folder / "last.json"
        path.unlink(missing_ok=True)
        finished = self.command(*arguments, "--json", path)
        finished.document = json.loads(path.read_text()) if path.exists() else None
        return finished

    def run(self, *arguments):
        return self.with_json("run", *arguments)

    def _needs_new_process(self, arguments):
        uses_dask = "cluster" in arguments or "--scheduler" in arguments  # Dask leaves threads and log settings.
        return not self.in_process or uses_dask or any(name.startswith(_STARTUP_VARIABLES) for name in self.variables)


def program(name):
    """Return the path of a program that a test cannot do without."""
    return shutil.which(name) or lacking(name)


def lacking(what):
    """Skip a test that needs a missing program or permission. In CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")
