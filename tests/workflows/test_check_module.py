"""The commands and the Python API on a torch module, with a real torch and a fake GPU."""

import json
import shlex
import subprocess
import sys

import pytest

import fake_tensorrt
from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.run_control import RunControl
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.report.cell_data import rerun_command
from trtmatrix.store.store import Store

NET = """
import torch

class Net(torch.nn.Module):
    def forward(self, x):
        return {"y": torch.nn.functional.gelu(x)}

make = lambda: (Net(), (torch.randn(4, 16),))
"""
SCRIPT = """
import threading
import torch, trtmatrix
import layers

def check(module, inputs=(torch.randn(4, 8),)):
    options = {"exporters": f"torchscript:python:{__import__('sys').executable}", "opsets": 17, "targets": "trt"}
    try:
        return trtmatrix.check(module, inputs, jobs=1, **options)
    except trtmatrix.InputError as error:
        return str(error)

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        normed = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(8, 8))
        self.body = torch.nn.Sequential(normed, torch.nn.BatchNorm1d(8), layers.Scale(), torch.nn.Tanh())

    def forward(self, x):
        return {"y": self.body(x)}
"""
GLOBAL_STATE = """
layers.FACTOR = 3
assert "differs in a new process" in check(Net())
"""
PATCHED = """
torch.nn.Tanh.forward = lambda self, x: x.sin()
net = Net()
result = check(net)
assert result.ok and list(result.to_frame().case) == ["Net"], result
assert "Sin" in result.summary.exports[0].workload.operators
assert net.training and net.body[1].num_batches_tracked == 0

assert "tuple of example inputs" in check(net, 3)
assert "goes alone" in check([net])
net.lock = threading.Lock()
assert "cannot be pickled" in check(net)
"""
LAYERS = """
import torch

FACTOR = 2

class Scale(torch.nn.Module):
    def forward(self, x):
        return x * FACTOR
"""


@pytest.fixture(scope="module")
def torch_environment():
    environment = VirtualEnvironment(load_catalog().exporters["torch-2.14"], default_options())
    environment.prepare(RunControl())
    return environment


@pytest.mark.slow
def test_the_grid_shows_each_opset_and_explains_the_one_that_fails(fake_gpu, torch_environment):
    project, exporter = fake_gpu.project, f"torchscript:python:{torch_environment.python}"
    project.write("net.py", NET)
    fake_gpu.install({"Gelu": fake_tensorrt.Fault("reject", message="Plugin not found")})
    finished = project.with_json("check", "net.py:make", "--exporter", exporter, "--target", "trt", "--jobs", "1")
    assert finished.code == 1
    assert {cell["opset"]: cell["outcome"] for cell in finished.cells} == {17: "pass", 20: "fail"}
    text = " ".join(finished.text.split())
    assert "torchscript 20 fail at parse torch 2.14.1 torchscript at opset 20 fail at parse: trt" in text
    assert text.count("Inputs: x float32[4,16]. Outputs: y.") == 1
    assert "known case gelu" in text

    (failed,) = (each for each in Store(project.folder / "trtmatrix-private").results() if each.opset == 20)
    again = ["check", f"{project.folder}/net.py:make", "--exporter", exporter, "--target", "trt", "--opset", "20"]
    assert shlex.split(rerun_command(failed, is_private=True))[1:] == [*again, "--fresh"]


@pytest.mark.parametrize(
    "calls", [pytest.param(PATCHED, id="patched"), pytest.param(GLOBAL_STATE, id="global", marks=pytest.mark.slow)]
)
def test_a_module_from_python(fake_gpu, torch_environment, calls):
    project = fake_gpu.project
    project.write("layers.py", LAYERS)
    (packages,) = torch_environment.folder.glob("lib/*/site-packages")
    project.write("site/sitecustomize.py", f"import sys; sys.path.append({str(packages)!r})")
    variables = project.environment | {"PYTHONPATH": str(project.folder / "site")}
    command = [sys.executable, project.write("train.py", SCRIPT + calls)]
    finished = subprocess.run(command, cwd=project.folder, env=variables, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_an_exporter_does_not_go_with_a_file(project):
    finished = project.command("check", "model.onnx", "--opset", "17")
    assert (finished.code, "A file is taken as it is" in finished.text) == (2, True)


@pytest.mark.slow
def test_both_modes_and_the_opset_that_came_out(fake_gpu, torch_environment):
    fake_gpu.project.write("net.py", NET)
    options = ["--exporter", f"python:{torch_environment.python}", "--opset", "7", "--target", "trt"]
    finished = fake_gpu.project.with_json("check", "net.py:make", *options)
    (dynamo,) = (cell for cell in finished.cells if cell["export"]["mode"] == "dynamo")
    assert (len(finished.cells), dynamo["outcome"], dynamo["export"]["opset"]) == (2, "pass", 18)
    assert "18 (asked for 7)" in finished.text


@pytest.mark.slow
def test_upgrade_and_reduce_take_a_module(fake_gpu, torch_environment):
    project = fake_gpu.project
    project.write("net.py", NET)
    new = fake_tensorrt.make(fake_gpu.folder / "new", "10.9.0.34", {"Erf": fake_tensorrt.Fault("reject", message="no")})
    fake_gpu.catalogue(f"[targets.new]\ninterpreter = {json.dumps(str(new))}")
    model = ["net.py:make", "--exporter", f"torchscript:python:{torch_environment.python}"]
    upgraded = project.command("upgrade", *model, "--from", "trt", "--to", "new")
    assert (upgraded.code, "1 of 2" in upgraded.text) == (1, True), upgraded.text
    reduced = project.command("reduce", *model, "--target", "new", "--output", "small.onnx")
    assert "to 1 node" in reduced.text
