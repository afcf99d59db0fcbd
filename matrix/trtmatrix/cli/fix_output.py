"""What `fix` prints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rich.console import Console

from trtmatrix.cli import engine_output, model_output, run_output
from trtmatrix.cli.console import STYLES, count, say, short_verdict
from trtmatrix.enums import ExitCode, Outcome
from trtmatrix.formats.diagnosis_text import some
from trtmatrix.graph.edits import KEEP_FP32, TO_FP16
from trtmatrix.knowledge.explanations import manual_repair
from trtmatrix.store.records import Rewrite
from trtmatrix.workflows.fix.command import FixResult
from trtmatrix.workflows.fix.records import Proof
from trtmatrix.workflows.fix.repair import Repair
from trtmatrix.workflows.fix.trials import Obstacle, Trial

_FP32_NODES_NAMED = 40
_ATTEMPTS_SHOWN = 12


def print_result(console: Console, result: FixResult) -> None:
    repair, label = result.repair, result.original.label
    say(console, f"{label.title} ({label.precision})", "bold")
    if label.precision != "fp16":  # Those notes are about the conversion that `check` makes.
        model_output.print_export_notes(console, result.original.manifest.facts)
    if failure := repair.first.candidate.failure:
        say(console, f"  Before, on any release: {failure.message}", "red")
    for cell, verdict in zip(repair.first.results, repair.first.verdicts, strict=True):
        if verdict.outcome.is_failure:
            say(console, f"  Before, on {cell.column}: {short_verdict(verdict)}: {verdict.message}", "red")
    if repair.confirmed:
        _print_repair(console, result, repair.confirmed)
    else:
        _print_failure(console, result)
    run_output.print_host_errors(console, result.unusable)


def _print_repair(console: Console, result: FixResult, trial: Trial) -> None:
    candidate, rewrites = trial.candidate, result.repair.rewrites
    _print_rewrites(console, "Changed:", [each for each in rewrites if each.rule not in (KEEP_FP32, TO_FP16)])
    if candidate.fp16_nodes is not None:
        kept = [f"'{each.label}' ({each.operator})" for each in trial.edits if each.rule == KEEP_FP32]
        named = f": {some(kept, _FP32_NODES_NAMED)}" if kept else ""
        say(console, f"  In FP16: {count(candidate.fp16_nodes, 'node')}. Kept in FP32: {len(kept) or 'none'}{named}.")
        if result.has_generated_inputs:
            say(
                console,
                "  That choice rests on generated inputs. Real ones may overflow elsewhere: see --inputs.",
                "yellow",
            )
    for note in candidate.notes:
        say(console, f"  {note}", "yellow")
    for column, words in result.settings.items():
        say(console, f"  On {column}, it works only with the builder setting {', '.join(words)}.", "yellow")
    if not (rewrites or result.settings):
        say(console, "  Nothing failed, so nothing was changed.")
    _print_proof(console, candidate.proof)
    for cell, verdict in zip(trial.results, trial.verdicts, strict=True):
        cause = cell.observed.limit or verdict.message
        unchecked = "" if verdict.outcome is Outcome.PASS else f". The engine's numbers were not checked: {cause}"
        say(console, f"  Now, on {cell.column}: {short_verdict(verdict)}{unchecked}", STYLES[verdict.outcome])
    engine_output.print_commands(console, result.trtexec.items())
    if not result.repair.is_finished:
        say(console, "The time ran out, so the file may have rewrites that it does not need.", "yellow")
    is_whole = result.exit_code is ExitCode.OK
    limit = "" if is_whole else f" It is not proved up to the required stage, {result.require}, on every target."
    say(console, f"Wrote {result.output}.{limit}", "bold green" if is_whole else "bold yellow")


def _print_proof(console: Console, proof: Proof) -> None:
    if proof.samples:
        samples = f"{count(proof.samples, 'sample')} of {count(proof.sizes, 'size')}"
        scaled = f", {proof.scaled} of them shifted or scaled" * bool(proof.scaled)
        say(console, f"  On the CPU, the rewrites were compared with the original on {samples}{scaled}.")
    if proof.error is not None:
        error = f"{proof.error * 100:.2g}%"
        say(console, f"  It is approximate: the root mean square error of its worst output is {error}.", "yellow")
    if proof.unproved:
        say(console, f"  It is not fully proved on the CPU: {proof.unproved}.", "yellow")


def _print_failure(console: Console, result: FixResult) -> None:
    repair = result.repair
    _print_rewrites(console, "These rewrites remove a part of the failure:", repair.rewrites)
    for obstacle in repair.obstacles:
        say(
            console,
            f"  What still blocks it {f'on {obstacle.result.column}' if obstacle.result else 'on any release'}:",
            "red",
        )
        shown = result.original.manifest.facts.verdict.notes
        notes = tuple(each for each in obstacle.failure.notes if each not in shown)
        failure = obstacle.failure.model_copy(update={"notes": notes})
        model_output.print_diagnosed_failure(console, failure, obstacle.diagnosis)
    problems = [f"some rules could not be tried: {repair.problem}"] * bool(repair.problem)
    _print_section(console, "Tried:", [*_attempts(repair), *problems] or ["no rule fits these nodes"])
    if advice := [*dict.fromkeys(filter(None, map(manual_repair, _operators(repair.obstacles))))]:
        _print_section(console, "By hand:", advice)
    model_output.print_known_cases(console, result.known_cases)
    if kinds := repair.suggested_kinds:
        effect = "would repair it" if repair.would_be_enough else "would remove more of the failure, but not all"
        _print_rewrites(console, f"{' '.join(f'--allow {kind}' for kind in kinds)} {effect}:", repair.not_allowed)
    if not repair.is_finished:
        say(console, "The time ran out before the search was done. Raise --time-budget.", "yellow")
    cause = "The repair failed on fresh inputs" if repair.failed_confirmation else "No repair was found"
    say(console, f"{cause}, and no file was written.", "bold red")


def _print_rewrites(console: Console, heading: str, rewrites: Sequence[Rewrite]) -> None:
    if rewrites:
        say(console, f"  {heading}", "bold")
    for each in rewrites:
        kind, nodes = f" [{each.kind}]" if each.kind else "", some([f"'{name}'" for name in each.nodes])
        say(console, f"      {each.rule}{kind}, at {count(len(each.nodes), 'node')} ({some(each.operators)}): {nodes}")
        say(console, f"        {each.description}")


def _print_section(console: Console, heading: str, lines: Iterable[str]) -> None:
    say(console, f"  {heading}", "bold")
    for line in lines:
        say(console, f"      {line}")


def _attempts(repair: Repair) -> list[str]:
    """The attempts at the nodes that still fail come first. A rule that was refused for a repaired node is left out."""
    repaired = {name for each in repair.rewrites for name in each.nodes}
    failing = {label for each in repair.obstacles for label in each.labels}
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for edit, reason in sorted(repair.tried.items(), key=lambda each: each[0].label not in failing):
        if edit.label in failing or edit.lineage[-1].label not in repaired:
            groups[edit.rule, reason].append(f"'{edit.label}'")
    lines = [f"{rule} on {some(labels)}: {reason}" for (rule, reason), labels in groups.items()]
    more = len(lines) - _ATTEMPTS_SHOWN
    return lines[:_ATTEMPTS_SHOWN] + [f"and {more} more, which --json lists"] * (more > 0)


def _operators(obstacles: Sequence[Obstacle]) -> list[str]:
    found = [node.operator for each in obstacles for cause in each.diagnosis.causes for node in cause.nodes]
    return found or [each.failure.operator or "" for each in obstacles]
