"""The ``--json`` files of the commands that are about one model: `check`, `upgrade`, `fix`, `predict` and others."""

from __future__ import annotations

import json
import shlex
from typing import Any

from trtmatrix.formats.json_output import cell_as_json, change_as_json, document_text
from trtmatrix.graph.edits import KEEP_FP32
from trtmatrix.knowledge.expectations import judge
from trtmatrix.knowledge.upgrade import Pair
from trtmatrix.store.records import FORMAT, Result
from trtmatrix.workflows.bisect.history import History, Step
from trtmatrix.workflows.bisect.search import BisectResult
from trtmatrix.workflows.check import CheckResult, PortabilityGrid
from trtmatrix.workflows.compare import CompareResult
from trtmatrix.workflows.diagnosis.results import Diagnoses, blockers_in
from trtmatrix.workflows.engines import Engine
from trtmatrix.workflows.fix.command import FixResult
from trtmatrix.workflows.predict import PredictResult
from trtmatrix.workflows.upgrade import UpgradeResult


def check_json(result: CheckResult) -> str:
    pairs = [pair for grid in result.grids for pair in _grid(grid)]
    return document_text(_checked_cells(result), not_honoured=result.not_applied, portability=pairs)


def upgrade_json(result: UpgradeResult) -> str:
    sections = {
        "changes": [change_as_json(change) for change in result.changes],
        "from": result.old.column,
        "to": result.new.column,
        "models": [_pair(pair) for pair in result.pairs],
        "incomplete": [str(gap) for gap in result.gaps],
        "summary": result.conclusion,
        "not_honoured": result.checked.not_applied,
    }
    return document_text(_checked_cells(result.checked), **sections)


def _checked_cells(result: CheckResult) -> list[dict[str, Any]]:
    return [
        _cell(cell)
        | {"known_cases": [each._asdict() for each in result.known_cases[cell.cell]]}
        | _diagnosis(cell, result.diagnoses)
        | ({"fix": shlex.join(result.fix_commands[cell.cell])} if cell.cell in result.fix_commands else {})
        | ({"warnings": result.warnings[cell.cell]} if cell.cell in result.warnings else {})
        | _engine(result.engines.by_cell.get(cell.cell))
        for cell in result.summary.results
    ]


def fix_json(result: FixResult) -> str:
    repair, candidate = result.repair, result.repair.confirmed and result.repair.confirmed.candidate
    kept = [each.label for each in candidate.edits if each.rule == KEEP_FP32] if candidate else []
    sections = {
        "output": result.output and str(result.output),
        "rewrites": result.rewrites,
        "settings": result.settings,
        "fp32_nodes": kept if candidate and candidate.fp16_nodes is not None else None,
        "error": result.error,
        "proof": candidate and candidate.proof.model_dump(exclude={"problem", "error"}),
        "notes": candidate.notes if candidate else [],
        "lookup_tables": candidate.lookup_tables if candidate else {},
        "before": [_cell(each) for each in repair.first.results],
        "partial_rewrites": [] if result.output else [each.model_dump() for each in repair.rewrites],
        "blockers": [
            {"target": each.result and each.result.column} | blocker
            for each in repair.obstacles
            for blocker in blockers_in(each.diagnosis, each.failure)
        ],
        "tried": [{"rule": edit.rule, "node": edit.label, "reason": reason} for edit, reason in repair.tried.items()],
        "suggested_allow": repair.suggested_kinds,
        "is_finished": repair.is_finished,
        "problem": repair.problem,
    }
    return document_text(
        [_cell(each) | {"trtexec": result.trtexec.get(each.column)} for each in result.cells], **sections
    )


def compare_json(result: CompareResult) -> str:
    kept = {"outcome", "message", "reason", "node", "operator", "error", "tolerance", "max_abs", "notes", "outputs"}
    document = {"format": FORMAT, "precision": result.precision} | result.verdict.model_dump(mode="json", include=kept)
    return json.dumps(document, indent=1) + "\n"


def predict_json(result: PredictResult) -> str:
    return json.dumps({"format": FORMAT, "predictions": result.predictions}, indent=1) + "\n"


def bisect_json(result: BisectResult) -> str:
    histories, blames = [_history(each) for each in result.histories], [each._asdict() for each in result.blames]
    return document_text([_cell(cell) for cell in result.results], histories=histories, blame=blames)


def _cell(result: Result) -> dict[str, Any]:
    """Return a cell that has no expectations."""
    return cell_as_json(result, judge(result, ()))


def _diagnosis(cell: Result, diagnoses: Diagnoses) -> dict[str, Any]:
    diagnosis, findings = diagnoses.of(cell), diagnoses.findings_of(cell)
    details = diagnosis.model_dump(mode="json", exclude={"causes"}) | findings.model_dump(mode="json")
    is_diagnosed = cell.cell in diagnoses.by_cell or cell.cell in diagnoses.graph_findings
    blockers = diagnoses.blockers_of(cell)
    return ({"blockers": blockers} if blockers else {}) | ({"diagnosis": details} if is_diagnosed else {})


def _engine(engine: Engine | None) -> dict[str, str | None]:
    values = (engine.trtexec, engine.path, engine.graph) if engine else (None, None, None)
    return {
        key: str(value) if value else None for key, value in zip(("trtexec", "engine", "graph"), values, strict=True)
    }


def _pair(pair: Pair) -> dict[str, Any]:
    model = pair.after.model_dump(mode="json", include={"case", "exporter", "opset", "precision", "gpu"})
    sides = {"before": pair.old, "after": pair.new}
    kept = {"outcome", "stage", "message", "latency"}
    return (
        model
        | {"effect": pair.effect}
        | {key: each.model_dump(mode="json", include=kept) for key, each in sides.items()}
    )


def _grid(grid: PortabilityGrid) -> list[dict[str, Any]]:
    return [
        {"case": grid.case, "version_compatible": grid.version_compatible, "built_on": builder, "loaded_on": loader}
        | grid.verdicts[builder, loader].model_dump(mode="json", include={"outcome", "stage", "message", "error"})
        for builder in grid.columns
        for loader in grid.columns
        if (builder, loader) in grid.verdicts
    ]


def _history(history: History) -> dict[str, Any]:
    broke, fixed = (
        next((each for each in history.transitions if each.kind == kind), None) for kind in ("broke", "fixed")
    )
    return {
        "product": history.product,
        "held": history.held or None,
        **_without_failure("last_good", broke.before if broke else None),
        "first_bad": broke and broke.after.name,
        "last_bad": fixed and fixed.before.name,
        **_without_failure("first_fixed", fixed.after if fixed else None),
        "monotonic": history.is_monotonic,
        "changes": [
            {"kind": each.kind, "before": _step(each.before), "after": _step(each.after), "between": each.between}
            for each in history.transitions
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
