"""An installed trtmatrix includes its corpus and catalogue, and works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from support.project import ROOT, lacking


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_and_run(tmp_path, requirement, case):
    """Install into a new virtual environment, run a bundled case in an empty folder, and return its outcomes."""
    call(find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv")
    call(find_uv_bin(), "pip", "install", "--python", tmp_path / "venv", requirement)
    empty = tmp_path / "empty"
    empty.mkdir()
    arguments = ("run", "--case", case, "--target", "rtx-1.7", "--json", "cells.json")
    printed = call(
        tmp_path / "venv/bin/trtmatrix", *arguments, cwd=empty, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    cells = json.loads((empty / "cells.json").read_text())["cells"]
    assert printed.splitlines()[-1] == f"Report: {empty / 'reports/site/index.html'}"
    return [(cell["variant"], cell["outcome"]) for cell in cells]


def test_the_wheel_has_every_file_and_runs_a_case_from_an_empty_folder(tmp_path):
    call(find_uv_bin(), "build", "--out-dir", tmp_path, ROOT)  # The wheel is built from the source distribution.
    (wheel,) = tmp_path.glob("*.whl")
    folders = {
        "matrix/trtmatrix": "trtmatrix",
        "cases": "trtmatrix/data/cases",
        "containers": "trtmatrix/data/containers",
    }
    expected = {
        f"{packaged}/{path.relative_to(ROOT / source)}"
        for source, packaged in folders.items()
        for path in (ROOT / source).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert expected - set(archive.namelist()) == set()
    assert install_and_run(tmp_path, wheel, "gelu") == [("default", "built"), ("written-out", "built")]


@pytest.mark.slow
def test_an_install_from_git_exports_and_builds_a_whole_network(tmp_path):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        lacking("A git checkout")
    outcomes = install_and_run(tmp_path, f"git+{ROOT.as_uri()}", "shufflenet-v2")
    assert outcomes == [("default", "built"), ("dynamic-batch", "built")]
