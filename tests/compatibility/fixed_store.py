"""The fixed store that both sets of tests read. README.md says what it holds."""

import lzma
import shutil
from pathlib import Path

from support.project import Project

DATA = Path(__file__).parent / "data"
#: The start of the id of that night's last run.
FIRST_NIGHT = "20261225T195439"


def project_with_store(folder):
    """Return a project that sees no GPU, and whose `reports` is a copy of the fixed store."""
    project = Project(folder)
    project.variables["CUDA_VISIBLE_DEVICES"] = ""
    shutil.copytree(DATA / "store", folder / "reports")
    return project


def succeed(project, *arguments):
    finished = project.command(*arguments)
    assert finished.code == 0, finished.text
    return finished.text


def read_packed(path):
    return lzma.decompress(path.read_bytes()).decode()


def write_packed(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(text.encode()))
