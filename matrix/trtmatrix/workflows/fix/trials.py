"""Has the ONNX worker write candidates, and runs them on the targets. Each candidate is tried once."""

from __future__ import annotations

import itertools
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trtmatrix.config.entries import Target
from trtmatrix.enums import Allow, Outcome, Stage
from trtmatrix.environments.connection import WorkerReply
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import TASK_SECONDS
from trtmatrix.graph.edits import Edit, Scope
from trtmatrix.session import Session
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.diagnosis.cell import diagnose_cell
from trtmatrix.workflows.diagnosis.records import Diagnosis, has_wrong_numbers, is_blocked
from trtmatrix.workflows.fix import tasks
from trtmatrix.workflows.fix.records import Candidate, Original, Proposal, Request

#: A candidate is as large as the model, so the files of only this many are kept.
_FOLDERS_KEPT = 3

Edits = tuple[Edit, ...]


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    #: With the builder settings that the search has added.
    targets: tuple[Target, ...]
    #: One for each target. Empty if the candidate failed on the CPU.
    results: tuple[Result, ...]

    @property
    def edits(self) -> Edits:
        return self.candidate.edits

    @property
    def verdicts(self) -> list[Attempt]:
        return [each.target_verdict or each.verdict for each in self.results]


@dataclass(frozen=True)
class Obstacle:
    """A failure that is left, on one target or on any."""

    #: None if the graph itself fails.
    result: Result | None
    failure: Attempt
    diagnosis: Diagnosis = field(default_factory=Diagnosis)

    @property
    def labels(self) -> list[str]:
        """The nodes at fault."""
        nodes = [node for cause in self.diagnosis.causes for node in cause.nodes]
        nodes += [self.diagnosis.wrong_node.node] if self.diagnosis.wrong_node else []
        return [each.node for each in nodes] or list(filter(None, [self.failure.node]))

    @property
    def related_labels(self) -> list[str]:
        """The nodes that the failure needs too, or that hold a node at fault."""
        causes, wrong = self.diagnosis.causes, self.diagnosis.wrong_node
        others = [*(node for cause in causes for node in cause.together_with), *(wrong.together_with if wrong else ())]
        holders = [node.inside for cause in causes for node in cause.nodes if node.inside]
        return [*holders, *(each.node for each in others)]


