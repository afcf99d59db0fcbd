"""The functions that the ONNX worker runs for `fix`. They take and return JSON.

The main process imports this module to name them, so each function imports the heavy libraries that it needs.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from trtmatrix.graph.edits import Edit
from trtmatrix.workflows.fix.records import Original, Request

_Json = dict[str, Any]


def propose(original: _Json, edits: list[_Json], request: _Json) -> _Json:
    """Return the `Proposal` for a `Request`."""
    from trtmatrix.workflows.fix.proposals import first_fitting_rules

    return first_fitting_rules(Original(**original), _edits(edits), Request(**request)).model_dump(mode="json")


def build_candidate(original: _Json, edits: list[_Json], folder: str, seed: int, is_varied: bool) -> _Json:
    """Write the edited model and its samples into `folder`, and return a `Candidate`."""
    from trtmatrix.workflows.fix.candidate import build

    return build(Original(**original), _edits(edits), Path(folder), seed, is_varied=is_varied).model_dump(mode="json")


def choose_fp32_nodes(original: _Json, edits: list[_Json], folder: str) -> list[_Json]:
    """Return the edits that keep enough further nodes in FP32. `folder` is for temporary files."""
    from trtmatrix.workflows.fix.precision import needed_in_fp32

    return [each.model_dump() for each in needed_in_fp32(Original(**original), _edits(edits), Path(folder))]


def write_model(source: str, destination: str) -> str:
    """Copy a model with its external weights. Return why that failed, or nothing."""
    from trtmatrix.graph import queries
    from trtmatrix.graph.files import save_model

    try:
        save_model(queries.load_graph(Path(source)), Path(source).parent, Path(destination))
    except OSError as error:
        return str(error.strerror)
    return ""


def _edits(edits: list[_Json]) -> list[Edit]:
    return [Edit(**each) for each in edits]
