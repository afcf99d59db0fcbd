"""The workflow of `upgrade`: what changes for a user's models between two targets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Target
from trtmatrix.enums import ExitCode, Outcome, Stage
from trtmatrix.errors import InputError
from trtmatrix.knowledge.changes import Change
from trtmatrix.knowledge.upgrade import Effect, Pair, compare_targets
from trtmatrix.runner.matrix import Summary
from trtmatrix.session import Session
from trtmatrix.workflows.check import CheckResult, check
from trtmatrix.workflows.load_model import FileOptions
from trtmatrix.workflows.run import RunResult
from trtmatrix.workflows.selection import TargetOptions

_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Gap:
    """One reason why the answer is incomplete. Its names are apart from its text, since formats must quote them."""

    #: A sentence, with ``{}`` where the names go.
    text: str
    names: Sequence[str] = ()

    def sentence(self, quote: Callable[[str], str] = str) -> str:
        names = list(dict.fromkeys(self.names))
        rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        return self.text.format(", ".join(map(quote, names[:_NAMES_SHOWN])) + rest)

    def __str__(self) -> str:
        return self.sentence()


@dataclass(frozen=True, repr=False)
class UpgradeResult(RunResult):
    """The result of an upgrade. `exit_code`, `ok`, `problems`, `effects`, `conclusion` and `to_frame` are public."""

    #: The check of the models on both targets.
    checked: CheckResult
    old: Target
    new: Target
    pairs: Sequence[Pair]
    #: Why the answer is incomplete. Empty if it is complete.
    gaps: Sequence[Gap]

    @property
    def changes(self) -> list[Change]:
        return [change for pair in self.pairs if (change := pair.change)]

    @property
    def effects(self) -> dict[str, list[str]]:
        """The names of the models with each effect, such as ``effects["breaks"]``."""
        return {
            effect.value: list(dict.fromkeys(pair.after.title for pair in self.pairs if pair.effect is effect))
            for effect in Effect
        }

    @property
    def conclusion(self) -> str:
        """The answer in one line. It holds no name, so it is safe in any format."""
        counts = Counter(pair.effect for pair in self.pairs)
        if broken := counts[Effect.BREAKS]:
            lead = f"{broken} of {len(self.pairs)} break{'s' * (broken == 1)}"
        elif not any(pair.is_compared for pair in self.pairs):
            return "Cannot tell: nothing could be compared."
        elif self.gaps:
            lead = "No breakage found, but the check is incomplete"
        elif any(pair.new.outcome in (Outcome.BUILT, Outcome.RAN) for pair in self.pairs):
            lead = "No breakage found, but not all numbers were checked"
        else:
            lead = "Nothing breaks"
        failing = counts[Effect.FAILS_ON_BOTH] + counts[Effect.DIFFERENT]
        is_timed = any(pair.is_timed for pair in self.pairs)
        speed = f"Slower: {counts[Effect.SLOWER]}" if is_timed else "Speed was not compared"
        unchecked = sum(pair.effect is Effect.FIXED and pair.new.outcome is not Outcome.PASS for pair in self.pairs)
        fixed = f"{counts[Effect.FIXED]}" + f" ({unchecked} with numbers not checked)" * bool(unchecked)
        return f"{lead}. Fixed: {fixed}. Failing on both: {failing}. {speed}."

    def __repr__(self) -> str:
        """Show what is not well, so that ``assert result.ok, result`` names the cause."""
        shown = [pair for pair in self.pairs if pair.effect not in (Effect.HOLDS, Effect.UNCHECKED)][:20]
        lines = [f"{pair.after.title}: {pair.effect}: {pair.transition} {pair.new.message}".strip() for pair in shown]
        heading = f"UpgradeResult(exit_code={self.exit_code:d}): {self.conclusion}"
        return "\n  ".join([heading, *self.problems, *lines, *map(str, self.gaps)])


def upgrade(
    session: Session,
    paths: Sequence[Path],
    file_options: FileOptions,
    names: tuple[str, str],
    target_options: TargetOptions,
    out: Path,
    *,
    require: Stage = Stage.COMPARE,
    fresh: bool = False,
    with_diagnosis: bool = True,
    latency: bool = False,
    reports: Sequence[Path | None] = (),
) -> UpgradeResult:
    """`names` are the old target and the new one. `target_options` apply to both. `reports` are as for `check`."""
    old = _only_target(session.catalog, "--from", names[0], target_options)
    new = _only_target(session.catalog, "--to", names[1], target_options)
    if old.name == new.name:
        raise InputError(f"--from and --to both name {old.name}. Name two different targets.")
    checked = check(
        session,
        paths,
        file_options,
        replace(target_options, names=[old.name, new.name]),
        out,
        require=require,
        fresh=fresh or latency,  # A timing from another day says little about today's.
        with_diagnosis=with_diagnosis,
        latency=latency,
        reports=reports,
    )
    return judge_upgrade(checked, old, new)


def judge_upgrade(checked: CheckResult, old: Target, new: Target) -> UpgradeResult:
    summary = checked.summary
    pairs = compare_targets(*([each for each in summary.results if each.target == side.name] for side in (old, new)))
    gaps = list(_gaps(summary, pairs, checked.models))
    if checked.problems:
        exit_code = ExitCode.USAGE
    elif any(pair.effect is Effect.BREAKS for pair in pairs):
        exit_code = ExitCode.UNEXPECTED
    else:
        exit_code = ExitCode.INCOMPLETE if gaps else ExitCode.OK
    return UpgradeResult(summary, exit_code, checked.problems, checked, old, new, pairs, gaps)


def _only_target(catalog: Catalog, option: str, name: str, options: TargetOptions) -> Target:
    if len(set(options.frontends or ())) > 1:
        raise InputError("An upgrade takes one --frontend, which applies to both targets.")
    first, *others = replace(options, names=[name]).select(catalog, ())
    if others:
        raise InputError(f"{option} '{name}' matches {len(others) + 1} targets, such as {first.name}. Name one.")
    return first


def _gaps(summary: Summary, pairs: Sequence[Pair], models: Sequence[str]) -> Iterator[Gap]:
    """A gate must not open on what was not tested, so one target that falls short makes the answer incomplete."""
    required = summary.plan.require
    if summary.undone:
        yield Gap("The run was stopped before every model was compared.")
    reached = {each.target.column: each.observed.reach for each in summary.columns if each.observed}
    if short := [name for name, reach in reached.items() if reach and reach.order < required.order]:
        advice = "`--require build` accepts engines that are only built."
        yield Gap(f"This host cannot reach the required stage, {required}, with {{}}. {advice}", short)
    compared = {pair.after.case for pair in pairs if pair.is_compared}
    # An exporter that lacks an opset skips it for both targets, which leaves nothing open.
    unknown = {
        pair.after.case
        for pair in pairs
        if pair.effect is Effect.UNKNOWN and (pair.after.attempts or pair.new.outcome is not Outcome.SKIPPED)
    }
    if missing := [name for name in models if name in unknown or name not in compared]:
        yield Gap("Not compared: {}.", missing)
    can_run = required.order > Stage.BUILD.order and not short
    if can_run and (built := [pair.after.case for pair in pairs if pair.new.outcome is Outcome.BUILT]):
        yield Gap("Built, but not run: {}.", built)
