"""Bitwise operators, written as integer arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, parameter
from trtmatrix.graph.rewrites.rule import attribute, require, require_type
from trtmatrix.graph.rewrites.widening import is_narrow, value_range

BITWISE = ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift")


@replaces(*BITWISE)
def bitwise_as_arithmetic(op: Builder, node: ir.Node) -> Replacement:
    """A bitwise operator or a shift of int32 or int64 is computed with divisions and products by powers of two."""
    require(not is_narrow(node.inputs[0]), "its type must be widened too")
    return compute_bits(op, node, node.inputs)


def compute_bits(op: Builder, node: ir.Node, inputs: Sequence[ir.Value | None]) -> ir.Value:
    """The inputs are int32 or int64. If the node's own type is narrower, the result must still be wrapped to it."""
    dtype = require_type(node.inputs[0])
    a, b = parameter(op, inputs[0]), parameter(op, inputs[-1])
    if node.op_type == "BitwiseNot":
        return (-1 - a).value
    if node.op_type == "BitShift":
        return _shift(a, b, attribute(node, "direction"), dtype).value
    both = _and(a, b, dtype)
    # Each difference clears bits that are set and each sum sets bits that are clear, so nothing overflows.
    if node.op_type == "BitwiseOr":
        return (a + (b - both)).value
    return (both if node.op_type == "BitwiseAnd" else (a - both) + (b - both)).value


def _and(a: Expression, b: Expression, dtype: ir.DataType) -> Expression:
    for x, other in ((a, b), (b, a)):
        mask: int | None = other.number
        if mask is not None and 0 <= mask < value_range(x.dtype)[1] and (mask + 1).bit_count() == 1:
            return x % (mask + 1)
    has_sign = dtype.is_signed() or dtype.bitwidth == a.dtype.bitwidth
    powers = a.like([1 << bit for bit in range(a.dtype.bitwidth - 1 if has_sign else dtype.bitwidth)])

    def bits(x: Expression) -> Expression:
        shifted = (_without_sign(x) if has_sign else x).unsqueeze(-1) / powers
        return shifted - shifted / 2 * 2

    terms = bits(a) * bits(b) * powers
    # ONNX Runtime sums int64 in double precision, which holds each half of the bits exactly.
    result = terms.sum(-1) if a.dtype.bitwidth == 32 else terms.slice(-1, 0, 32).sum(-1) + terms.slice(-1, 32).sum(-1)
    return ((a < 0) & (b < 0)).where(result + value_range(a.dtype)[0], result) if has_sign else result


def _shift(x: Expression, distance: Expression, direction: str, dtype: ir.DataType) -> Expression:
    """A distance that is negative or not below the width shifts every bit out."""
    width, sign = x.dtype.bitwidth, value_range(x.dtype)[0]
    index = distance.is_index_of(width).where(distance, width)
    powers = [1 << bit for bit in range(width - 1)]
    if direction == "LEFT":
        return x * x.like([*powers, sign, 0]).take(index)
    rest = _without_sign(x) / x.like([*powers, 1, 1]).take(index) * (index < width - 1).cast(x.dtype)
    shifted_sign = [sign >> bit for bit in range(width + 1)] if dtype.is_signed() else [sign, *powers[::-1], 0]
    return rest + (x < 0).cast(x.dtype) * x.like(shifted_sign).take(index)


def _without_sign(x: Expression) -> Expression:
    return x - (x < 0).cast(x.dtype) * value_range(x.dtype)[0]
