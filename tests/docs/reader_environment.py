"""Sets up what a reader of a page has: a clone, the installed command, and fakes for the GPU and for TensorRT."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import fake_tensorrt
from support import networks
from support.project import ROOT
from trtmatrix.config.catalog import load_catalog

#: A few stored runs, since writing the report of all runs is slow. They have cases and operator tests, on TensorRT 8
#: with a GPU and on TensorRT-RTX without one.
_SMALL_STORE = ("20261225T100634", "20261225T195920.544", "20261225T200217", "20261225T200553")

_NO_PLUGIN = fake_tensorrt.Fault("reject", message="Plugin not found")
#: The targets that the pages name, and the operators that those releases lack according to the corpus.
_FAKE_TARGETS = {
    **{f"trt-8.5.{patch}": {"Gelu": _NO_PLUGIN, "LayerNormalization": _NO_PLUGIN} for patch in (1, 2, 3)},
    "trt-8.6.0": {"Gelu": _NO_PLUGIN},
    "ngc-25.01": {},
    "ngc-25.06": {},
}

#: The shipped profiles, cut down to a few cells.
_SMALL_PROFILES = """
[profiles.local]
cases = ["gelu/written-out", "swish/written-out"]
exporters = ["torch-2.14"]
targets = ["rtx-1.[67]"]

[profiles.nightly]
cases = ["gelu/written-out", "swish/written-out"]
exporters = ["torch-2.14"]
targets = ["trt-8.6.0", "ngc-25.06"]
require = "compare"
reuse = false
"""


def make_clone(folder, page, *, with_fakes, whole_store):
    left_out = (".*", "__pycache__", "build", "dist", "trtmatrix-private", "reports")
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(*left_out))
    shutil.copytree(ROOT / ".github", folder / ".github", ignore=shutil.ignore_patterns("__pycache__"))
    if page == "README.md":  # The other pages start with an empty store, as a team with its own store does.
        copy_store(folder, whole=whole_store)
        _write_user_files(folder)
    if with_fakes:
        profiles = _SMALL_PROFILES if page == "docs/maintaining.md" else ""
        # Files are read in the order of their names, and the last one wins.
        (folder / "containers" / "zz-fakes.toml").write_text(_fake_target_entries(folder.parent) + profiles)
    return folder


def copy_store(folder, *, whole):
    runs = folder / "reports" / "runs"
    runs.mkdir(parents=True)
    for prefix in [""] if whole else _SMALL_STORE:
        paths = list((ROOT / "reports" / "runs").glob(f"{prefix}*"))
        assert paths, f"the stored run {prefix} is gone. Choose another in {__file__}"
        for path in paths:
            shutil.copy(path, runs)


def _write_user_files(folder):
    """Write a model, an input sample, and the outputs that a correct engine gives for it."""
    networks.simple(folder / "model.onnx", "y = Relu(x)", shape="4,16")
    x = np.random.default_rng(0).standard_normal((4, 16), np.float32)
    np.savez(folder / "in.npz", x=x)
    np.savez(folder / "out.npz", y=np.maximum(x, 0))


def _fake_target_entries(folder):
    shipped, entries = load_catalog([ROOT / "containers"]).targets, []
    for name, faults in _FAKE_TARGETS.items():
        python = fake_tensorrt.make(folder / name, shipped[name].version, faults)
        entries.append(f'[targets."{name}"]\nextends = "{name}"\ninterpreter = "{python}"\n')
    return "\n".join(entries)


def variables(folder, *, may_install):
    """Return the reader's variables. What a page installs must not end up in the environment of the tests."""
    path = [Path(sys.executable).parent, os.environ["PATH"]]
    own = {"DOCKER_HOST": f"unix://{folder}/none.sock", "CUDA_VISIBLE_DEVICES": "", "NO_COLOR": "1"}
    if may_install:
        subprocess.run([sys.executable, "-m", "venv", folder / "python"], check=True)
        path.insert(0, folder / "python" / "bin")
    else:
        own["NOX_DEFAULT_VENV_BACKEND"] = "none"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "FORCE_COLOR"))}
    return inherited | own | {"PATH": os.pathsep.join(map(str, path))}


def gpu_variables(folder):
    return fake_tensorrt.gpu_variables(folder) | {"CUDA_VISIBLE_DEVICES": "0"}
