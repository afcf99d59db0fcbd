"""An installed trtmatrix carries its corpus and catalogue, and works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.project import ROOT, lacking


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    call(find_uv_bin(), "build", "--out-dir", folder, ROOT)  # The wheel is built from the source distribution.
    return next(folder.glob("*.whl"))


def repository(folder):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        lacking("A git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(repository, marks=pytest.mark.slow)])
def test_a_founding_case_runs_from_an_empty_folder(tmp_path, source):
    call(find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv")
    call(find_uv_bin(), "pip", "install", "--python", tmp_path / "venv", source(tmp_path / "dist"))
    empty = tmp_path / "empty"
    empty.mkdir()
    arguments = ("run", "--case", "shufflenet-v2", "--target", "rtx-1.7", "--json", "cells.json")
    printed = call(
        tmp_path / "venv/bin/trtmatrix", *arguments, cwd=empty, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    cells = json.loads((empty / "cells.json").read_text())["cells"]
    assert [(cell["variant"], cell["outcome"]) for cell in cells] == [("default", "built"), ("dynamic-batch", "built")]
    assert printed.splitlines()[-1] == f"Report: {empty / 'reports/site/index.html'}"
