"""Diagnoses the results of a check, and caches what it finds."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from trtmatrix.enums import Outcome, Stage
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import StagedSource
from trtmatrix.files import code_digest, digest, write_atomically
from trtmatrix.runner.matrix import Summary
from trtmatrix.session import Session
from trtmatrix.store.records import CellId, ModelId, Result
from trtmatrix.verdict.attempt import Attempt, Record
from trtmatrix.verdict.comparison import failure_signature
from trtmatrix.workflows.diagnosis.records import Diagnosis, GraphFindings, is_blocked

Found = TypeVar("Found", bound=Record)


@dataclass(frozen=True)
class Diagnoses:
    by_cell: Mapping[CellId, Diagnosis] = field(default_factory=dict)
    #: The same for each target of a model.
    graph_findings: Mapping[CellId, GraphFindings] = field(default_factory=dict)

    def of(self, result: Result) -> Diagnosis:
        return self.by_cell.get(result.cell) or Diagnosis()

    def findings_of(self, result: Result) -> GraphFindings:
        return self.graph_findings.get(result.cell) or GraphFindings()

    def blockers_of(self, result: Result) -> list[dict[str, Any]]:
        """Return each node at fault as JSON. A failure that was not diagnosed gives the node that its verdict names."""
        verdicts = [result.export and result.export.verdict, result.target_verdict]
        own, targets = (each if each and each.outcome.is_failure else None for each in verdicts)
        return [*([_blocker(own)] if own else []), *blockers_in(self.of(result), targets)]


def blockers_in(diagnosis: Diagnosis, failure: Attempt | None) -> list[dict[str, Any]]:
    blockers = []
    for cause in diagnosis.causes:
        blocker = _blocker(cause.failure) | cause.model_dump(include={"explanation", "together_with", "guessed_tensor"})
        blockers += [blocker | node.model_dump() for node in cause.nodes] or [blocker]
    if wrong := diagnosis.wrong_node:
        blockers.append({"stage": Stage.COMPARE, "message": wrong.message} | wrong.node.model_dump())
    elif failure and not diagnosis.causes:
        blockers.append(_blocker(failure))
    return blockers


def _blocker(failure: Attempt) -> dict[str, Any]:
    return failure.model_dump(mode="json", include={"node", "operator", "message", "stage"})


def diagnose(session: Session, summary: Summary) -> Diagnoses:
    """A diagnosis explains a verdict, and never changes one."""
    sources = {source.label: source for source in summary.plan.model_sources}
    targets = {target.column: target for target in summary.plan.targets}
    results = [each for each in summary.results if each.attempts and not session.control.stopped]
    failed = [each for each in results if _can_be_diagnosed(each)]
    blocked = {each.model_id for each in failed if is_blocked(each.attempts[each.chosen])}
    examined = {each.model_id: None for each in results if each.precision == "fp16" or each.model_id in blocked}

    def export_of(model: ModelId) -> Export | None:
        with suppress(StoppedError, HostError):
            export = session.export(source := sources[model])
            if export.manifest.workload and not export.workload.samples and isinstance(source, StagedSource):
                whole = source.make(session.export_service)  # A subgraph needs the values that flow into it.
                export = whole if whole.manifest.workload else export
            return export if export.manifest.workload else None
        return None

    def of_cell(result: Result) -> Diagnosis | None:
        from trtmatrix.workflows.diagnosis.cell import diagnose_cell

        def find() -> tuple[Diagnosis | None, bool]:
            export = export_of(result.model_id)
            found = diagnose_cell(session, export, targets[result.column], failure) if export else None
            return found, bool(found and found.is_finished)

        failure = result.attempts[result.chosen]
        subject = f"{result.title} on {result.column}"
        key = [result.key, result.column, failure_signature(failure)]
        return cached(session, Diagnosis, key, subject, find, reuse=summary.plan.reuse and bool(result.key))

    def of_model(model: ModelId) -> GraphFindings | None:
        from trtmatrix.workflows.diagnosis.graph_findings import find_in_graph

        def find() -> tuple[GraphFindings | None, bool]:
            with suppress(HostError, StoppedError):
                if export:
                    return find_in_graph(export, session.export_service, with_shapes=model in blocked), True
            return None, False

        export = export_of(model)
        key = [export and export.fingerprint, model in blocked]
        return cached(session, GraphFindings, key, model.title, find, reuse=summary.plan.reuse)

    by_model = dict(zip(examined, session.map(of_model, examined), strict=True))
    by_cell = zip(failed, session.map(of_cell, failed), strict=True)
    return Diagnoses(
        {result.cell: found for result, found in by_cell if found},
        {result.cell: findings for result in results if (findings := by_model.get(result.model_id))},
    )


def _can_be_diagnosed(result: Result) -> bool:
    """A hang is left out, since each subgraph that hangs would take the whole time limit."""
    verdict = result.attempts[result.chosen]
    is_failure = verdict.outcome in (Outcome.FAIL, Outcome.CRASH)
    return is_failure and not (verdict.is_models_fault or verdict.is_out_of_memory or result.flaky)


def cached(
    session: Session,
    kind: type[Found],
    key: object,
    subject: str,
    find: Callable[[], tuple[Found | None, bool]],
    *,
    reuse: bool,
) -> Found | None:
    """`find` also says whether its answer may be kept."""
    code = code_digest("workflows/diagnosis/*.py", "knowledge/explanations.*", "sources/*.py")
    folder = session.export_service.cache.root / f"diagnosis-{digest(key, code, session.export_service.code)}"
    file = folder / "diagnosis.json"
    with suppress(OSError, ValueError):
        if reuse:
            known = kind.model_validate_json(file.read_bytes())
            os.utime(folder)  # `trtmatrix clean` goes by this.
            return known
    with session.control.working_on(f"{subject}, diagnosis", "looking for the nodes at fault"):
        found, may_keep = find()
    with suppress(OSError):
        if found and may_keep:
            write_atomically(file, found.model_dump_json())
    return found