class Trials:
    """Its methods raise StoppedError after `deadline`, a time of `time.monotonic`, and may raise HostError."""

    def __init__(self, session: Session, original: Original, scratch: Path, deadline: float | None = None) -> None:
        self.session, self.original, self.deadline = session, original, deadline
        self._folders = (scratch / str(number) for number in itertools.count())
        self._candidates: dict[tuple[Edits, int], Candidate] = {}
        self._exports: dict[tuple[Edits, int], Export] = {}
        self._trials: dict[object, Trial] = {}
        self._obstacles: dict[tuple[Trial, int], Obstacle] = {}
        #: The positions of the targets on which the numbers of some candidate could be checked.
        self._checkable: set[int] = set()

    def run(self, edits: Sequence[Edit], targets: Sequence[Target], seed: int = 0) -> Trial:
        """With a `seed`, the inputs have values that no other seed gives."""
        edits = tuple(edits)
        key = edits, seed, *(each.column for each in targets)
        if key not in self._trials:
            candidate = self._candidates.get((edits, seed)) or self._build(edits, seed)
            is_usable = candidate.finalized and not (candidate.proof.problem or candidate.failure)
            export = self.export(edits, seed) if is_usable else None
            results = self.session.map(lambda each: self._run_cell(export, each), targets) if export else ()
            trial = self._trials[key] = Trial(candidate, tuple(targets), tuple(results))
            checked = (each.stage is Stage.COMPARE and each.outcome is not Outcome.RAN for each in trial.verdicts)
            self._checkable.update(itertools.compress(itertools.count(), checked))
        return self._trials[key]

    def failing(self, trial: Trial) -> list[int]:
        """Return the positions of the targets that it does not work on.

        Numbers that cannot be checked do not count as a repair where those of another candidate could be.
        """
        return [
            position
            for position, verdict in enumerate(trial.verdicts)
            if not verdict.outcome.is_success or (position in self._checkable and verdict.outcome is not Outcome.PASS)
        ]

    def works(self, trial: Trial) -> bool:
        return bool(trial.results) and not self.failing(trial)

    def obstacles(self, trial: Trial) -> list[Obstacle]:
        if failure := trial.candidate.failure:
            return [Obstacle(None, failure)]
        for position in self.failing(trial):
            if (trial, position) not in self._obstacles:
                self._obstacles[trial, position] = self._diagnose(trial, position)
        return [self._obstacles[trial, position] for position in self.failing(trial)]

    def export(self, edits: Edits, seed: int = 0) -> Export:
        """Return the export of a candidate that targets can be given. Its files last until others are written."""
        if (edits, seed) not in self._exports:
            self._build(edits, seed)
        if (edits, seed) not in self._exports:
            raise HostError("a candidate could not be written a second time", advice="Run the command again.")
        self._exports[edits, seed] = self._exports.pop((edits, seed))
        return self._exports[edits, seed]

    def propose(
        self, trial: Trial, labels: Collection[str], scope: Scope, kinds: Collection[Allow], excluded: Collection[Edit]
    ) -> Proposal:
        failures = [trial.candidate.failure] if trial.candidate.failure else trial.verdicts
        request = Request(
            labels=tuple(trial.candidate.former_labels.get(each, each) for each in labels),
            scope=scope,
            kinds=tuple(kinds),
            excluded=tuple(excluded),
            prefers_fp32=any(
                each.outcome.is_failure and each.stage in (Stage.VERIFY, Stage.COMPARE) for each in failures
            ),
        )
        return self.ask(trial.edits, request)

    def ask(self, edits: Edits, request: Request) -> Proposal:
        reply = self._call(tasks.propose, edits, request=request.model_dump(mode="json"))
        return Proposal(**reply.value) if reply.ending == "reply" else Proposal(problem=reply.message)

    def needed_in_fp32(self, edits: Edits) -> Edits:
        (folder := next(self._folders)).mkdir()
        reply = self._call(tasks.choose_fp32_nodes, edits, folder=str(folder))
        shutil.rmtree(folder, ignore_errors=True)
        return tuple(Edit(**each) for each in reply.value or ())

    def _build(self, edits: Edits, seed: int) -> Candidate:
        original = self.original.export
        if not (edits or seed or self.original.is_fp16):
            verdict = original.manifest.facts.verdict
            finalized = original.manifest.model_dump() if original.manifest.workload else None
            candidate = Candidate(failure=verdict if verdict.is_models_fault else None, finalized=finalized)
            self._candidates[edits, seed], self._exports[edits, seed] = candidate, original
            return candidate
        (folder := next(self._folders)).mkdir()
        for is_varied in (True, False):  # Odd sizes or values can crash a reference runtime.
            reply = self._call(tasks.build_candidate, edits, folder=str(folder), seed=seed, is_varied=is_varied)
            if reply.ending in ("reply", "exception") and not reply.out_of_memory:
                break
        failed = {"edits": edits, "proof": {"problem": f"it could not be proved: {reply.message}"}}
        candidate = Candidate(**reply.value or failed)
        self._candidates[edits, seed] = self._candidates[candidate.edits, seed] = candidate
        if candidate.finalized:
            self._exports[candidate.edits, seed] = Export(folder, candidate.finalized.manifest(original.label))
            self._exports[edits, seed] = self._exports[candidate.edits, seed]
        self._remove_old_files(folder.parent)
        return candidate

    def _remove_old_files(self, scratch: Path) -> None:
        folders = [each.folder for each in self._exports.values() if each.folder.parent == scratch]
        kept = list(dict.fromkeys(reversed(folders)))[:_FOLDERS_KEPT]
        self._exports = {
            key: each for key, each in self._exports.items() if each.folder in kept or each.folder not in folders
        }
        for folder in {*scratch.iterdir()} - {*kept}:
            shutil.rmtree(folder, ignore_errors=True)

    def _call(self, function: Callable[..., object], edits: Edits, **arguments: Any) -> WorkerReply:
        self._check_time()
        arguments |= {"original": self.original.model_dump(mode="json"), "edits": [each.model_dump() for each in edits]}
        subject = self.original.export.label.title
        with self.session.control.working_on(subject), self.session.export_service.onnx_worker() as worker:
            reply = worker.call(function, TASK_SECONDS, **arguments)
            reply.message = worker.scrub(reply.message)
        if reply.ending == "lost":
            raise HostError(reply.message, advice="Run the command again.", log=reply.log)
        return reply

    def _run_cell(self, export: Export, target: Target) -> Result:
        self._check_time()
        result = self.session.run(export, target, lenient=True)
        if (verdict := result.target_verdict or result.verdict).outcome is Outcome.ERROR:
            raise HostError(f"{target.column}: {verdict.message}", advice=verdict.advice)
        return result

    def _diagnose(self, trial: Trial, position: int) -> Obstacle:
        result, failure, target = trial.results[position], trial.verdicts[position], trial.targets[position]
        if failure.is_out_of_memory or not (is_blocked(failure) or has_wrong_numbers(failure)):
            return Obstacle(result, failure)
        self._check_time()
        with self.session.control.working_on(
            f"{result.title} on {result.column}, diagnosis", "looking for the nodes at fault"
        ):
            diagnosis = diagnose_cell(self.session, self.export(trial.edits), target, failure, self.deadline)
        return Obstacle(result, failure, diagnosis)

    def _check_time(self) -> None:
        self.session.control.check()
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise StoppedError
