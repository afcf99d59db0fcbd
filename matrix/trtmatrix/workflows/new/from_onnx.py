"""Fills a case's folder from an ONNX file. Choosing samples runs the model, so the ONNX worker does the work."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from trtmatrix.errors import InputError
from trtmatrix.export.manifest import MODEL
from trtmatrix.export.service import TASK_SECONDS, ExportService
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.files import save_model, save_samples
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import file_sources
from trtmatrix.sources.sample_search import choose_samples
from trtmatrix.workflows.new import templates
from trtmatrix.workflows.new.scaffold import write_case


class CopyReply(NamedTuple):
    """JSON carries it as a list of its fields."""

    notes: list[str]
    #: Why no case could be made, as a sentence.
    problem: str = ""


def fill_case(folder: Path, model: Path, check_options: CheckOptions, export_service: ExportService) -> list[str]:
    """Return notes for the user. Raises InputError."""
    (source,) = file_sources([model], check_options, export_service)
    request = {"path": str(source.path), "folder": str(folder.resolve()), "check_options": check_options.model_dump()}
    with export_service.onnx_worker() as worker:
        reply = worker.call(copy_model_into_case, TASK_SECONDS, **request)
    notes, problem = CopyReply(*reply.value) if reply.ending == "reply" else CopyReply([], reply.message)
    if problem:
        raise InputError(f"No case can be made of {model}: {problem}")
    return notes


def copy_model_into_case(path: str, folder: str, check_options: dict[str, Any]) -> CopyReply:
    """The file and the options must have been validated."""
    source, case = Path(path), Path(folder)
    choice = choose_samples(source, CheckOptions(**check_options))
    problem = choice.problem.rstrip(".")
    if not choice.samples:
        return CopyReply([], f"{problem}. A case needs inputs that it runs on: see --shapes, --inputs.")
    model = queries.load_graph(source)
    keys: dict[str, Any] = {"kind": "onnx", "opset": queries.opset_of(model) or 1}
    if (precision := queries.own_precision(model)) != "fp32":
        keys["precision"] = precision
    save_model(model, source.parent, case / MODEL)
    files = [file.name for file in save_samples(choice.samples, case / "inputs")]
    write_case(case, keys, _model_text(files, choice.samples[0]))
    if choice.expected is not None:
        return CopyReply(choice.notes)
    advice = "Give it other inputs, or `compare` rules." if choice.runtime else "Add reference() to model.py."
    return CopyReply([*choice.notes, f"Its outputs cannot be checked yet: {problem}. {advice}"])


def _model_text(files: list[str], sample: Arrays) -> str:
    parts = {"imports": "import numpy as np", "types": "", "result": "samples"}
    if non_numpy := {name: value.dtype.name for name, value in sample.items() if value.dtype.isbuiltin != 1}:
        entries = ", ".join(f"{name!r}: ml_dtypes.{dtype}" for name, dtype in non_numpy.items())
        parts = {
            "imports": "import ml_dtypes\nimport numpy as np",
            "types": f"#: A .npz file holds these as bare bytes.\nTYPES = {{{entries}}}\n",
            "result": "[{**each, **{name: each[name].view(kind) for name, kind in TYPES.items()}} for each in samples]",
        }
    return templates.FILE_MODEL.format(samples=json.dumps(files), **parts)
