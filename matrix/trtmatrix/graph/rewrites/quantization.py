"""Rules for QuantizeLinear and DequantizeLinear in forms that TensorRT refuses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, replace_nodes
from trtmatrix.graph.rewrites.expressions import Expression, arange, sizes_of
from trtmatrix.graph.rewrites.rule import (
    Context,
    attribute,
    constant,
    input_of,
    is_one_of,
    require,
    require_rank,
    require_type,
    rule,
    static_sizes,
)
from trtmatrix.graph.rewrites.widening import (
    MOVES,
    is_narrow,
    narrow_values,
    region_of,
    replace_region,
    same_operator,
    value_range,
)

_T = ir.DataType
_QDQ = ("QuantizeLinear", "DequantizeLinear")
#: They give the same elements when a constant is added to all of them, or when they are held as floats.
PASSES_THROUGH = {*MOVES, "MaxPool", "Shape"}


def is_quantizer(node: ir.Node) -> bool:
    return node.op_type in _QDQ and node.domain in ("", "com.microsoft")


@rule()
def uint8_quantization_as_int8(context: Context, node: ir.Node) -> None:
    """Quantization to uint8 with the zero point 128 becomes quantization to int8 with the zero point 0."""
    nodes = _quantized_region(node)
    for value in narrow_values(nodes):
        require(value.dtype == _T.UINT8, "it does not quantize to uint8")
        is_inside = value.producer() in nodes and set(value.consumers()) <= set(nodes) and not value.is_graph_output()
        require(is_inside or constant(value) is not None, f"'{value.name}' must stay uint8")
    for each in filter(is_quantizer, nodes):
        zero_point = constant(input_of(each, 2))
        require(zero_point is not None and (zero_point == 128).all(), "its zero point is not 128")
    shifted: dict[ir.Value | None, ir.Value] = {}

    def shift(op: Builder, each: ir.Node) -> list[ir.Value]:
        for value in each.inputs:
            if is_narrow(value) and value not in shifted and (array := constant(value)) is not None:
                shifted[value] = op.constant(array.astype(np.int16) - 128, _T.INT8)
        changes = {"output_dtype": None} if each.op_type == "QuantizeLinear" else {}
        results = op.like(each, [shifted.get(value, value) for value in each.inputs], len(each.outputs), **changes)
        for old, new in zip(each.outputs, results, strict=True):
            if is_narrow(old):
                new.type = ir.TensorType(_T.INT8)
                shifted[old] = new
        return results

    replace_nodes(context, nodes, shift)


@rule()
def quantization_as_arithmetic(context: Context, node: ir.Node) -> None:
    """QuantizeLinear and DequantizeLinear round and scale in floating point, so the engine does not use INT8 there."""
    replace_region(context, _quantized_region(node), _T.FLOAT, compute_quantized)


def _quantized_region(node: ir.Node) -> list[ir.Node]:
    require(is_quantizer(node) or narrow_values([node]), "it has no quantized tensor")
    nodes = region_of(node, lambda each: is_quantizer(each) or is_one_of(each, PASSES_THROUGH))
    require(any(map(is_quantizer, nodes)), "no QuantizeLinear or DequantizeLinear is connected to it")
    return nodes


def compute_quantized(op: Builder, node: ir.Node, inputs: list[ir.Value | None]) -> Sequence[ir.Value]:
    """Compute a node of a quantized region, whose integers are held as float32."""
    require(
        all(require_type(each).bitwidth <= 16 for each in narrow_values([node])), "float32 cannot hold its integers"
    )
    if not is_quantizer(node):
        return same_operator(op, node, inputs)
    x, scale, zero_point = Expression(op, inputs[0]), _aligned(op, node, inputs, 1), _aligned(op, node, inputs, 2)
    dtype = require_type(node.outputs[0])
    if node.op_type == "QuantizeLinear":
        require(dtype.is_integer(), "it quantizes to a floating-point type")
        precision = _T(attribute(node, "precision") or scale.dtype)
        require(precision in (_T.FLOAT, _T.FLOAT16, _T.BFLOAT16), "its scale is no ordinary floating-point number")
        return [quantize((x.cast(precision) / scale.cast(precision)).cast(_T.FLOAT), zero_point, dtype).value]
    if (array := constant(inputs[0])) is not None and x.dtype != _T.FLOAT:
        x = Expression(op, op.constant(array.astype(np.float32)))
    return [((x.cast(_T.FLOAT) - zero_point.cast(_T.FLOAT)) * scale.cast(_T.FLOAT)).cast(dtype).value]


def quantize(scaled: Expression, zero_point: Expression, dtype: ir.DataType) -> Expression:
    return (scaled.like(scaled.op.Round(scaled.value)) + zero_point).clip(*value_range(dtype))


def _aligned(op: Builder, node: ir.Node, inputs: list[ir.Value | None], position: int) -> Expression:
    """Return the scale or the zero point in a shape that broadcasts to the data."""
    if (value := input_of(node, position)) is None:
        return Expression(op, 0, _T.FLOAT)
    array = constant(inputs[position])
    result = Expression(op, inputs[position] if array is None else array)
    block = attribute(node, "block_size", 0)
    if require_rank(value) == 0 or (static_sizes(value) == [1] and not block):
        return result.reshape() if require_rank(value) else result
    rank = require_rank(node.inputs[0])
    require(-rank <= (axis := attribute(node, "axis", 1)) < rank, "its axis is out of range")
    if block:
        return result.take(arange(sizes_of(op, node.inputs[0])[axis]) / block, axis % rank)
    return result.along(axis % rank, rank)
