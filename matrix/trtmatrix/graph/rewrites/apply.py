"""Applies rules to the nodes of a model."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from trtmatrix.graph.rewrites.rule import Context, NotApplicableError, Rule, is_used, static_size


def infer_shapes(model: ir.Model) -> None:
    """An output keeps the dynamic axes that it shares with an input, even if a node has frozen their sizes."""
    names = {axis for value in model.graph.inputs for axis in value.shape or () if not isinstance(axis, int)}
    declared = {value: list(value.shape) for value in model.graph.outputs if value.shape is not None}
    ShapeInferencePass(check_type=False, strict_mode=False)(model)
    while _rank_reshapes(model):
        ShapeInferencePass(check_type=False, strict_mode=False)(model)
    for value, axes in declared.items():
        if value.shape is not None and len(value.shape) == len(axes):
            pairs = zip(axes, value.shape, strict=True)
            value.shape = ir.Shape([old if old in names - {ir.SymbolicDim(None)} else new for old, new in pairs])


def _rank_reshapes(model: ir.Model) -> bool:
    """Give each Reshape the rank that the length of its shape implies, which ONNX does not in old opsets."""
    found = False
    for node in model.graph.all_nodes():
        is_reshape = (node.domain, node.op_type, len(node.inputs)) == ("", "Reshape", 2)
        if is_reshape and (result := node.outputs[0]).type and result.shape is None:
            shape = node.inputs[1]
            if shape is not None and shape.shape and (rank := static_size(shape, 0)) is not None:
                result.shape, found = ir.Shape([None] * rank), True
    return found


def apply_rule(context: Context, rule: Rule, nodes: Iterable[ir.Node]) -> dict[ir.Node, str]:
    """Apply a rule to each node. Return, for each node, why the rule does not apply; empty where it was applied.

    Nodes and weights that only the replaced nodes used are removed. Those that were unused before are kept.
    """
    unused = {value for value in _values(context.model) if not is_used(value)}
    outcomes: dict[ir.Node, str] = {}
    for node in nodes:
        is_done = node.graph is None or (rule.is_global and "" in outcomes.values())
        try:
            if not is_done:
                rule.rewrite(context, node)
            outcomes[node] = ""
        except NotApplicableError as error:
            outcomes[node] = str(error)
    if "" in outcomes.values():
        _remove_unused(context.model, keep=unused)
        infer_shapes(context.model)
    return outcomes


def _values(model: ir.Model) -> list[ir.Value]:
    weights = [value for graph in model.graphs() for value in graph.initializers.values()]
    return [*weights, *(value for node in model.graph.all_nodes() for value in node.outputs)]


def _remove_unused(model: ir.Model, keep: set[ir.Value]) -> None:
    for node in reversed(list(model.graph.all_nodes())):
        if node.graph is not None and not any(map(is_used, node.outputs)) and not keep.issuperset(node.outputs):
            node.graph.remove(node, safe=True)
    for graph in model.graphs():
        for name, value in list(graph.initializers.items()):
            if not is_used(value) and value not in keep:
                del graph.initializers[name]
                if value in graph.inputs:  # Old exporters list the weights as inputs too.
                    graph.inputs.remove(value)
