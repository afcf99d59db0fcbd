"""Searches for edits that make a model work: applies the rules that fit the nodes at fault, and tries again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby

from trtmatrix.config.entries import Settings, Target
from trtmatrix.enums import Allow, Reason, Stage
from trtmatrix.errors import HostError
from trtmatrix.graph.edits import KEEP_FP32, Edit, Scope
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike
from trtmatrix.workflows.ddmin import ddmin
from trtmatrix.workflows.fix.builder_settings import settings_to_try
from trtmatrix.workflows.fix.records import Request
from trtmatrix.workflows.fix.trials import Edits, Obstacle, Trial, Trials

#: Each node that a diagnosis named was seen to fail. Up to this many such edits are still dropped one by one.
_MOST_DROPPED_SINGLY = 8
_WORKS = len(Stage)


class RepairSearch:
    """`trial` and `furthest` hold what is known so far, also after a method has raised an error."""

    def __init__(self, trials: Trials, targets: Sequence[Target], report: Callable[[str], None]) -> None:
        self._trials, self._report = trials, report
        #: The model without edits.
        self.first = self.trial = trials.run((), targets)
        #: The failing trial that got furthest, and what stopped it.
        self.furthest: tuple[Trial, Sequence[Obstacle]] = self.first, ()
        self.tried: dict[Edit, str] = {}
        #: Why the worker could not try the rules, if that happened. The search may then have missed a repair.
        self.problem = ""
        self._kinds: Collection[Allow] = ()
        #: The edits that are not proposed again in this run.
        self._excluded: set[Edit] = set()
        #: The edits of nodes that no diagnosis named, and those that the simulation of FP16 needs.
        self._guessed: set[Edit] = set()
        self._simulated: set[Edit] = set()

    def run(self, kinds: Collection[Allow]) -> bool:
        """Say whether `trial` works in the end. A later run with more kinds goes on from the furthest trial."""
        self._kinds, self._excluded, self.trial = kinds, set(), self.furthest[0]
        if self._trials.original.is_fp16 and not self.trial.edits:
            self._keep_in_fp32()
        while not self._trials.works(self.trial):
            obstacles = self._trials.obstacles(self.trial)
            if not self.furthest[1] or _progress(self.trial, obstacles) > _progress(*self.furthest):
                self.furthest = self.trial, obstacles
            steps = (self._apply_rules, self._undo_failing, self._guess, self._change_settings, self._undo_last)
            if not any(step(obstacles) for step in steps):
                return False
        return True

    def dequantize(self) -> None:
        """Start from a graph without the refused integer operators that no exact rule fits.

        Their rule also replaces the quantizers around them. Exact rewrites of those would take long, and not help.
        """

        def fitting(labels: set[str], *kinds: Allow) -> Edits:
            request = Request(labels=tuple(sorted(labels)), kinds=kinds, skips_global=True)
            return self._trials.ask((), request).edits if labels else ()

        failing = {label for each in self._trials.obstacles(self.first) for label in each.labels}
        without_exact_rule = failing - {each.label for each in fitting(failing)}
        if (edits := fitting(without_exact_rule, Allow.DEQUANTIZE)) and self._add(edits):
            self.furthest = self.trial, ()

    def minimize(self) -> None:
        """Drop each edit that the repair does not need."""

        def keep_if_working(edits: Iterable[Edit]) -> bool:
            trial = self._trials.run([*edits], self.trial.targets)
            if works := self._trials.works(trial):
                self.trial = trial
            return works

        if {*self.trial.edits} - self._simulated:
            self._report("It works. Dropping the rewrites that are not needed.")
        for rule in dict.fromkeys(each.rule for each in reversed(self.trial.edits)):
            keep_if_working(each for each in self.trial.edits if each.rule != rule or each in self._simulated)
        edits = self.trial.edits
        open_edits = [each for each in edits if each not in self._simulated]
        named = [each for each in open_edits if each not in self._guessed]
        fixed = {*self._simulated, *(named if len(named) > _MOST_DROPPED_SINGLY else ())}
        if optional := tuple(position for position, each in enumerate(edits) if each not in fixed):
            ddmin(
                optional,
                lambda kept: keep_if_working(each for at, each in enumerate(edits) if at in kept or each in fixed),
            )

    def _apply_rules(self, obstacles: Sequence[Obstacle]) -> bool:
        if (
            any(each.result is None and each.failure.reason == Reason.OVERFLOW for each in obstacles)
            and self._keep_in_fp32()
        ):
            return True
        labels = [label for each in obstacles for label in each.labels]
        # The search for wrong numbers names one node at a time. From the second on, its whole operator is suspected.
        repaired = {each.operator for each in self.trial.edits if each.parent is None}
        wrong = [
            node.node for each in obstacles if (node := each.diagnosis.wrong_node) and node.node.operator in repaired
        ]
        repeated = [each.node for each in wrong if each.node not in self.trial.candidate.owners]
        related = [label for each in obstacles for label in each.related_labels]
        scopes: list[tuple[list[str], Scope]] = [(repeated, "operator"), (labels, "nodes"), (related, "nodes")]
        for nodes, scope in scopes:
            while nodes and (edits := self._propose(nodes, scope, self._excluded)):
                self._excluded.update(edits)
                self._guessed.update(each for each in edits if each.label not in labels)
                if self._add(edits):
                    return True
        return False

    def _undo_failing(self, obstacles: Sequence[Obstacle]) -> bool:
        """Take back each edit that added a node at fault, so that the next rule for the same node is tried."""
        owners = self.trial.candidate.owners
        undone = {owners[label]: each for each in obstacles for label in each.labels if label in owners}
        self.tried |= {edit: _failure_of(obstacle) for edit, obstacle in undone.items()}
        return self._undo(undone)

    def _guess(self, obstacles: Sequence[Obstacle]) -> bool:
        """Try each rule on the nodes near those at fault, and then on all nodes. Keep the first that helps."""
        labels = [label for each in obstacles for label in (*each.labels, *each.related_labels)]
        is_located = all(each.labels and each.failure.stage is Stage.PARSE for each in obstacles)
        scopes: list[tuple[Scope, object]] = [("neighbours", labels), ("all", not is_located)]
        for scope in (scope for scope, is_wanted in scopes if is_wanted):
            excluded = set(self._excluded)
            while edits := self._propose(labels, scope, excluded):
                excluded.update(edits)
                trial = self._try(edits)
                if self._is_better(trial):
                    self._guessed.update(edits)
                    self._excluded.update(edits)
                    self.trial = trial
                    return True
        return False

    def _change_settings(self, obstacles: Sequence[Obstacle]) -> bool:
        kept = [each for each in self.trial.edits if each.rule == KEEP_FP32]
        for position in self._trials.failing(self.trial):
            targets, is_changed = list(self.trial.targets), self.trial.targets[position] != self.first.targets[position]
            for settings in () if is_changed else settings_to_try(self.trial.results[position], kept):
                targets[position] = _with_settings(self.first.targets[position], settings)
                self._report(f"Trying {targets[position].column}")
                try:
                    trial = self._trials.run(self.trial.edits, targets)
                except HostError:
                    continue  # At optimization level 5, TensorRT 8.6 sometimes crashes even on the smoke test.
                if position not in self._trials.failing(trial):
                    self.trial = trial
                    return True
        return False

    def _undo_last(self, obstacles: Sequence[Obstacle]) -> bool:
        """The newest rewrites may have caused a failure that names no node."""
        rewrites = [each for each in self.trial.edits if each not in self._simulated]
        if not rewrites or any(each.labels for each in obstacles):
            return False
        last = [each for each in rewrites if each.rule == rewrites[-1].rule]
        self.tried |= dict.fromkeys(last, _failure_of(obstacles[0]))
        return self._undo(last)

    def _keep_in_fp32(self) -> bool:
        edits = [each for each in self._trials.needed_in_fp32(self.trial.edits) if each not in self._excluded]
        self._simulated.update(edits)
        self._excluded.update(edits)
        return bool(edits) and self._add(edits)

    def _propose(self, labels: Collection[str], scope: Scope, excluded: Collection[Edit]) -> Edits:
        proposal = self._trials.propose(self.trial, labels, scope, self._kinds, excluded)
        self.problem = self.problem or proposal.problem
        for edit, reason in proposal.refusals if scope == "nodes" else ():
            self.tried.setdefault(edit, f"it does not apply, since {reason}")
        return proposal.edits

    def _try(self, edits: Sequence[Edit]) -> Trial:
        for rule, group in groupby(edits, lambda each: each.rule):
            first, *others = group
            self._report(f"Trying {rule} on '{first.label}'" + f" and {len(others)} more" * bool(others))
        return self._trials.run([*self.trial.edits, *edits], self.trial.targets)

    def _add(self, edits: Sequence[Edit]) -> bool:
        """Add the edits of each rule that keeps the model's results."""
        trial = self._try(edits)
        if not (problem := trial.candidate.proof.problem):
            self.trial = trial
            return True
        groups = [[*group] for _, group in groupby(edits, lambda each: each.rule)]
        if len(groups) == 1:
            self.tried |= dict.fromkeys(edits, f"it is not equivalent on the CPU: {problem}")
            return False
        return sum(map(self._add, groups)) > 0

    def _undo(self, edits: Collection[Edit]) -> bool:
        if not edits:
            return False
        self._excluded.update(edits)
        kept = [each for each in self.trial.edits if {*each.lineage}.isdisjoint(edits)]
        trial = self._trials.run(kept, self.trial.targets)
        self.trial = self.first if trial.candidate.proof.problem else trial
        return True

    def _is_better(self, trial: Trial) -> bool:
        """It must get to a later stage, or be refused for another node, on some target, and not get worse on any."""
        if trial.candidate.proof.problem:
            return False
        pairs = list(zip(self._stages(self.trial), self._stages(trial), strict=True))
        if any(new != old for old, new in pairs):
            return all(new >= old for old, new in pairs)
        added = {*trial.edits} - {*self.trial.edits}
        return any(
            new.node
            and old.node != new.node
            and not ended_alike(old, new)
            and trial.candidate.owners.get(new.node) not in added
            for old, new in zip(self.trial.verdicts, trial.verdicts, strict=True)
            if new.stage is Stage.PARSE
        )

    def _stages(self, trial: Trial) -> Iterator[int]:
        failing = self._trials.failing(trial)
        for position in range(len(trial.targets)):
            yield -1 if not trial.results else _order(trial.verdicts[position]) if position in failing else _WORKS


def _progress(trial: Trial, obstacles: Sequence[Obstacle]) -> tuple[int, ...]:
    """Best is a trial whose own new nodes work. Then come fewer failing targets, later stages and fewer nodes."""
    is_sound = not any(label in trial.candidate.owners for each in obstacles for label in each.labels)
    stages, nodes = sum(_order(each.failure) for each in obstacles), sum(len(each.labels) for each in obstacles)
    return is_sound, bool(trial.results), -len(obstacles), stages, -nodes, -len(trial.edits)


def _order(verdict: Attempt) -> int:
    return verdict.stage.order if verdict.stage and verdict.outcome.is_conclusive else -1


def _failure_of(obstacle: Obstacle) -> str:
    place = f" on {obstacle.result.column}" if obstacle.result else ""
    return f"what it writes fails too{place}"


def _with_settings(target: Target, settings: Settings) -> Target:
    return target.model_copy(update={"settings": target.settings.overlaid(settings)})
