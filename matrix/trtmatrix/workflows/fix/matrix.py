"""The second part of ``run --fix``: looks for a repair of each cell that failed on its target, and stores it."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace

from trtmatrix import tempfiles
from trtmatrix.config.entries import Target
from trtmatrix.enums import Allow
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.files import code_digest
from trtmatrix.runner.matrix import Summary
from trtmatrix.session import Session
from trtmatrix.store.records import Result, StoredRepair
from trtmatrix.store.store import Store
from trtmatrix.workflows.fix.records import Original
from trtmatrix.workflows.fix.repair import confirm, search_repair
from trtmatrix.workflows.fix.trials import Trials

#: The search for one cell may take this many seconds, or this multiple of the cell's own time if that is longer.
_SECONDS, _MULTIPLE = 120, 40


def repair_failures(session: Session, summary: Summary, store: Store) -> Summary:
    """Store each such cell again, with its repair. A cell that today's rules have been tried on is left as it is."""
    code = code_digest("graph/rewrites/*.py", "workflows/fix/*.py")
    exports = {export.label: export for export in summary.exports if export.manifest.workload}
    targets = {target.column: target for target in summary.plan.targets}
    wanted = [
        each
        for each in summary.results
        if is_repairable(each)
        and each.model_id in exports
        and not (each.reused and each.repair and each.repair.code == code)
    ]
    if not wanted or session.control.stopped:
        return summary
    writer, done = store.begin(profile=summary.plan.profile, resumes=summary.run), dict[object, Result]()

    def repair_and_store(cell: Result) -> None:
        try:
            if session.column(targets[cell.column]).gpu != cell.gpu:  # Single cells run on one kind of GPU only.
                return
            repair = _repair_cell(session, exports[cell.model_id], targets[cell.column], cell, code)
        except HostError as error:
            session.listener.note(f"No repair was tried for {cell.title} on {cell.column}: {error}", is_warning=True)
            return
        done[cell.cell] = cell.model_copy(update={"repair": repair})
        writer.add(done[cell.cell].model_copy(update={"run": writer.header.id}))
        found = ", ".join([*(each.rule for each in repair.rewrites), *repair.settings]) or "no repair"
        session.listener.progress(f"[{len(done)}/{len(wanted)}] {cell.title} on {cell.column}: {found}")

    try:
        with suppress(StoppedError):
            session.map(repair_and_store, wanted)
    finally:
        writer.finish(undone=len(wanted) - len(done))
    undone = len(wanted) - len(done) if session.control.stopped else 0
    return replace(
        summary, results=[done.get(each.cell, each) for each in summary.results], undone=summary.undone + undone
    )


def is_repairable(result: Result) -> bool:
    """A wrong export is the exporter's fault, and a repair would only keep its wrong results."""
    verdict = result.target_verdict
    return verdict is not None and verdict is result.verdict and verdict.outcome.is_failure and not result.flaky


def _repair_cell(session: Session, export: Export, target: Target, cell: Result, code: str) -> StoredRepair:
    """Every kind of change is allowed, and the stored rewrites say which kinds they are."""
    deadline = time.monotonic() + max(_SECONDS, _MULTIPLE * min(sum(cell.verdict.seconds.values()), _SECONDS))
    with tempfiles.scratch() as scratch:
        trials = Trials(session, Original.of(export), scratch, deadline)
        repair, found = search_repair(trials, [target], tuple(Allow), lambda line: None)
        session.control.check()
        trials.deadline = None
        repair = confirm(trials, repair, found) if found else repair
    settings = tuple(repair.settings.get(target.column, ()))
    if repair.confirmed is None or not (repair.rewrites or settings):
        return StoredRepair(code=code)
    proof = repair.confirmed.candidate.proof
    return StoredRepair(
        verdict=repair.confirmed.verdicts[0].model_copy(update={"log": "", "outputs": ()}),
        rewrites=tuple(repair.rewrites),
        settings=settings,
        error=proof.error,
        unproved=proof.unproved,
        code=code,
    )
