"""Rewrites a model of one node for an older opset. ONNX's version converter lacks many of these downgrades."""

from __future__ import annotations

import copy
import re

import onnx
from onnx import AttributeProto, ModelProto, NodeProto
from onnx.defs import OpSchema

from trtmatrix.graph import queries
from trtmatrix.graph.single_node import only_node, schema_of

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
