"""Finds the rules that fit some nodes. This runs in the ONNX worker."""

from __future__ import annotations

import traceback
from collections.abc import Sequence

from trtmatrix.enums import Allow
from trtmatrix.graph.edits import KEEP_FP32, Edit
from trtmatrix.graph.rewrites.catalog import all_rules
from trtmatrix.graph.rewrites.replay import Replay
from trtmatrix.graph.rewrites.rule import Rule
from trtmatrix.worker import channel
from trtmatrix.workflows.fix.precision import convertible
from trtmatrix.workflows.fix.records import Original, Proposal, Request
from trtmatrix.workflows.fix.references import replay_on

#: A rule that changes the whole model is offered this many nodes. Each refusal may take as long as a rewrite.
_NODES_FOR_GLOBAL = 4


def first_fitting_rules(original: Original, edits: Sequence[Edit], request: Request) -> Proposal:
    """Give each named node the first rule that fits it. In a wider scope, return the edits of one rule only."""
    replay, labels, excluded = replay_on(original, edits), {*request.labels}, {*request.excluded, *edits}
    in_fp32 = _fp32_edits(replay, request, excluded) if original.is_fp16 else ()
    if in_fp32 and request.prefers_fp32:
        return Proposal(edits=in_fp32)
    found: list[Edit] = []
    refusals: list[tuple[Edit, str]] = []
    for rule in all_rules().values():
        if not _is_offered(rule, request, excluded) or (found and rule.is_global):
            continue
        nodes = [node for node in replay.select(labels, request.scope) if rule.starts_from(node)]
        offered = [replay.edit(rule.name, node) for node in nodes[:1]]
        try:
            outcomes = replay.try_rule(rule, nodes[:_NODES_FOR_GLOBAL] if rule.is_global else nodes, excluded)
        except MemoryError:
            raise
        except Exception as error:  # A graph that TensorRT takes may break any rule of ONNX, and so any code here.
            channel.log(traceback.format_exc())
            outcomes = dict.fromkeys(offered, f"it stopped with an error: {channel.describe(error)}")
            replay = replay_on(original, [*edits, *found])
        applied = [edit for edit, reason in outcomes.items() if not reason]
        refusals += [(edit, reason) for edit, reason in outcomes.items() if reason and rule.operators]
        found += applied[:1] if rule.is_global else applied
        labels -= {each.label for each in applied}
        if found and (request.scope != "nodes" or rule.is_global or not labels):
            break
    kinds = tuple(kind for kind in Allow if any(all_rules()[each.rule].needs is kind for each in found))
    return Proposal(edits=tuple(found) or in_fp32, kinds=kinds, refusals=tuple(refusals))


def _is_offered(rule: Rule, request: Request, excluded: set[Edit]) -> bool:
    if rule.is_global and (request.skips_global or any(each.rule == rule.name for each in excluded)):
        return False
    return (rule.needs is None or rule.needs in request.kinds) and bool(rule.operators or request.scope != "operator")


def _fp32_edits(replay: Replay, request: Request, excluded: set[Edit]) -> tuple[Edit, ...]:
    nodes = convertible(replay)
    edits = (replay.edit(KEEP_FP32, node) for node in replay.select(request.labels, request.scope) if node in nodes)
    return tuple(each for each in edits if each not in excluded)
