"""Follows a graph input to the nodes that read it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx_ir as ir

#: These pass on their first input's values, and the first group keeps its axes too.
KEEP_AXES = {"Cast", "Identity", "QuantizeLinear", "DequantizeLinear"}
KEEP_VALUES = KEEP_AXES | {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice"}
KEEP_VALUES |= {"Split", "Gather", "Concat"}


def readers(value: ir.Value | None, through: set[str]) -> Iterator[tuple[ir.Node, int]]:
    """Yield each node that reads the value, directly or `through` these operators, and the position of that input."""
    pending, seen = [] if value is None else [value], {value}
    while pending:
        for node, position in pending.pop().uses():
            yield node, position
            if node.op_type in through and (position == 0 or node.op_type == "Concat"):
                pending += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)


def origins(value: ir.Value | None, through: set[str]) -> Iterator[ir.Value]:
    """Yield the value, and those that it is made from `through` the first inputs of these operators."""
    seen = set()
    while value is not None and value not in seen:
        yield value
        seen.add(value)
        node = value.producer()
        value = node.inputs[0] if node is not None and node.op_type in through and node.inputs else None


def constant_of(value: ir.Value) -> ir.TensorProtocol | None:
    node = value.producer()
    if node is not None and node.op_type == "Constant" and "value" in node.attributes:
        tensor: ir.TensorProtocol = node.attributes["value"].value
        return tensor
    return value.const_value


def sizes_of(value: ir.Value | None) -> list[int]:
    """Return a value's shape, with 0 for a dynamic axis. A quantized or cast weight has the shape of its source."""
    for each in origins(value, KEEP_AXES):
        if (shape := getattr(constant_of(each), "shape", each.shape)) is not None:
            return [size if isinstance(size, int) else 0 for size in shape]
    return []


def integer_attribute(node: ir.Node, name: str, default: int) -> int:
    value = node.attributes[name].value if name in node.attributes else None
    return value if isinstance(value, int) else default
