"""A rule for the floating-point types that a release lacks."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trtmatrix.enums import Allow
from trtmatrix.graph.rewrites.inference import real_inputs
from trtmatrix.graph.rewrites.ports import cast_input, cast_output
from trtmatrix.graph.rewrites.rule import Context, require, rule

_FLOAT = ir.DataType.FLOAT
_TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype", "output_dtype", "stash_type", "softmax_precision", "precision")


@rule(needs=Allow.PRECISION, is_global=True)
def float64_as_float32(context: Context, node: ir.Node) -> None:
    """The model computes in float32 where it used float64. Its inputs and outputs keep their types."""
    _compute_in_float32(context, ir.DataType.DOUBLE)


@rule(needs=Allow.PRECISION, is_global=True)
def bfloat16_as_float32(context: Context, node: ir.Node) -> None:
    """The model computes in float32 where it used bfloat16. Its inputs and outputs keep their types."""
    _compute_in_float32(context, ir.DataType.BFLOAT16)


def _compute_in_float32(context: Context, dtype: ir.DataType) -> None:
    model = context.model
    nodes, ports = list(model.graph.all_nodes()), {*real_inputs(model), *model.graph.outputs}
    values = [value for graph in model.graphs() for value in (*graph.inputs, *graph.initializers.values())]
    values = [value for value in (*values, *(each for node in nodes for each in node.outputs)) if value.dtype == dtype]
    readers = {node.op_type for value in values for node in (value.producer(), *value.consumers()) if node}
    require(set(values) - ports or readers - {"Cast"}, f"no node computes in {dtype.name.lower()}")
    require("BitCast" not in readers, "a BitCast reads the bits of the type")
    require(not model.functions, "its local functions must be inlined first")
    require(all(isinstance(value.type, ir.TensorType) for value in values), "a sequence or an optional has the type")
    require(not set(real_inputs(model)) & set(model.graph.outputs), "an input is an output too")
    for value in values:
        if value.is_initializer() and value.const_value is not None:
            value.const_value = _as_float32(value.const_value)
        value.type = ir.TensorType(_FLOAT)
    for node in nodes:
        for name, each in list(node.attributes.items()):
            if each.type == ir.AttributeType.TENSOR and each.as_tensor().dtype == dtype:
                node.attributes[name] = ir.AttrTensor(name, _as_float32(each.as_tensor()))
            elif name in _TYPE_ATTRIBUTES and each.value == dtype:
                node.attributes[name] = ir.AttrInt64(name, int(_FLOAT))
    for value in dict.fromkeys(values):
        if value in ports:
            (cast_output if value in model.graph.outputs else cast_input)(context, value, dtype)


def _as_float32(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    """A finite number stays finite."""
    array, limit = tensor.numpy().astype(np.float64), np.finfo(np.float32).max
    return ir.tensor(
        np.where(np.isfinite(array), array.clip(-limit, limit), array).astype(np.float32), name=tensor.name
    )
