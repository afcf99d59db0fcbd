"""Whole runs in an NGC-shaped image that holds the real TensorRT-RTX, pulled from a real registry."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fake_tensorrt
from environments.docker.targets import add_target, advice
from support.project import ROOT


@pytest.fixture
def project(project, dockerd, tmp_path):
    project.variables = {"CUDA_VISIBLE_DEVICES": "", "TMPDIR": str(tmp_path)}
    project.graph_case("own-relu")
    return project


def nox(project, *arguments):
    variables = {"PWD": str(project.folder), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(
        [
            sys.executable,
            "-m",
            "nox",
            "--noxfile",
            ROOT / "noxfile.py",
            "--envdir",
            project.folder / ".nox",
            *arguments,
        ],
        cwd=project.folder,
        env=os.environ | project.variables | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.mark.parametrize("venv", ["--no-venv", pytest.param("--reuse-venv=no", marks=pytest.mark.slow)])
def test_an_ngc_session_pulls_its_image_and_runs_real_cells(project, rtx, dockerd, venv):
    add_target(project, "ngc-99.01", rtx.reference)
    project.graph_case("own-unknown", graph="g (float[4,4] x) => (float y) { y = Det(x) }", shapes=((4, 4),))
    done = nox(project, venv, "-s", "ngc(tag='99.01')", "--", "--case", "own-*", "--json", "cells.json")
    cells = {cell["case"]: cell for cell in json.loads((project.folder / "cells.json").read_text())["cells"]}
    assert {name: (cell["outcome"], cell["stage"]) for name, cell in cells.items()} == {
        "own-relu": ("built", "build"),
        "own-unknown": ("fail", "parse"),
    }, done.stdout
    observed = cells["own-relu"]["observed"]
    assert (observed["product"], observed["version"]) == ("tensorrt-rtx", "1.7.1.116")
    assert (observed["image"], observed["image_digest"]) == rtx
    assert done.returncode == 1 and "an unexpected failure" in done.stdout
    assert dockerd.containers() == []


def test_nox_keeps_the_exit_code_and_goes_on_after_a_failed_session(project, registry):
    for tag in ("99.02", "99.03"):
        add_target(project, f"ngc-{tag}", f"{registry.host}/nvidia/absent:{tag}-py3")
    done = nox(project, "--no-venv", "-s", "ngc(tag='99.02')", "ngc(tag='99.03')", "--", "--case", "own-relu")
    assert (done.returncode, done.stdout.count("Running session")) == (3, 2), done.stdout
    assert nox(project, "--no-venv", "--", "--case", "no-such-case").returncode == 2


def test_an_image_given_on_the_command_line_runs_and_is_then_reused(project, rtx):
    arguments = ("--case", "own-relu", "--target", f"image:{rtx.reference}")
    first, second = project.run(*arguments), project.run(*arguments)
    assert (first.code, first.cell()["outcome"], first.cell()["reused"]) == (0, "built", False)
    assert (second.code, second.cell()["outcome"], second.cell()["reused"]) == (0, "built", True)


def test_each_host_error_is_an_error_with_its_own_advice_and_spares_the_other_columns(
    project, rtx, registry, locked_registry
):
    project.variables["NGC_API_KEY"] = "nvapi-secret"
    add_target(project, "own-working", rtx.reference)
    add_target(project, "own-missing", f"{registry.host}/nvidia/tensorrt:20.05-py3")
    add_target(project, "own-locked", rtx.reference.replace(registry.host, locked_registry.host))
    add_target(project, "own-greedy", rtx.reference, 'env = { MISBEHAVE = "eat" }')
    done = project.run("--case", "own-relu", "--target", "own-*", "--memory", "700M")
    assert (done.code, done.cell(target="own-working")["outcome"]) == (3, "built"), done.text
    for target, cause, fix in [
        ("own-missing", "no such image", "trtmatrix list"),
        ("own-locked", "refused the login", "docker login"),
        ("own-greedy", "memory", "--memory"),
    ]:
        cell = done.cell(target=target)
        assert cell["outcome"] == "error" and cause in cell["message"] and fix in advice(cell), cell
    written = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    assert not any(b"nvapi-secret" in data for data in [done.text.encode(), *written])


def test_on_a_gpu_host_without_the_runtime(project, rtx, gateway, tmp_path, no_gpu_runtime):
    del project.variables["CUDA_VISIBLE_DEVICES"]
    project.variables |= fake_tensorrt.gpu_variables(tmp_path)
    add_target(project, "own-new", rtx.reference)
    add_target(project, "own-old", f"{gateway.host}/nvidia/tensorrt:99.01-py3", 'compute_capability = "<=7.5"')
    done = project.run("--case", "own-relu", "--target", "own-*")
    new, old = done.cell(target="own-new"), done.cell(target="own-old")
    assert (done.code, new["outcome"], old["outcome"]) == (3, "error", "skipped")
    assert "no GPU runtime" in new["message"] and "Container Toolkit" in advice(new)
    assert gateway.seen == []


def test_a_gpu_that_is_granted_but_is_not_visible(project, rtx, dockerd, tmp_path):
    """The toolkit's hook is a fake that keeps what it was asked for, and hands nothing over."""
    hook = tmp_path / "nvidia-container-runtime-hook"
    keep = f"shutil.copyfile(json.load(sys.stdin)['bundle'] + '/config.json', {str(tmp_path / 'asked')!r})"
    hook.write_text(f"#!{sys.executable}\nimport json, shutil, sys\n{keep}\n")
    hook.chmod(0o755)
    del project.variables["CUDA_VISIBLE_DEVICES"]
    project.variables |= fake_tensorrt.gpu_variables(tmp_path)
    dockerd.stop()
    dockerd.start(programs=tmp_path)
    try:
        done = project.run("--case", "own-relu", "--target", f"image:{rtx.reference}")
    finally:
        dockerd.stop()
    assert (done.code, done.cell()["outcome"]) == (3, "error") and "no GPU is visible in the worker" in done.cell()[
        "message"
    ]
    variables = json.loads((tmp_path / "asked").read_text())["process"]["env"]
    (asked,) = {each.partition("=")[2] for each in variables if "_VISIBLE_DEVICES=" in each}
    assert asked.startswith("GPU-")


@pytest.mark.slow
def test_a_shipped_case_runs_in_an_image(project, rtx):
    done = project.run("--case", "shufflenet-v2", "--target", f"image:{rtx.reference}")
    assert (done.code, {cell["outcome"] for cell in done.cells}) == (0, {"built"}), done.text
