"""Graphs as onnx-ir objects, which know the producer and the readers of each value. External weights stay on disk."""

from __future__ import annotations

import copy
from pathlib import Path

import onnx_ir as ir
from onnx import AttributeProto, ModelProto
from onnx_ir.passes.common import InlinePass

from trtmatrix.graph import queries


def load_for_execution(path: Path) -> ir.Model:
    """Load a model with its local functions inlined and its nodes in topological order."""
    model = ir.load(path, format="protobuf")
    inline_functions(model)
    model.graph.sort()
    return model


def inline_functions(model: ir.Model) -> None:
    if model.functions:
        InlinePass()(model)


def for_analysis(model: ModelProto) -> ir.Model:
    """Return the model's nodes and connections, even if onnx-ir refuses parts of it. The result must not be saved."""
    try:
        return ir.from_proto(model)
    except ir.serde.SerdeError:
        model = copy.deepcopy(model)
    kept = (AttributeProto.INT, AttributeProto.TENSOR, AttributeProto.GRAPH, AttributeProto.GRAPHS)
    for node in queries.all_nodes(model):
        for attribute in [each for each in node.attribute if each.type not in kept]:
            node.attribute.remove(attribute)
    for graph in queries.all_graphs(model):
        for value in (*graph.input, *graph.output, *graph.value_info):
            if not value.type.HasField("tensor_type"):
                value.ClearField("type")
        defined = {each.name for each in (*graph.input, *graph.initializer)}
        for node in graph.node:  # A tensor that is defined twice keeps its first definition.
            for position, name in enumerate(node.output):
                node.output[position] = "" if name in defined else name
                defined.add(name)
    return ir.from_proto(model)


def node_name(node: ir.Node) -> str:
    """Return the node's name, or that of its first output. onnx-ir generates ``node_OPERATOR_N`` for one without."""
    is_generated = (node.name or "").removeprefix(f"node_{node.op_type}_").isdecimal()
    return (None if is_generated else node.name) or node.outputs[0].name or node.op_type


def values_read(node: ir.Node) -> list[ir.Value]:
    """Return a node's inputs, and the values of outer graphs that its subgraphs read."""
    found = [value for value in node.inputs if value is not None]
    for attribute in node.attributes.values():
        if attribute.type in (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS):
            for body in [attribute.value] if attribute.type == ir.AttributeType.GRAPH else attribute.value:
                own = {*body.inputs, *body.initializers.values(), *(value for each in body for value in each.outputs)}
                read = [*(value for each in body for value in values_read(each)), *body.outputs]
                found += [value for value in read if value not in own]
    return found


def upstream_inputs(node: ir.Node) -> set[str]:
    """Return the names of the graph inputs and weights that a node depends on."""
    found: set[str] = set()
    pending, seen = [node], {node}
    while pending:
        for value in values_read(pending.pop()):
            if (producer := value.producer()) is None:
                found.add(value.name or "")
            elif producer not in seen:
                seen.add(producer)
                pending.append(producer)
    return found


def last_readers(graph: ir.Graph) -> dict[ir.Value, ir.Node]:
    """Return the node after which each value can be freed. The graph's outputs have none."""
    outputs = set(graph.outputs)
    return {value: node for node in graph for value in values_read(node) if value not in outputs}
