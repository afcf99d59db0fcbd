"""Lays out what a reader of a page has: a clone, the installed command, and stand-ins for what cannot be had here."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import fake_tensorrt
from support import networks
from support.project import ROOT
from trtmatrix.config.catalog import load_catalog

#: The pages that use the stored results. The others start with none, as a team with its own store does.
_WITH_RESULTS = ("README.md", "docs/reference/formats.md")

_LACKS = fake_tensorrt.Fault("reject", message="Plugin not found")
#: The targets that the pages name, and the operators that the corpus knows those releases to lack.
_STAND_INS = {
    **{f"trt-8.5.{patch}": {"Gelu": _LACKS, "LayerNormalization": _LACKS} for patch in (1, 2, 3)},
    "trt-8.6.0": {"Gelu": _LACKS},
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


def make_clone(folder, page, *, with_stand_ins):
    left_out = (".*", "__pycache__", "build", "dist", "trtmatrix-private", "reports")
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(*left_out))
    if page in _WITH_RESULTS:
        shutil.copytree(ROOT / "reports" / "runs", folder / "reports" / "runs")
    if page == "README.md":
        networks.simple(folder / "model.onnx")
    if with_stand_ins:
        profiles = _SMALL_PROFILES if page == "docs/maintaining.md" else ""
        # Files are read in the order of their names, and the last one wins.
        (folder / "containers" / "zz-stand-ins.toml").write_text(_stand_in_entries(folder.parent) + profiles)
    return folder


def _stand_in_entries(folder):
    shipped, entries = load_catalog([ROOT / "containers"]).targets, []
    for name, faults in _STAND_INS.items():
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
