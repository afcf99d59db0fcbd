"""Runs the main step of action.yml as a runner would, with real TensorRT-RTX. GitHub itself is not involved."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from docs import pages
from support import networks
from support.project import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def run_action(project, **inputs):
    """Return the finished step, its outputs and its summary."""
    temp = project.folder.parent / "runner temp"
    temp.mkdir()
    (temp / "trtmatrix-venv").symlink_to(sys.prefix)
    step = ACTION["runs"]["steps"][-1]
    values = {name: each.get("default") for name, each in ACTION["inputs"].items()} | inputs
    variables = {name: values[re.fullmatch(r"\$\{\{ inputs\.(\w+) }}", text)[1]] for name, text in step["env"].items()}
    paths = {"RUNNER_TEMP": temp, "GITHUB_ACTION_PATH": ROOT}
    paths |= {"GITHUB_OUTPUT": temp / "output", "GITHUB_STEP_SUMMARY": temp / "summary"}
    environment = project.environment | variables | paths
    done = subprocess.run(
        ["bash", "-c", step["run"]], cwd=project.folder, env=environment, capture_output=True, text=True
    )
    outputs = dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
    return done, outputs, (temp / "summary").read_text()


def test_a_regression_fails_the_step_and_still_gives_every_file(project):
    networks.simple(project.folder / "models/deep/a $(b) `c`.onnx", "y = Swish(x)", 24)
    inputs = {"models": "\nmodels/**/*.onnx\n", "from": "rtx-1.7", "to": "rtx-1.4", "options": "--shapes '*:4x16'"}
    done, outputs, summary = run_action(project, **inputs)
    assert (done.returncode, outputs["exit-code"]) == (1, "1"), done.stderr
    assert set(outputs) == set(ACTION["outputs"])
    assert summary == Path(outputs["markdown"]).read_text() and "**Breaks**" in summary
    assert json.loads(Path(outputs["json"]).read_text())["changes"][0]["case"] == "a $(b) `c`"


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"models": "*.onnx"}, "No file matches"),
        ({"models": "m.onnx", "to": "rtx-1.7"}, "Give both"),
        ({"models": "m.onnx", "options": "--name 'open"}, "cannot be read"),
    ],
)
def test_bad_inputs(project, inputs, words):
    done, outputs, summary = run_action(project, **inputs)
    assert (done.returncode, outputs, words in done.stderr) == (2, {"exit-code": "2"}, True)
    assert "exit code 2" in summary


def test_the_manual_uses_and_lists_the_real_inputs_and_outputs():
    (text,) = (text for language, text in pages.blocks("docs/ci.md") if language == "yaml")
    steps = [step for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    (used,) = (step["with"] for step in steps if "trtmatrix@" in step.get("uses", ""))
    assert set(used) <= set(ACTION["inputs"])
    assert set(re.findall(r"outputs\.([\w-]+)", text)) <= set(ACTION["outputs"])
    assert {*ACTION["inputs"], *ACTION["outputs"]} <= set(pages.code_spans("docs/ci.md"))
