"""Diagnoses one failed cell: which sizes fail, and then which nodes."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from trtmatrix import tempfiles
from trtmatrix.config.entries import Target
from trtmatrix.enums import Stage
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.session import Session
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike
from trtmatrix.workflows.diagnosis.blockers import BlockerSearch
from trtmatrix.workflows.diagnosis.records import Diagnosis, has_wrong_numbers, is_blocked
from trtmatrix.workflows.diagnosis.sizes import describe_sizes, distinct_sizes
from trtmatrix.workflows.diagnosis.trials import SubgraphTrials, TargetRuns
from trtmatrix.workflows.diagnosis.wrong_node import WrongNodeSearch

#: A diagnosis may take this many seconds, or this multiple of the cell's own time if that is longer.
_SECONDS, _MULTIPLE = 300, 20


def diagnose_cell(
    session: Session, export: Export, target: Target, failure: Attempt, latest: float | None = None
) -> Diagnosis:
    """Return what was found, also if the time runs out or the host fails. It ends by `latest`, a monotonic time."""
    deadline = time.monotonic() + max(_SECONDS, _MULTIPLE * sum(failure.seconds.values()))
    deadline = min(deadline, latest or deadline)
    found: dict[str, Any] = {"limits": []}
    try:
        with tempfiles.scratch() as scratch:
            _search(TargetRuns(session, target, deadline), export, failure, scratch, found)
    except (StoppedError, HostError) as error:
        cause = str(error) if isinstance(error, HostError) else "its time ran out, or the run was stopped"
        found["limits"].append(f"The diagnosis is incomplete: {cause}.")
        found["is_finished"] = False
    return Diagnosis(**found)


def _search(runs: TargetRuns, export: Export, failure: Attempt, scratch: Path, found: dict[str, Any]) -> None:
    """Fill `found` with the fields of a `Diagnosis`."""
    sizes = distinct_sizes(export)
    depends_on_sizes = len(sizes) > 1 and failure.stage is not Stage.PARSE
    verdicts = {number: runs.run(export.at_sample(number)) for number in sizes} if depends_on_sizes else {}
    failing = [number for number in sizes if not verdicts or ended_alike(verdicts[number], failure)]
    # With fixed sizes, all shape arithmetic becomes constants, so fewer nodes are blamed.
    at_one_size = export.at_sample(failing[0]) if failing else export
    trials = SubgraphTrials(runs, at_one_size, scratch, with_reference=has_wrong_numbers(failure))
    found["sizes"] = describe_sizes(failure, verdicts, sizes, trials.index.inputs)

    if is_blocked(failure):
        blockers = BlockerSearch(trials)
        try:
            blockers.run(failure)
        finally:
            found |= {"causes": blockers.causes, "unchecked": blockers.unchecked}
            found["limits"] += blockers.limits
    elif has_wrong_numbers(failure):
        search = WrongNodeSearch(trials, failure)
        try:
            search.run()
        finally:
            found["wrong_node"] = search.found
        if search.found is None:
            found["limits"].append("No part of the graph gave the wrong numbers twice, so no node is named.")
