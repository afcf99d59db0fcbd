"""The command `predict`."""

from __future__ import annotations

import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtmatrix.cli import options
from trtmatrix.enums import Stage

if TYPE_CHECKING:
    from trtmatrix.workflows.predict import NodeGroup, Prediction

_HEADINGS = {
    "ok": ("no known problem", "green"),
    "unknown": ("unknown", "yellow"),
    "fail": ("predicted to fail", "red"),
    "wrong": ("predicted to be silently wrong", "red"),
    "crash": ("predicted to crash or hang", "red"),
}
_NAMES_SHOWN, _UNKNOWN_SHOWN = 3, 5


def predict(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL.onnx...", show_default=False)],
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name or glob. Default: the measured releases, 10 and 11."),
    ] = None,
    memory: options.Memory = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the predictions as JSON.")] = None,
) -> None:
    """Say which nodes are known to fail on which release, without a GPU, TensorRT or a download.

    Exits with 0 if no problem is known, and with 1 if one is predicted. A prediction is not a result.
    """
    from trtmatrix.cli.console import open_console, say, write_file
    from trtmatrix.cli.progress import open_session
    from trtmatrix.formats.model_json import predict_json
    from trtmatrix.workflows import predict as workflow

    with open_session(jobs=1, memory=memory) as session:
        result = workflow.predict(session, models, target or (), [json])
    console = open_console()
    for case, items in itertools.groupby(result.items, key=lambda each: each.case):
        say(console, case, "bold")
        for line, style in _model_lines(list(items)):
            say(console, line, style)
    say(console, "These are predictions from models of one node. Only `trtmatrix check` gives results.", "dim")
    if json:
        write_file(json, predict_json(result))
    raise typer.Exit(result.exit_code)


def _model_lines(items: Sequence[Prediction]) -> Iterator[tuple[str, str]]:
    """Targets with the same prediction share their lines, with the evidence of the last of them."""
    alike: defaultdict[object, list[Prediction]] = defaultdict(list)
    for item in items:
        nodes = tuple((*each.names, _summary(each)) for each in item.groups)
        alike[item.verdict, _limit(item), nodes, *item.unlisted, *item.reports].append(item)
    for members in alike.values():
        item, names = members[-1], [each.target.name for each in members]
        heading, style = _HEADINGS[item.verdict]
        shown = ", ".join(names) if len(names) < 5 else f"{names[0]} to {names[-1]} ({len(names)} releases)"
        yield f"  {heading}{_limit(item)}: {shown}", style
        yield from ((f"      {line}", "") for line in _details(item))
    if repairable := [each for each in items if each.is_problem]:
        targets = [word for each in repairable if each.measured for word in ("--target", each.target.name)]
        yield "  To look for a repair, and to prove it:", ""
        path = repairable[0].path
        model = f"./{path}" if str(path).startswith("-") else str(path)
        yield f"      {shlex.join(['trtmatrix', 'fix', model, *targets, '--output', f'./{path.stem}.fixed.onnx'])}", ""


def _limit(item: Prediction) -> str:
    if not (item.measured and item.measured[1].working):
        return " (the sweep has not run on it)"
    if item.verdict == "ok" and item.measured[1].is_sample:
        return " (only a sample of the sweep has run on it)"
    is_only_built = item.verdict == "ok" and item.measured[1].reach is not Stage.COMPARE
    return " (up to the build: its numbers have not been measured)" if is_only_built else ""


def _summary(group: NodeGroup) -> str:
    verdict, condition, reason = group.prediction
    return condition.text if condition and verdict != "unknown" else f"unknown: {reason}"


def _details(item: Prediction) -> Iterator[str]:
    known = [each for each in item.groups if each.prediction.verdict != "unknown"]
    unknown = item.groups[len(known) :]
    for group in (*known, *unknown[:_UNKNOWN_SHOWN]):
        more = f" and {len(group.names) - _NAMES_SHOWN} more" * (len(group.names) > _NAMES_SHOWN)
        yield f"{group.operator} {', '.join(map(repr, group.names[:_NAMES_SHOWN]))}{more}: {_summary(group)}"
        if group in known and group.prediction.condition and item.measured:
            target, release = item.measured
            evidence = group.prediction.condition.evidence[target]
            gpu = f" on {release.gpu}" if release.gpu else ""
            gpu += ", which NVIDIA does not list for it" * release.unsupported_gpu
            yield f"  Evidence: {evidence.failed} of {evidence.tried} such models fail on {target}{gpu}."
            yield f"  For example {evidence.cases[0]}: {evidence.message}"
            if evidence.repair:
                proof = "gives the right numbers" if evidence.repair_is_proved else "builds"
                yield f"  Repair: {', '.join(evidence.repair)}. With it, such a model {proof}."
    if len(unknown) > _UNKNOWN_SHOWN:
        yield f"{sum(len(each.names) for each in unknown[_UNKNOWN_SHOWN:])} more nodes are unknown. --json lists them."
    for operator, listing in item.unlisted:
        yield f"Documented: {operator} is {listing.text}. {listing.source}"
    for report in item.reports:
        versions = report.versions or "every release"
        source = f"Reported for {versions}" if report.evidence == "reported" else f"A case that fails on {versions}"
        yield f"{source}, with operators that this model has: {report.title}. {report.link or report.case}"
