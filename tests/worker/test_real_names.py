"""Each TensorRT name that the worker uses, against NVIDIA's real bindings for 10 and 11.

The fake has every name that the worker uses, and for each release it has a name exactly where the real bindings
do. So the worker takes the same branches on both. The bindings load over empty libraries, as nothing is called.
"""

import ast
import ctypes
import importlib
import io
import json
import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import fake_tensorrt
from support.project import program
from trtmatrix import worker
from worker.worker_client import installed, site_packages

BINDINGS = [
    "tensorrt-cu12-bindings==10.0.1",
    "tensorrt-cu13-bindings==10.16.1.11",
    "tensorrt-cu13-bindings==11.4.0.106",
]

RTX_ONLY = {"ComputeCapability", "SM75", "num_compute_capabilities", "set_compute_capability"}

LIST_NAMES = """
import importlib, json, sys
trt = importlib.import_module(sys.argv[1])
public = lambda owner: [name for name in dir(owner) if name[0] != "_"]
tops = [name for name in public(trt) if not isinstance(getattr(trt, name), type(sys))]
classes = [name for name in tops if isinstance(getattr(trt, name), type)]
print(json.dumps(tops + [top + "." + name for top in classes for name in public(getattr(trt, top))]))
"""


def names_in(python, module, **options):
    return set(json.loads(subprocess.check_output([python, "-c", LIST_NAMES, module], **options)))


@pytest.fixture(scope="module")
def of_any_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trt")
    releases = ("8.6.1.6", "10.8.0.43", "11.0.0.114")
    return set().union(*(names_in(fake_tensorrt.make(folder, version), "tensorrt") for version in releases))


def test_the_fake_has_each_name_that_the_worker_uses(of_any_release):
    sources = {path.stem: ast.parse(path.read_text()) for path in Path(worker.__file__).parent.glob("*.py")}
    ours = set()
    for node in (node for tree in sources.values() for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            ours.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Name):
            ours.add(node.id)
        elif isinstance(getattr(node, "ctx", None), ast.Store) and ast.unparse(node).startswith("self."):
            ours.add(getattr(node, "attr", ""))
    others = (str, bytes, dict, list, set, type, np, np.ndarray, ctypes, importlib, re, time, os, os.path, io.FileIO)
    used = {
        node.attr
        for name in ("library", "building", "execution", "layer_precisions")
        for node in ast.walk(sources[name])
        if isinstance(node, ast.Attribute) and node.attr not in ours and not any(hasattr(x, node.attr) for x in others)
    }
    assert {"execute_async_v3", "set_binding_shape", "WORKSPACE"} <= used
    assert used - {name.rpartition(".")[2] for name in of_any_release} == RTX_ONLY


def test_real_tensorrt_rtx_has_the_names_that_the_fake_lacks():
    real = names_in(installed("tensorrt-rtx-cu13==1.7.1.116", "numpy").python, "tensorrt_rtx")
    assert {name.rpartition(".")[2] for name in real} >= RTX_ONLY


@pytest.mark.parametrize("requirement", BINDINGS)
def test_the_fake_has_a_name_exactly_where_the_real_bindings_do(tmp_path, of_any_release, requirement):
    environment, version = installed(requirement), requirement.partition("==")[2]
    write_empty_libraries(site_packages(environment) / "tensorrt_bindings" / "tensorrt.so", tmp_path)
    real = names_in(environment.python, "tensorrt_bindings", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert names_in(fake_tensorrt.make(tmp_path, version), "tensorrt") == real & of_any_release


def write_empty_libraries(bindings, folder):
    symbols = subprocess.check_output([program("nm"), "-D", "--undefined-only", bindings], text=True)
    source = "".join(f"void {name}() {{}}" for name in re.findall(r" U ((?:create|get|init)[A-Z]\w+)", symbols))
    for library in set(re.findall(rb"libnv\w+\.so\.\d+", bindings.read_bytes())):
        command = [program("gcc"), "-shared", "-fPIC", "-x", "c", "-o", folder / library.decode(), "-"]
        subprocess.run(command, input=source, text=True, check=True)
