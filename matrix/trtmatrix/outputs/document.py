"""Writes and reads the ``--json`` file of a command."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trtmatrix.analysis.changes import Change
from trtmatrix.analysis.expectations import Judgement, Status
from trtmatrix.errors import InputError
from trtmatrix.files import write_atomically
from trtmatrix.store.records import FORMAT, Result
from trtmatrix.verdict.attempt import Attempt

_LOGS: dict[str, Any] = {"attempts": {"__all__": {"log"}}, "export": {"verdict": {"log"}}}
_SPELLED_OUT = {"advice", "error", "node", "operator", "precision_built", "signal", "reason", "outputs"}


def write_json(
    path: Path, results: Sequence[Result], judgements: Sequence[Judgement], changes: Sequence[Change]
) -> None:
    cells = [cell_as_json(result, judged) for result, judged in zip(results, judgements, strict=True)]
    write_atomically(path, document_text(cells, changes=[change_as_json(change) for change in changes]))


def document_text(cells: Sequence[dict[str, Any]], **sections: Any) -> str:
    return json.dumps({"format": FORMAT, "cells": cells, **sections}, indent=1) + "\n"


def cell_as_json(result: Result, judgement: Judgement) -> dict[str, Any]:
    """Return a result without its logs, and with its verdict spelled out."""
    spelled_out = _verdict(result.verdict) | {
        **result.verdict.model_dump(mode="json", include=_SPELLED_OUT),
        "blame": result.blame,
        "column": result.column,
        "trigger_absent": result.trigger_absent,
        "unconfirmed": result.unconfirmed,
        "status": judgement.status,
    }
    return result.model_dump(mode="json", exclude=_LOGS) | spelled_out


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


def read_cells(path: Path) -> list[tuple[Result, Judgement]]:
    """Read back the cells that ``run``, ``check`` or ``diff`` wrote with ``--json``."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(f"{path} has format {document['format']}, from a newer trtmatrix. Upgrade to read it.")
        cells = list(document["cells"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a file that trtmatrix wrote with --json.") from None
    return [_read_cell(cell, f"{path}: cell {number}") for number, cell in enumerate(cells, 1)]


def _read_cell(cell: Any, place: str) -> tuple[Result, Judgement]:
    try:
        result = Result.model_validate(cell)
        _ = result.verdict, result.target_verdict
        return result, Judgement(Status(cell["status"]))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{place} is damaged: {' '.join(map(str, (*first['loc'], first['msg'])))}") from None
    except (IndexError, KeyError, ValueError):
        raise InputError(f"{place} has no attempts or no status. Give the file as trtmatrix wrote it.") from None


def _verdict(attempt: Attempt) -> dict[str, Any]:
    return {"outcome": attempt.outcome, "stage": attempt.stage, "message": attempt.message}
