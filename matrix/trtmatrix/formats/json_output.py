"""Writes the ``--json`` file of a command."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtmatrix.files import write_atomically
from trtmatrix.formats.cells import JudgedCell
from trtmatrix.knowledge.changes import Change
from trtmatrix.knowledge.expectations import Judgement
from trtmatrix.store.records import FORMAT, Result
from trtmatrix.verdict.attempt import Attempt

_LOGS: dict[str, Any] = {"attempts": {"__all__": {"log"}}, "export": {"verdict": {"log"}}}
_VERDICT_FIELDS = {"advice", "error", "node", "operator", "precision_built", "signal", "reason", "outputs"}


def write_json(path: Path, cells: Sequence[JudgedCell], changes: Sequence[Change]) -> None:
    documents = [cell_as_json(cell.result, cell.judgement) for cell in cells]
    write_atomically(path, document_text(documents, changes=[change_as_json(change) for change in changes]))


def document_text(cells: Sequence[dict[str, Any]], **sections: Any) -> str:
    return json.dumps({"format": FORMAT, "cells": cells, **sections}, indent=1) + "\n"


def cell_as_json(result: Result, judgement: Judgement) -> dict[str, Any]:
    """Return a result without its logs, and with its verdict's fields repeated at the top level."""
    top_level = _verdict(result.verdict) | {
        **result.verdict.model_dump(mode="json", include=_VERDICT_FIELDS),
        "blame": result.blame,
        "column": result.column,
        "trigger_absent": result.trigger_absent,
        "unconfirmed": result.unconfirmed,
        "status": judgement.status,
    }
    return result.model_dump(mode="json", exclude=_LOGS | ({} if result.repair else {"repair": True})) | top_level


def change_as_json(change: Change) -> dict[str, Any]:
    before = {"run": change.before.run, **_verdict(change.old)} if change.before and change.old else None
    return {
        "kind": change.kind,
        "side": change.side,
        **change.cell._asdict(),
        "target": change.after.target,
        "summary": change.transition,
        "before": before,
        "after": {"run": change.after.run, **_verdict(change.new)},
    }


def _verdict(attempt: Attempt) -> dict[str, Any]:
    return {"outcome": attempt.outcome, "stage": attempt.stage, "message": attempt.message}
