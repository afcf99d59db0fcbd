"""Fills a case's folder from an ONNX file. A worker in the controller's own Python does it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from trtmatrix.errors import InputError
from trtmatrix.export.manifest import MODEL
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.files import save_model, save_samples
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.sample_search import choose_samples
from trtmatrix.workflows.new import templates
from trtmatrix.workflows.new.scaffold import write_case


def copy_model_into_case(path: str, folder: str, check_options: dict[str, Any]) -> list[str]:
    """Return notes for the user. `path` must have been vetted."""
    source, case = Path(path), Path(folder)
    choice = choose_samples(source, CheckOptions(**check_options))
    if not choice.samples:
        raise InputError(f"{choice.problem.rstrip('.')}. A case needs inputs that it runs on: see --shapes, --inputs.")
    model = queries.load_graph(source)
    keys: dict[str, Any] = {"kind": "onnx", "opset": queries.opset_of(model) or 1}
    if (precision := queries.own_precision(model)) != "fp32":
        keys["precision"] = precision
    save_model(model, source.parent, case / MODEL)
    files = [file.name for file in save_samples(choice.samples, case / "inputs")]
    write_case(case, keys, _model_text(files, choice.samples[0]))
    if choice.expected is not None:
        return choice.notes
    cure = "Give it steadier inputs, or `compare` rules." if choice.runtime else "Add reference() to model.py."
    return [*choice.notes, f"Its numbers cannot be judged as it stands: {choice.problem.rstrip('.')}. {cure}"]


def _model_text(files: list[str], sample: Arrays) -> str:
    parts = {"imports": "import numpy as np", "types": "", "result": "samples"}
    if odd := {name: value.dtype.name for name, value in sample.items() if value.dtype.isbuiltin != 1}:
        entries = ", ".join(f"{name!r}: ml_dtypes.{dtype}" for name, dtype in odd.items())
        parts = {
            "imports": "import ml_dtypes\nimport numpy as np",
            "types": f"#: A .npz file holds these as bare bytes.\nTYPES = {{{entries}}}\n",
            "result": "[{**each, **{name: each[name].view(kind) for name, kind in TYPES.items()}} for each in samples]",
        }
    return templates.FILE_MODEL.format(samples=json.dumps(files), **parts)
