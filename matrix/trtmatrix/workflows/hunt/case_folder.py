"""Writes a finding as a case folder and as a reproducer."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from trtmatrix.config.case import CaseFile
from trtmatrix.config.entries import Target
from trtmatrix.export.cache import ExportCache
from trtmatrix.export.manifest import MODEL, Export
from trtmatrix.export.reference_cache import ReferenceCache
from trtmatrix.graph.files import save_samples
from trtmatrix.session import Session
from trtmatrix.store.records import Result
from trtmatrix.workflows.hunt.records import Finding
from trtmatrix.workflows.new import file_model_text
from trtmatrix.workflows.record.case_editor import as_toml
from trtmatrix.workflows.record.expectations import known_releases, record
from trtmatrix.workflows.repro.bundle import write_bundle


def case_folder(out: Path, name: str) -> Path:
    return out / "cases" / name


def reproducer_folder(out: Path, name: str) -> Path:
    return out / "reproducers" / name


def write_finding(
    session: Session, out: Path, finding: Finding, export: Export, target: Target, results: Sequence[Result]
) -> None:
    """`results` are those of the reduced graph on each target."""
    case, reproducer = case_folder(out, finding.name), reproducer_folder(out, finding.name)
    for folder in (case, reproducer):  # A hunt that was killed may have left them.
        shutil.rmtree(folder, ignore_errors=True)
    failed = next(each for each in results if each.column == target.column)
    write_bundle(reproducer, export, target, failed, results, session.catalog, ReferenceCache(session.export_service))
    with ExportCache(case.absolute().parent).draft() as draft:
        shutil.copyfile(export.model, draft / MODEL)
        samples = list(export.inputs())
        files = [file.name for file in save_samples(samples, draft / "inputs")]
        (draft / "model.py").write_text(file_model_text(files, samples[0]), encoding="utf-8")
        (draft / "case.toml").write_text(_case_text(session, finding, export, results), encoding="utf-8")
        draft.rename(case)


def _case_text(session: Session, finding: Finding, export: Export, results: Sequence[Result]) -> str:
    symptom = "gives wrong outputs" if finding.silent else f"fails at {finding.stage}"
    workload = export.workload
    keys = {
        "title": f"{', '.join(finding.operators)} {symptom}",
        "description": f"Reduced from graph {finding.number} of `trtmatrix hunt --seed {finding.seed}`.",
        "kind": "onnx",
        "opset": export.manifest.facts.opset,
        **({} if workload.precision == "fp32" else {"precision": workload.precision}),
        "triggers": list(workload.operators),
        "timeout": workload.longest_timeout,
    }
    # A column's own settings, such as tactic sources that a host lacks, must not keep its failure out of the file.
    plain = [each.model_copy(update={"settings": {}, "precision": workload.precision}) for each in results]
    expectations = record(CaseFile.model_validate(keys), plain, known_releases(session.catalog, plain)).added
    return f"{tomlkit.dumps(keys)}\n{as_toml(expectations)}"
