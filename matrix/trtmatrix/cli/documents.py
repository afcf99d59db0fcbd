"""The JSON of check and bisect: the usual cells, and what the command found out beside them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtmatrix.cli.writing import write_file
from trtmatrix.formats.json_output import cell_as_json, document_text
from trtmatrix.knowledge.expectations import judge
from trtmatrix.store.records import Result
from trtmatrix.workflows.bisect.history import History, Step
from trtmatrix.workflows.portability import PortabilityGrid


def write_document(path: Path, cells: Sequence[dict[str, Any]], **sections: Any) -> None:
    write_file(path, document_text(cells, **sections))


def plain_cell(result: Result) -> dict[str, Any]:
    """Return a cell that is held against no expectation."""
    return cell_as_json(result, judge(result, ()))


def grid_as_json(grid: PortabilityGrid) -> list[dict[str, Any]]:
    return [
        {"case": grid.case, "version_compatible": grid.version_compatible, "built_on": builder, "loaded_on": loader}
        | grid.verdicts[builder, loader].model_dump(mode="json", include={"outcome", "stage", "message", "error"})
        for builder in grid.columns
        for loader in grid.columns
        if (builder, loader) in grid.verdicts
    ]


def history_as_json(history: History) -> dict[str, Any]:
    broke, fixed = (next((turn for turn in history.turns if turn.kind == kind), None) for kind in ("broke", "fixed"))
    return {
        "product": history.product,
        "held": history.held or None,
        **_without_failure("last_good", broke.before if broke else None),
        "first_bad": broke and broke.after.name,
        "last_bad": fixed and fixed.before.name,
        **_without_failure("first_fixed", fixed.after if fixed else None),
        "monotonic": history.is_monotonic,
        "changes": [
            {"kind": turn.kind, "before": _step(turn.before), "after": _step(turn.after), "between": turn.between}
            for turn in history.turns
        ],
        "not_tried": [name for position, name in enumerate(history.names) if position not in history.steps],
        "summary": " ".join(history.sentences),
    }


def _without_failure(key: str, step: Step | None) -> dict[str, str | None]:
    """Name a release beside its outcome, which may be only `built`. A file without the trigger shows nothing."""
    if step is None or step.result.trigger_absent:
        return {key: None, f"{key}_outcome": None}
    return {key: step.name, f"{key}_outcome": step.verdict.outcome}


def _step(step: Step) -> dict[str, Any]:
    verdict = {"outcome": step.verdict.outcome, "stage": step.verdict.stage}
    return {"name": step.name, "version": step.version, **verdict, "trigger_absent": step.result.trigger_absent}
