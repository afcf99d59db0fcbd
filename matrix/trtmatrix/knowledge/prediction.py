"""Predicts what a release does with a node, from the conditions that are shipped with trtmatrix."""

from __future__ import annotations

import lzma
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from trtmatrix.enums import LOCAL_FUNCTION, Stage
from trtmatrix.files import replacing
from trtmatrix.knowledge.conditions import Condition, Conditions, Failure, must_be_measured
from trtmatrix.store.records import Features
from trtmatrix.versions import release

Verdict = Literal["ok", "unknown", Failure]

SHIPPED = Path(__file__).with_name("conditions.json.xz")


class NodePrediction(NamedTuple):
    verdict: Verdict
    #: The condition that the node meets, or for `unknown` one that it may meet.
    condition: Condition | None = None
    #: For `unknown`: what is not known.
    reason: str = ""


@cache
def shipped_conditions() -> Conditions:
    return Conditions.model_validate_json(lzma.decompress(SHIPPED.read_bytes()))


def write_shipped(conditions: Conditions) -> None:
    with replacing(SHIPPED) as draft:
        draft.write_bytes(lzma.compress(conditions.model_dump_json(exclude_defaults=True).encode()))


def measured_target(conditions: Conditions, product: str | None, version: str) -> str | None:
    """Return the name under which this release was measured. Builds of one patch release count as the same."""
    wanted = product, release(version)[:3]
    return next(
        (name for name, each in conditions.releases.items() if (each.product, release(each.version)[:3]) == wanted),
        None,
    )


def predict_node(conditions: Conditions, target: str, operator: str, features: Features) -> NodePrediction:
    """`target` is a measured release. Of several conditions, the one at the earliest stage decides."""
    if LOCAL_FUNCTION in features:
        return NodePrediction("unknown", reason="the sweep has no local function. The nodes in its body were looked up")
    own = [each for each in conditions.by_operator.get(operator, ()) if target in each.evidence]
    own.sort(key=lambda each: each.evidence[target].stage.order)
    if met := next((each for each in own if each.applies(features)), None):
        return NodePrediction(met.failure, met)
    if possible := next((each for each in own if each.applies(features) is None), None):
        return NodePrediction("unknown", possible, f"the file does not show whether it is {possible.text}")
    measured = conditions.releases[target]
    if (working := measured.working.get(operator)) is None or not features:
        return NodePrediction("unknown", reason="no model with this operator is known to work")
    for name, value in features.items():
        # A constant works wherever a run-time input does.
        alike = {value, "a run-time input"} if value == "constant" else {value}
        if must_be_measured(name, value) and alike.isdisjoint(working.get(name, ())):
            return NodePrediction("unknown", reason=f"no model is known to work when {name} is {value}")
    if features.get("the opset") in measured.wrong_in_tests.get(operator, ()):
        return NodePrediction("unknown", reason="some of ONNX's tests of it are silently wrong at this opset")
    before = last_run_release(conditions, target)
    if before and (earlier := predict_node(conditions, before, operator, features)).verdict not in ("ok", "unknown"):
        assert earlier.condition is not None
        if earlier.condition.evidence[before].is_after_build:
            reason = f"its engines have not been run, and on {before} it is {earlier.condition.text}"
            return NodePrediction("unknown", earlier.condition, reason)
    return NodePrediction("ok")


def last_run_release(conditions: Conditions, target: str) -> str | None:
    """For a release that was only built: the newest earlier release whose engines were run."""
    own = conditions.releases[target]
    earlier = [
        name
        for name, each in conditions.releases.items()
        if each.product == own.product and each.reach is Stage.COMPARE and release(each.version) < release(own.version)
    ]
    return earlier[-1] if earlier and own.reach is not Stage.COMPARE else None


def combined(target: str, nodes: Iterable[NodePrediction]) -> Verdict:
    """A model ends at the earliest stage at which one of its nodes fails."""
    predictions = list(nodes)
    failures = [each.condition for each in predictions if each.condition and each.verdict != "unknown"]
    if first := min(failures, key=lambda each: each.evidence[target].stage.order, default=None):
        return first.failure
    return "unknown" if any(each.verdict == "unknown" for each in predictions) else "ok"
