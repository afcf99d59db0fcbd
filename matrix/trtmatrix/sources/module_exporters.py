"""Chooses the exporters and the opsets for a user's torch module."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Exporter
from trtmatrix.enums import ExportMode
from trtmatrix.environments.interpreter import run_child_process
from trtmatrix.environments.run_control import RunControl
from trtmatrix.versions import in_range
from trtmatrix.worker.exporter import ModuleInfo

MODES: tuple[ExportMode, ...] = get_args(ExportMode)

#: For each mode, the opset that most releases read, and the newest that changes how common layers are written.
_DEFAULT_OPSETS: dict[ExportMode, tuple[int, ...]] = {"torchscript": (17, 20), "dynamo": (18, 23)}
_HAS_TORCH = "import importlib.util, sys; sys.path.pop(0); sys.exit(importlib.util.find_spec('torch') is None)"


def choose_exporters(
    catalog: Catalog, names: Sequence[str], control: RunControl, note: Callable[[str], None]
) -> list[Exporter]:
    """An environment that is named without a mode, as ``python:PATH`` is, exports in both."""
    if not names and (python := _python_with_torch(control)):
        names = [f"python:{python}"]
    elif not names:
        usual = [each.name for each in catalog.select_exporters(catalog.profile("local").exporters)]
        names = [*usual, *(name for name, each in catalog.exporters.items() if _is_dynamo_of(each, usual))]
        advice = "If the module needs other packages, name your own Python with --exporter python:PATH."
        note(f"Your Python has no torch, so the exporters are {', '.join(names)}. {advice}")
    return catalog.select_exporters([each for name in names for each in _with_modes(name)])


def default_opsets(exporter: Exporter, info: ModuleInfo) -> list[int]:
    """An exporter that lacks a default opset uses its newest one below that."""
    written = [opset for opset in range(1, 100) if not opset_problem(exporter, info, opset)]
    chosen = {max((each for each in written if each <= limit), default=0) for limit in _DEFAULT_OPSETS[exporter.mode]}
    return sorted(chosen - {0}) or written[:1]


def opset_problem(exporter: Exporter, info: ModuleInfo, opset: int) -> str:
    """Return why the exporter cannot be asked for this opset, or nothing."""
    if not in_range(str(opset), exporter.opsets):
        return f"{exporter.name} writes opsets {exporter.opsets}, not {opset}"
    known = info.opsets.get(exporter.mode)
    if known and not known[0] <= opset <= known[1]:
        return f"the {exporter.mode} exporter of this torch takes opsets {known[0]} to {known[1]}, not {opset}"
    return ""


def environment_name(exporter: Exporter) -> str:
    """Return its name without the mode."""
    return exporter.name.removeprefix(f"{exporter.mode}:")


def _with_modes(name: str) -> list[str]:
    scheme, colon, _ = name.partition(":")
    return [f"{mode}:{name}" for mode in MODES] if colon and scheme not in MODES else [name]


def _is_dynamo_of(exporter: Exporter, names: Sequence[str]) -> bool:
    return exporter.mode == "dynamo" and exporter.extends in names and exporter.name not in names


def _python_with_torch(control: RunControl) -> str | None:
    """After pipx or `uv tool`, trtmatrix has a Python of its own, and the user's is the active one."""
    if find_spec("torch"):
        return sys.executable
    active = [f"{os.environ[name]}/bin/python" for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    tried = {Path(sys.executable).parent}
    for python in filter(None, map(shutil.which, (*active, "python3", "python"))):
        if (folder := Path(python).parent) not in tried:
            tried.add(folder)
            if run_child_process([python, "-c", _HAS_TORCH], os.environ, control)[0] == 0:
                return python
    return None
