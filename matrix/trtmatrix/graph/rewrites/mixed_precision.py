"""Gives chosen nodes another float type, and adds a Cast only where two types meet.

ONNX Runtime's converter, which `graph/fp16.py` uses for a whole graph, casts to FP16 between two FP32 nodes, and
rounds the constants of an FP32 node. Both would undo the reason for keeping those nodes in FP32.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from trtmatrix.graph import dataflow, queries
from trtmatrix.graph.arrays import Array, clamped_to_fp16, with_tiny_values_raised
from trtmatrix.graph.rewrites.apply import apply_rule
from trtmatrix.graph.rewrites.rule import Context, Rule

#: These choose their own output type, or belong to a quantization.
_UNCONVERTED = {"Cast", "CastLike", "EyeLike", "QuantizeLinear", "DequantizeLinear", "Range", "BitCast"}
_UNCONVERTED |= {*queries.SHAPE_READERS, *queries.RANDOM_OPERATORS}
_BOTH_TYPES = {"tensor(float)", "tensor(float16)"}


class Operands(NamedTuple):
    """The positions of the inputs and outputs that change their type together."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def convertible_nodes(model: ir.Model, dtype: ir.DataType) -> dict[ir.Node, Operands]:
    """Return the nodes that compute on data in `dtype`, and that ONNX defines for both FP32 and FP16.

    Arithmetic on shapes and constants is left out: FP16 cannot count beyond 2048, and the builder folds it anyway.
    """
    opset = Context(model).opset
    data = {value for graph in model.graphs() for value in graph.inputs if value.const_value is None}
    found: dict[ir.Node, Operands] = {}
    for node in model.graph.all_nodes():
        reads_data = node.op_type not in queries.SHAPE_READERS and not data.isdisjoint(dataflow.values_read(node))
        if reads_data or node.op_type in queries.RANDOM_OPERATORS:
            data.update(node.outputs)
        is_plain = node.domain in queries.STANDARD_DOMAINS and node.op_type not in _UNCONVERTED
        if reads_data and is_plain and onnx.defs.has(node.op_type, opset):
            operands = _operands(node, onnx.defs.get_schema(node.op_type, opset), dtype)
            found |= {node: operands} if operands.inputs else {}
    return found


def _operands(node: ir.Node, schema: onnx.defs.OpSchema, dtype: ir.DataType) -> Operands:
    def kinds(formal: Sequence[onnx.defs.OpSchema.FormalParameter], count: int) -> list[str]:
        return [formal[min(position, len(formal) - 1)].type_str for position in range(count)]

    values = [value for value in (*node.inputs, *node.outputs) if value is not None and value.name]
    has_body = any(each.type == ir.AttributeType.GRAPH for each in node.attributes.values())
    if has_body or not all(isinstance(value.type, ir.TensorType) for value in values):
        return Operands((), ())
    both = {each.type_param_str for each in schema.type_constraints if _BOTH_TYPES.issubset(each.allowed_type_strs)}
    given = list(enumerate(zip(kinds(schema.inputs, len(node.inputs)), node.inputs, strict=True)))
    given = given[:1] if node.op_type == "Resize" else given  # Its region holds coordinates.
    inputs = {position: kind for position, (kind, value) in given if kind in both and value and value.dtype == dtype}
    outputs = enumerate(kinds(schema.outputs, len(node.outputs)))
    return Operands(tuple(inputs), tuple(position for position, kind in outputs if kind in inputs.values()))


def constant_in_fp16(array: Array) -> Array:
    return with_tiny_values_raised(clamped_to_fp16(array)).astype(np.float16)


def convert_nodes(context: Context, nodes: Mapping[ir.Node, Operands], dtype: ir.DataType) -> None:
    """The inputs and outputs of each graph keep their types, and the weights keep their names."""
    copies: dict[str, ir.Value] = {}

    def rewrite(context: Context, _: ir.Node) -> None:
        _Conversion(context, dtype, copies).run(nodes)

    apply_rule(context, Rule("mixed-precision", "", (), rewrite, is_global=True), nodes)
    model = context.model
    model.ir_version = max(model.ir_version, 4)  # Before that, each weight had to be an input too.
    taken = {value.name for node in model.graph.all_nodes() for value in node.outputs}
    taken |= {name for graph in model.graphs() for name in graph.initializers}
    for name, weight in copies.items():
        if name not in taken:
            weight.name = name


class _Conversion:
    def __init__(self, context: Context, dtype: ir.DataType, copies: dict[str, ir.Value]) -> None:
        """`copies` receives each converted weight, under the name of its original."""
        self._context, self._dtype, self._copies = context, dtype, copies
        self._converted: dict[tuple[ir.Value, ir.Graph | None], ir.Value] = {}

    def run(self, nodes: Mapping[ir.Node, Operands]) -> None:
        model = self._context.model
        former = {node.outputs[at]: node.outputs[at].dtype for node, each in nodes.items() for at in each.outputs}
        for value in former:
            value.type = ir.TensorType(self._dtype)
        for node in list(model.graph.all_nodes()):
            for position, source in enumerate(node.inputs):
                wanted = self._dtype if node in nodes and position in nodes[node].inputs else None
                if source is not None and node.op_type not in queries.SHAPE_READERS:
                    wanted = wanted or former.get(source)
                    if wanted is not None and wanted != source.dtype:
                        node.replace_input_with(position, self._in_type(source, wanted, node))
        for graph in model.graphs():
            casts = {value: self._cast(value, kind) for value in graph.outputs if (kind := former.get(value))}
            for value, cast in casts.items():
                graph.append(cast)
                if value.graph is graph:
                    value.name, cast.outputs[0].name = cast.outputs[0].name, value.name
            for position, value in enumerate(graph.outputs):
                graph.outputs[position] = casts[value].outputs[0] if value in casts else value

    def _in_type(self, value: ir.Value, dtype: ir.DataType, reader: ir.Node) -> ir.Value:
        tensor = ir.convenience.get_const_tensor(value)
        key = value, reader.graph if tensor is None else None
        if key not in self._converted:
            if tensor is None:
                reader.prepend(cast := self._cast(value, dtype))
                self._converted[key] = cast.outputs[0]
            else:
                self._converted[key] = self._copies[value.name or ""] = self._weight(value, tensor.numpy(), dtype)
        return self._converted[key]

    def _weight(self, value: ir.Value, array: Array, dtype: ir.DataType) -> ir.Value:
        name = self._context.new_name(f"{value.name}/{dtype.name.lower()}")
        array = constant_in_fp16(array) if dtype == ir.DataType.FLOAT16 else array.astype(dtype.numpy())
        weight = ir.val(name, dtype, array.shape, const_value=ir.tensor(array, name=name))
        self._context.model.graph.register_initializer(weight)
        return weight

    def _cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Node:
        name = self._context.new_name(f"{value.name}/Cast")
        result = ir.val(name, dtype, value.shape)
        return ir.node("Cast", [value], {"to": int(dtype)}, outputs=[result], name=name)
