"""Puts a diagnosis into words, for the terminal and for Markdown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.diagnosis.records import (
    Cause,
    Diagnosis,
    GraphFindings,
    GraphNode,
    RangeProblem,
    TensorError,
    WrongNode,
)

#: This many nodes of a list are named. The JSON has all of them.
_NAMED = 4


def cause_lines(cause: Cause, verdict: Attempt) -> list[str]:
    """The first line names the nodes. `verdict` is the target's verdict on the whole model."""
    failure = cause.failure
    is_alike = (failure.outcome, failure.stage) == (verdict.outcome, verdict.stage)
    stage = "" if is_alike else f": {failure.outcome} at {failure.stage}, once the nodes above are cut out"
    place = describe_nodes(cause.nodes) if cause.nodes else "no node was found to be at fault"
    together = f"It fails only together with {some(list(map(str, cause.together_with)))}." * bool(cause.together_with)
    guess = f"This may be wrong, since the type and shape of '{cause.guessed_tensor}' had to be guessed."
    return list(
        filter(None, (place + stage, failure.message, together, cause.explanation, cause.guessed_tensor and guess))
    )


def diagnosis_lines(diagnosis: Diagnosis, verdict: Attempt) -> list[str]:
    return [*(line for cause in diagnosis.causes for line in cause_lines(cause, verdict)), *closing_lines(diagnosis)]


def closing_lines(diagnosis: Diagnosis) -> list[str]:
    """Return everything but the causes."""
    wrong = _wrong_node_lines(diagnosis.wrong_node) if diagnosis.wrong_node else ()
    unchecked = (
        f"Not checked, since they cannot be tried without a refused node: {describe_nodes(diagnosis.unchecked)}."
    )
    return list(filter(None, (diagnosis.sizes, *wrong, unchecked * bool(diagnosis.unchecked), *diagnosis.limits)))


def finding_lines(findings: GraphFindings) -> Iterator[str]:
    if findings.data_dependent:
        yield f"Shapes that depend on the input values: {describe_nodes(findings.data_dependent)}."
    if findings.overflows:
        yield f"Too large for FP16, which ends at 65504: {_describe_values(findings.overflows)}."
    if findings.underflows:
        yield f"Too small for FP16, which loses digits below 6.1e-05: {_describe_values(findings.underflows)}."


def describe_nodes(nodes: Sequence[GraphNode]) -> str:
    """Such as ``node 'y', operator Resize``, or ``21 NonZero nodes ('a', 'b', 'c', 'd' and 17 more)``."""
    by_operator: defaultdict[str, list[str]] = defaultdict(list)
    for each in nodes:
        by_operator[each.operator].append(f"'{each.node}'" + (f" inside '{each.inside}'" if each.inside else ""))
    return "; ".join(
        f"node {names[0]}, operator {operator}" if len(names) == 1 else f"{len(names)} {operator} nodes ({some(names)})"
        for operator, names in by_operator.items()
    )


def _wrong_node_lines(wrong: WrongNode) -> Iterator[str]:
    yield f"First wrong node: {wrong.node}. With correct inputs, {wrong.message}"
    if wrong.together_with:
        others = some(list(map(str, wrong.together_with)))
        yield f"The fault needs these nodes too, so TensorRT probably fuses them: {others}."
    if len(wrong.growth) > 1:
        yield f"Error from there on: {', '.join(map(_describe_error, wrong.growth))}."


def _describe_error(each: TensorError) -> str:
    size = f"{each.error * 100:.3g}%" if each.error is not None else "wrong" if each.is_wrong else "none"
    return f"{size} at {each.node}" + " within rounding" * (not each.is_wrong)


def _describe_values(problems: Sequence[RangeProblem]) -> str:
    return some([f"{each.value:.3g} at node {each.node}" for each in problems], 2 * _NAMED)


def some(items: Sequence[str], count: int = _NAMED) -> str:
    return ", ".join(items[:count]) + f" and {len(items) - count} more" * (len(items) > count)
