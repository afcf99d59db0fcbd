"""Makes models of one node, edits them and lowers their opset. ONNX's operator tests are such models."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import AttributeProto, ModelProto, NodeProto, helper
from onnx.defs import OpSchema

from trtmatrix.graph import queries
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


#: Attribute values that an older opset has under another name.
_FORMER_NAMES = {("GridSample", b"linear"): b"bilinear", ("GridSample", b"cubic"): b"bicubic"}


def lower_opset(model: ModelProto, opset: int) -> ModelProto | None:
    """Return a copy at that opset, or None if it cannot express the node. The caller must verify the copy."""
    older = copy.deepcopy(model)
    node = only_node(older)
    assert node is not None
    new, old = schema_of(node, queries.opset_of(model) or 0), schema_of(node, opset)
    if node.domain or new is None or old is None or old.deprecated:
        return None
    ranks = {len(value.type.tensor_type.shape.dim) for value in model.graph.input}
    if old.name == "GridSample" and opset < 20 and ranks - {4}:
        return None  # Volumes came with opset 20, which neither the checker nor ONNX Runtime enforces.
    for each in older.opset_import:
        each.version = opset if each.domain in queries.STANDARD_DOMAINS else each.version
    older.ir_version = queries.ir_version_for(opset)
    if not all(_lower_attribute(node, attribute, new, old) for attribute in list(node.attribute)):
        return None
    _turn_input_into_attribute(older, node, new, old)
    return older


def _lower_attribute(node: NodeProto, attribute: AttributeProto, new: OpSchema, old: OpSchema) -> bool:
    """Rename or drop the attribute for the `old` schema, and say whether that could be done."""
    name, value = attribute.name, onnx.helper.get_attribute_value(attribute)
    if name not in old.attributes:
        node.attribute.remove(attribute)
        default = new.attributes[name].default_value
        # Split once took the number of parts from the number of outputs.
        return name == "num_outputs" or bool(default.type and onnx.helper.get_attribute_value(default) == value)
    if attribute.type != AttributeProto.STRING or _documents(old, name, value) or not _documents(new, name, value):
        return True
    attribute.s = _FORMER_NAMES.get((node.op_type, value), value)
    return (node.op_type, value) in _FORMER_NAMES


def _documents(schema: OpSchema, attribute: str, value: bytes) -> bool:
    """Only the documentation says which modes an opset has. The checker and the runtimes accept newer ones."""
    prose = f"{schema.attributes[attribute].description} {schema.doc}"
    return bool(re.search(rf"\b{re.escape(value.decode())}\b", prose))


def _turn_input_into_attribute(model: ModelProto, node: NodeProto, new: OpSchema, old: OpSchema) -> None:
    """The last input, such as a reduction's `axes`, may once have been an attribute."""
    role = new.inputs[len(node.input) - 1].name if 0 < len(node.input) <= len(new.inputs) else None
    constant = next((each for each in model.graph.initializer if each.name in node.input[-1:]), None)
    if role in old.attributes and constant is not None:
        value = onnx.numpy_helper.to_array(constant)
        if value.size:
            node.attribute.append(onnx.helper.make_attribute(role, value.tolist()))
        del node.input[-1]
        model.graph.initializer.remove(constant)
