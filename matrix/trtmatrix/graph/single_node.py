"""Makes and edits models of one node: those of ONNX's operator tests, and those that run one node of a larger graph."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import ModelProto, NodeProto, helper
from onnx.defs import OpSchema

from trtmatrix.graph.arrays import Arrays

#: Whether a value is a sequence, and its element type.
OperandType = tuple[bool, np.dtype[Any]]


def only_node(model: ModelProto) -> NodeProto | None:
    """Return the graph's one node apart from constants, or None if it has several."""
    nodes = [node for node in model.graph.node if node.op_type != "Constant"] or model.graph.node
    return nodes[0] if len(nodes) == 1 else None


def schema_of(node: NodeProto, opset: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(node.op_type, opset, node.domain)
    except onnx.defs.SchemaError:
        return None


def input_roles(model: ModelProto, node: NodeProto) -> list[tuple[str, str]]:
    """Pair the name of each input of the node with its name in the operator's schema."""
    schema = schema_of(node, next(each.version for each in model.opset_import if each.domain == node.domain))
    return [(name, role.name) for name, role in zip(node.input, schema.inputs if schema else (), strict=False)]


def with_initializers(model: ModelProto, values: Arrays) -> ModelProto:
    """Return a copy in which these inputs are initializers."""
    model = copy.deepcopy(model)
    model.ir_version = max(model.ir_version, 4)  # Before that, an initializer had to be an input too.
    for value in [value for value in model.graph.input if value.name in values]:
        model.graph.input.remove(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values[value.name], value.name))
    return model


def with_first_output_only(model: ModelProto) -> ModelProto:
    model = copy.deepcopy(model)
    node = only_node(model)
    assert node is not None
    del node.output[1:], model.graph.output[1:]
    return model


def anonymous_node(node: ir.Node, types: Sequence[OperandType | None]) -> NodeProto:
    """Return the node with generic names, so that nodes that compute the same are equal. None is an absent input."""
    proto = ir.serde.serialize_node(node)
    inputs = [f"in{position}" if kind else "" for position, kind in enumerate(types)]
    outputs = [f"out{position}" if name else "" for position, name in enumerate(proto.output)]
    return NodeProto(op_type=node.op_type, domain=node.domain, attribute=proto.attribute, input=inputs, output=outputs)


def model_of_node(node: NodeProto, types: Sequence[OperandType | None], opsets: Mapping[str, int]) -> ModelProto:
    """Return a model that runs the node on inputs of these types and of any shape."""
    inputs = []
    for name, kind in zip(node.input, types, strict=True):
        if kind:
            declare = helper.make_tensor_sequence_value_info if kind[0] else helper.make_tensor_value_info
            inputs.append(declare(name, helper.np_dtype_to_tensor_dtype(kind[1]), None))
    graph = helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=name) for name in node.output if name])
    imports = [helper.make_opsetid(*each) for each in opsets.items()]
    version = max(4, helper.find_min_ir_version_for(imports, ignore_unknown=True))
    return helper.make_model(graph, opset_imports=imports, ir_version=version)
