"""The ``--json`` file of `hunt`."""

from __future__ import annotations

import json

from trtmatrix.export.manifest import MODEL
from trtmatrix.store.records import FORMAT
from trtmatrix.workflows.hunt.case_folder import case_folder, reproducer_folder
from trtmatrix.workflows.hunt.command import HuntResult


def hunt_json(result: HuntResult) -> str:
    findings = []
    for each in result.findings:
        case, reproducer = case_folder(result.out, each.name), reproducer_folder(result.out, each.name)
        paths = {"model": str(case / MODEL), "case": str(case), "reproducer": str(reproducer)}
        findings.append(paths | each.model_dump(mode="json", exclude={"cause"}))
    document = {
        "format": FORMAT,
        "findings": findings,
        "limits": [each.model_dump() for each in result.state.limits.values()],
        "seed": result.seed,
        "graphs": [result.first, result.end],
        "counts": result.counts,
    }
    return json.dumps(document, indent=1) + "\n"
