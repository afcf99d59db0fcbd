"""Repairs one export for some targets. `fix` and ``run --fix`` share it."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from trtmatrix.config.entries import Target, setting_words
from trtmatrix.enums import Allow, Reason
from trtmatrix.errors import StoppedError
from trtmatrix.graph.edits import TO_FP16, Edit
from trtmatrix.store.records import Result, Rewrite
from trtmatrix.workflows.fix.search import RepairSearch
from trtmatrix.workflows.fix.trials import Obstacle, Trial, Trials

#: The search uses the samples of the original. This seed gives values that it has not seen.
_FRESH_SEED = 1
#: The search for a kind to suggest may take this many seconds, or as long as the search for a repair took.
_SUGGESTION_SECONDS = 120
_CONVERSION = Rewrite(
    rule=TO_FP16, description="The other nodes compute in FP16. The inputs and outputs keep their types."
)


@dataclass(frozen=True)
class Repair:
    #: The model without edits.
    first: Trial
    #: The repair, with its results on fresh inputs. None if none was found.
    confirmed: Trial | None = None
    #: Of the repair. Without one, those that removed a part of the failure.
    rewrites: Sequence[Rewrite] = ()
    #: What is left, if there is no repair.
    obstacles: Sequence[Obstacle] = ()
    #: Why each edit did not help.
    tried: dict[Edit, str] = field(default_factory=dict)
    #: The rewrites that would help and were not allowed, and whether they would complete a repair.
    not_allowed: Sequence[Rewrite] = ()
    would_be_enough: bool = False
    #: False if the time ran out before the search was done. A repair may then have rewrites that it does not need.
    is_finished: bool = True
    #: Whether a repair worked on the search's inputs, and failed on fresh ones.
    failed_confirmation: bool = False
    #: Without a repair: why the worker could not try some rules, such as a lack of memory.
    problem: str = ""

    @property
    def settings(self) -> dict[str, list[str]]:
        """The builder settings that the repair adds, by the column that it was asked for."""
        added = {}
        for old, new in zip(self.first.targets, (self.confirmed or self.first).targets, strict=True):
            before, after = ({*setting_words(each.settings.changed())} for each in (old, new))
            added[old.column] = sorted(after - before)
        return {column: words for column, words in added.items() if words}

    @property
    def suggested_kinds(self) -> list[Allow]:
        return [kind for kind in Allow if any(each.kind == kind for each in self.not_allowed)]


def search_repair(
    trials: Trials, targets: Sequence[Target], allowed: Collection[Allow], report: Callable[[str], None]
) -> tuple[Repair, Trial | None]:
    """Return what was found, and the trial that works if there is one. Exact rewrites are tried before allowed ones."""
    started, search = time.monotonic(), RepairSearch(trials, targets, report)
    is_found = is_finished = False
    with suppress(StoppedError):
        if Allow.DEQUANTIZE in allowed and not trials.original.is_fp16:
            search.dequantize()
        if is_found := search.run(()) or bool(allowed and search.run(allowed)):
            search.minimize()
        is_finished = True
    if is_found:
        return Repair(search.first, is_finished=is_finished), search.trial

    trial, obstacles = search.furthest
    helpful = _helpful(trial, obstacles)
    tried = {edit: reason for edit, reason in search.tried.items() if edit not in helpful}
    tried = {edit: "the node still fails" for edit in trial.edits if edit not in helpful} | tried
    rewrites = rewrites_of(trial, helpful)
    repair = Repair(search.first, None, rewrites, obstacles, tried, is_finished=is_finished, problem=search.problem)
    if is_finished and len({*allowed}) < len(Allow):
        report("No repair was found. Looking for a kind of change that would help.")
        now = time.monotonic()
        trials.deadline = min(trials.deadline or math.inf, now + max(_SUGGESTION_SECONDS, now - started))
        return _with_suggestion(repair, search, allowed), None
    return repair, None


def confirm(trials: Trials, repair: Repair, trial: Trial) -> Repair:
    """Prove the repair again, on the CPU and on each target, with inputs that the search never used."""
    is_unchanged = trial is repair.first and not trials.original.is_fp16
    fresh = trial if is_unchanged else trials.run(trial.edits, trial.targets, _FRESH_SEED)
    if fresh.results:
        fresh = replace(fresh, results=tuple(map(_more_telling, fresh.results, trial.results)))
    if trials.works(fresh):
        rewrites = [*rewrites_of(fresh, fresh.edits), *[_CONVERSION] * fresh.candidate.is_converted]
        return replace(repair, confirmed=fresh, rewrites=rewrites)
    reason = fresh.candidate.proof.problem or (fresh.candidate.failure and fresh.candidate.failure.message)
    return replace(
        repair,
        obstacles=[Obstacle(fresh.results[each], fresh.verdicts[each]) for each in trials.failing(fresh)],
        tried=dict.fromkeys(trial.edits, f"it fails on fresh inputs{f': {reason}' if reason else ''}"),
        failed_confirmation=True,
    )


def _more_telling(fresh: Result, searched: Result) -> Result:
    """Fresh inputs may give outputs that are within their allowance, and too alike to check. That is no failure."""
    return searched if fresh.target_verdict and fresh.target_verdict.reason == Reason.TOO_SENSITIVE else fresh


def rewrites_of(trial: Trial, edits: Sequence[Edit]) -> list[Rewrite]:
    by_rule: defaultdict[str, list[Edit]] = defaultdict(list)
    for edit in edits:
        by_rule[edit.rule].append(edit)
    return [
        Rewrite(
            rule=name,
            description=trial.candidate.rules[name].description,
            kind=trial.candidate.rules[name].needs,
            nodes=tuple(dict.fromkeys(each.label for each in members)),
            operators=tuple(dict.fromkeys(each.operator for each in members)),
        )
        for name, members in by_rule.items()
    ]


def _with_suggestion(repair: Repair, search: RepairSearch, allowed: Collection[Allow]) -> Repair:
    is_enough = False
    with suppress(StoppedError):
        if is_enough := search.run(tuple(Allow)):
            search.minimize()
    if is_enough:
        rewrites = rewrites_of(search.trial, search.trial.edits)
    else:
        rewrites = rewrites_of(search.furthest[0], _helpful(*search.furthest))
    not_allowed = [each for each in rewrites if each.kind and each.kind not in allowed]
    return replace(repair, not_allowed=not_allowed, would_be_enough=is_enough and bool(not_allowed))


def _helpful(trial: Trial, obstacles: Sequence[Obstacle]) -> list[Edit]:
    """Return the edits after which neither their node nor a node that they added is at fault.

    Of several edits for one node only the last counts, since the node still failed after the others.
    """
    failing = {label for each in obstacles for label in each.labels}
    owners = trial.candidate.owners
    blamed = {edit for label in failing if label in owners for edit in owners[label].lineage}
    last = {(each.output, each.operator, each.parent): each for each in trial.edits}
    return [each for each in last.values() if each.label not in failing and blamed.isdisjoint(each.lineage)]
