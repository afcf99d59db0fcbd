"""Numerically stable formulas that several rules write."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder
from trtmatrix.graph.rewrites.rule import require, require_rank, require_type, static_size


def require_float(value: ir.Value | None) -> ir.DataType:
    dtype = require_type(value)
    require(dtype.is_floating_point(), f"it computes in {dtype.name.lower()}")
    return dtype


def working_type(dtype: ir.DataType) -> ir.DataType:
    """Return the type for intermediate results. A sum or a square may overflow in 16 bits when the result does not."""
    return ir.DataType.FLOAT if dtype.is_floating_point() and dtype.bitwidth < 32 else dtype


def widen(op: Builder, x: ir.Value, dtype: ir.DataType | None = None) -> ir.Value:
    """`dtype` stands in for a type that is not known."""
    return op.cast(x, working_type(x.dtype or dtype or require_type(x)))


def operands(node: ir.Node, count: int) -> list[ir.Value]:
    """Return the node's first inputs, which are not optional."""
    values = list(filter(None, node.inputs[:count]))
    require(len(values) == count, f"it has fewer than {count} inputs")
    return values


def part(op: Builder, x: ir.Value, axis: int, start: int, end: int | None = None) -> ir.Value:
    # TensorRT 8 narrows INT64 to INT32.
    return op.Slice(x, starts=[start], ends=[2**31 - 1 if end is None else end], axes=[axis])


def filled(op: Builder, number: float, dtype: ir.DataType, like: ir.Value) -> ir.Value:
    """Return a tensor with the shape of `like` that holds one number."""
    return op.Expand(op.constant(number, dtype), op.Shape(like))


def last_axes(x: ir.Value, first: int) -> list[int]:
    """Return the axes from `first` on."""
    if first < 0 and x.shape is None:
        return list(range(first, 0))
    rank = require_rank(x)
    require(-rank <= first < rank, f"its input has no axis {first}")
    return list(range(first % rank, rank))


def positions(op: Builder, x: ir.Value, axis: int) -> ir.Value:
    """Return 0, 1, ... up to the size of an axis."""
    size = static_size(x, axis)
    return op.Range(0, op.Gather(op.Shape(x), axis) if size is None else size, 1)


def element_count(op: Builder, x: ir.Value, axes: Sequence[int]) -> ir.Value:
    """Return the product of the sizes of these axes, as a vector of one element."""
    sizes = {axis: static_size(x, axis) for axis in axes}
    static = op.sizes(math.prod(size for size in sizes.values() if size is not None))
    return reduce(op.Mul, [op.size(x, axis) for axis, size in sizes.items() if size is None], static)


def mean(op: Builder, x: ir.Value, axes: Sequence[int], keepdims: int = 1) -> ir.Value:
    if op.opset < 18:
        return op.ReduceMean(x, axes=list(axes), keepdims=keepdims)
    # TensorRT 8 ignores the `axes` input of ReduceMean, but not that of ReduceSum.
    sizes = [size for axis in axes if (size := static_size(x, axis)) is not None]
    total = op.ReduceSum(x, axes=list(axes), keepdims=keepdims)
    if len(sizes) == len(axes):
        return op.Div(total, math.prod(sizes))
    return op.Div(total, op.cast(op.Gather(element_count(op, x, axes), 0), require_type(x)))


def centre(op: Builder, x: ir.Value, axes: Sequence[int]) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Return the deviations from the mean, the mean and the variance.

    The variance is that of the deviations. E[x^2] - E[x]^2 loses all its digits when the mean is large.
    """
    average = mean(op, x, axes)
    deviations = op.Sub(x, average)
    deviations.shape = x.shape
    return deviations, average, mean_square(op, deviations, axes)


def mean_square(op: Builder, x: ir.Value, axes: Sequence[int]) -> ir.Value:
    return mean(op, op.Mul(x, x), axes)


def log_softmax(op: Builder, x: ir.Value, axes: list[int]) -> ir.Value:
    """The maximum's own term, which is 1, is kept out of the sum. Otherwise a small loss would be rounded to zero."""
    wide = widen(op, x)
    shifted = op.Sub(wide, op.ReduceMax(wide, axes=axes))
    maxima = op.cast(op.Not(op.Less(shifted, 0.0)), require_type(wide))
    others = op.ReduceSum(op.Sub(op.Exp(shifted), maxima), axes=axes)
    rest = op.Add(others, op.Sub(op.ReduceSum(maxima, axes=axes), 1.0))
    return op.cast(op.Sub(shifted, log1p(op, rest)), require_type(x))


def gelu(op: Builder, x: ir.Value, *, with_tanh: bool) -> ir.Value:
    if with_tanh:
        factor = math.sqrt(2 / math.pi)
        step = op.Tanh(op.Mul(x, op.Add(op.Mul(op.Mul(x, x), 0.044715 * factor), factor)))
    else:
        step = op.Erf(op.Div(x, math.sqrt(2)))
    return op.Mul(op.Mul(x, 0.5), op.Add(step, 1.0))


def swish(op: Builder, x: ir.Value, alpha: float) -> ir.Value:
    return op.Mul(x, op.Sigmoid(x if alpha == 1 else op.Mul(x, alpha)))


def polynomial(op: Builder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    """Evaluate by Horner's scheme. The constant term comes first."""
    result = op.Add(op.Mul(x, coefficients[-1]), coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        result = op.Add(op.Mul(result, x), coefficient)
    return result


def log1p(op: Builder, x: ir.Value) -> ir.Value:
    """Near zero this is the series of 2 * atanh(x / (2 + x)), since 1 + x has lost the last digits of x."""
    terms = 11 if x.dtype == ir.DataType.DOUBLE else 5
    divisor = op.Add(x, 2.0)
    ratio = op.Div(x, divisor)
    series = polynomial(op, op.Mul(ratio, ratio), [2 / (2 * power + 1) for power in range(terms)])
    return op.Where(op.Less(op.Abs(x), 0.25), op.Mul(x, op.Div(series, divisor)), op.Log(op.Add(x, 1.0)))
