"""Rules for means, remainders, powers and tests of floating-point numbers."""

from __future__ import annotations

from functools import reduce

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import operands, widen
from trtmatrix.graph.rewrites.rule import attribute, constant, require, require_type

#: The signed type that releases compute in, and that holds every value of a type.
_SIGNED = {
    **dict.fromkeys((ir.DataType.INT8, ir.DataType.UINT8, ir.DataType.INT16, ir.DataType.UINT16), ir.DataType.INT32),
    ir.DataType.INT32: ir.DataType.INT32,
    ir.DataType.UINT32: ir.DataType.INT64,
    ir.DataType.INT64: ir.DataType.INT64,
}


@replaces("Mean")
def expand_mean(op: Builder, node: ir.Node) -> Replacement:
    """Mean is written as a sum and a division."""
    terms = operands(node, len(node.inputs))
    total = reduce(op.Add, (widen(op, each) for each in terms))
    return op.cast(op.Div(total, float(len(terms))), require_type(terms[0]))


@replaces("Mod")
def expand_mod(op: Builder, node: ir.Node) -> Replacement:
    """Mod is written as the remainder of a division that rounds toward zero, with its sign corrected."""
    dividend, divisor = operands(node, 2)
    dtype, keeps_sign = require_type(dividend), attribute(node, "fmod")
    if dtype.is_floating_point():
        require(not keeps_sign, "a division would round the remainder of floating-point numbers")
        rest = op.Mod(dividend, divisor, fmod=1)
        rest = op.Where(op.Equal(rest, 0.0), op.Mul(op.Sign(divisor), 0.0), rest)  # A zero has the divisor's sign.
    else:
        dividend, divisor = (op.cast(each, _SIGNED.get(dtype, dtype)) for each in (dividend, divisor))
        rest = _remainder(op, dividend, divisor)
    if dtype.is_signed() and not keeps_sign:
        is_negative = op.Less(divisor, 0)
        is_opposite = op.Or(op.And(is_negative, op.Greater(rest, 0)), op.And(op.Not(is_negative), op.Less(rest, 0)))
        rest = op.Where(is_opposite, op.Add(rest, divisor), rest)
    return op.cast(rest, dtype)


@replaces("Pow")
def cast_exponent(op: Builder, node: ir.Node) -> Replacement:
    """The exponent of Pow is cast to the floating-point type of its base.

    FP32 holds an integer exponent up to 2**24 exactly. A larger one is rounded, like any integer that is cast.
    """
    base, exponent = operands(node, 2)
    require(require_type(base).is_floating_point(), "its base is an integer")
    require(require_type(base) != require_type(exponent), "its operands have one type already")
    wide = widen(op, base)
    if (known := constant(exponent)) is not None:
        require((known.astype(require_type(wide).numpy()) == known).all(), "a cast would round its exponent")
    else:
        require(exponent.dtype != ir.DataType.DOUBLE, "a cast would round its exponent")
    return op.cast(op.Pow(wide, op.cast(exponent, require_type(wide))), require_type(base))


@replaces("Pow")
def power_by_squaring(op: Builder, node: ir.Node) -> Replacement:
    """Pow of integers is written as repeated squaring."""
    base, exponent = operands(node, 2)
    dtype, known = require_type(base), constant(exponent)
    require(dtype in (ir.DataType.INT32, ir.DataType.INT64), "its base is not an integer")
    if known is not None and require_type(exponent).is_floating_point():
        require(((known == np.trunc(known)) & (abs(known) < 2**31)).all(), "its exponent is not an integer")
        exponent = op.constant(known, dtype)
    if known is not None and known.size == 1 and known.item() >= 0 and known.ndim <= len(base.shape or ()):
        return _constant_power(op, base, int(known.item()))
    exponent = op.cast(exponent, _signed_type(exponent))
    steps = dtype.bitwidth.bit_length() - 1
    if known is not None:
        steps = min(steps, max(2, int(abs(known).max(initial=0)).bit_length()))
    # Only 0, 1 and -1 have a larger power that fits the type, and theirs depends on the parity alone.
    size = op.Abs(exponent)
    rest = op.Min(size, op.Add(_remainder(op, size, 2), (1 << steps) - 2))
    result, square = op.constant(1, dtype), base
    for step in range(steps):
        square = op.Mul(square, square) if step else square
        result = op.Where(op.Equal(_remainder(op, rest, 2), 1), op.Mul(result, square), result)
        rest = op.Div(rest, 2)
    return op.Where(op.And(op.Less(exponent, 0), op.Greater(op.Abs(base), 1)), 0, result)


@replaces("IsInf")
def compare_with_infinity(op: Builder, node: ir.Node) -> Replacement:
    """IsInf is written as comparisons with the largest finite number."""
    wide = widen(op, operands(node, 1)[0])
    largest = float(require_type(wide).max)
    tests = [op.Greater(wide, largest)] if attribute(node, "detect_positive", 1) else []
    tests += [op.Less(wide, -largest)] if attribute(node, "detect_negative", 1) else []
    return reduce(op.Or, tests) if tests else op.Less(wide, wide)


def _constant_power(op: Builder, base: ir.Value, exponent: int) -> ir.Value:
    if exponent < 2:
        return base if exponent else op.Add(op.Mul(base, 0), 1)
    root = _constant_power(op, base, exponent // 2)
    return op.Mul(op.Mul(root, root), base) if exponent % 2 else op.Mul(root, root)


def _signed_type(x: ir.Value) -> ir.DataType:
    dtype = require_type(x)
    require(dtype in _SIGNED, f"no signed integer type holds every {dtype.name.lower()}")
    return _SIGNED[dtype]


def _remainder(op: Builder, dividend: ir.Value, divisor: ir.Value | int) -> ir.Value:
    return op.Sub(dividend, op.Mul(op.Div(dividend, divisor), divisor))
