"""Replaces a connected group of nodes, so that the narrow integers between them travel in a wider type."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, replace_nodes
from trtmatrix.graph.rewrites.rule import Context, constant, require, require_type

_T = ir.DataType
#: The integer types that TensorRT refuses, at least between two nodes.
NARROW_TYPES = {_T.UINT2, _T.INT2, _T.UINT4, _T.INT4, _T.UINT8, _T.INT8, _T.UINT16, _T.INT16, _T.UINT32, _T.UINT64}

#: Each element of their result is an element of an input, whatever its value.
MOVES = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Concat", "Split"),
    *("Slice", "Gather", "GatherElements", "GatherND", "Compress", "Where", "DepthToSpace", "SpaceToDepth"),
}

#: Gets a node and its inputs in the wide type. Returns its outputs, of which the narrow ones are in the wide type.
Compute = Callable[[Builder, ir.Node, list[ir.Value | None]], Sequence[ir.Value]]


def is_narrow(value: ir.Value | None) -> bool:
    return value is not None and isinstance(value.type, ir.TensorType) and value.dtype in NARROW_TYPES


def value_range(dtype: ir.DataType) -> tuple[int, int]:
    count = 1 << dtype.bitwidth
    return (-count // 2, count // 2 - 1) if dtype.is_signed() else (0, count - 1)


def narrow_values(nodes: Sequence[ir.Node]) -> list[ir.Value]:
    values = (value for node in nodes for value in (*node.inputs, *node.outputs))
    return [value for value in dict.fromkeys(values) if value is not None and is_narrow(value)]


def region_of(start: ir.Node, accepts: Callable[[ir.Node], bool]) -> list[ir.Node]:
    """Return, in the graph's order, the accepted nodes that computed narrow tensors connect to `start`."""
    require(accepts(start), f"it cannot change the type in which {start.op_type} works")
    found, stack = {start}, [start]
    while stack:
        for value in narrow_values([stack.pop()]):
            is_constant = value.is_initializer() or ((source := value.producer()) and source.op_type == "Constant")
            for node in () if is_constant else (value.producer(), *value.consumers()):
                if node is not None and node not in found and node.graph is start.graph and accepts(node):
                    found.add(node)
                    stack.append(node)
    return [node for node in start.graph or () if node in found]


def convert(op: Builder, value: ir.Value, dtype: ir.DataType) -> ir.Value:
    """Cast whole numbers that fit in the type. TensorRT 8 converts uint8 only from and to floating point."""
    if value.dtype != dtype and _T.UINT8 in (value.dtype, dtype):
        value = op.cast(value, _T.FLOAT)
    return op.cast(value, dtype)


def replace_region(context: Context, nodes: Sequence[ir.Node], wide_type: ir.DataType, compute: Compute) -> None:
    """Compute the nodes on `wide_type`. A narrow tensor remains only where a node outside the region needs it."""
    wide: dict[ir.Value, ir.Value] = {}

    def widened(op: Builder, value: ir.Value | None) -> ir.Value | None:
        if value is None or not is_narrow(value):
            return value
        if value not in wide:
            array = constant(value)
            wide[value] = (
                convert(op, value, wide_type) if array is None else op.constant(array.astype(wide_type.numpy()))
            )
        return wide[value]

    def replace(op: Builder, node: ir.Node) -> list[ir.Value]:
        results = list(compute(op, node, [widened(op, value) for value in node.inputs]))
        for position, (old, new) in enumerate(zip(node.outputs, results, strict=False)):
            if is_narrow(old):
                wide[old], results[position] = new, convert(op, new, require_type(old))
        return results

    replace_nodes(context, nodes, replace)


def same_operator(op: Builder, node: ir.Node, inputs: list[ir.Value | None]) -> list[ir.Value]:
    return op.like(node, inputs, len(node.outputs))
