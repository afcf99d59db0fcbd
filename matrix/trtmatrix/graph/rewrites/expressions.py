"""Arithmetic on sizes and indices, written once for static and dynamic axes.

What is known while rewriting is computed with numpy and becomes a constant. The rest becomes nodes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.arrays import Array
from trtmatrix.graph.rewrites.builder import Builder
from trtmatrix.graph.rewrites.formulas import working_type
from trtmatrix.graph.rewrites.rule import NotApplicableError, constant, require_rank, require_type, static_size

#: A larger table is computed by nodes, so that the file stays small.
_MAX_CONSTANT_ELEMENTS = 1 << 18


class Expression:
    """A tensor with Python's operators. A number or an array on the other side takes the tensor's type."""

    def __init__(self, op: Builder, source: Any, dtype: ir.DataType | None = None) -> None:
        """`source` is a value of the graph or anything that numpy takes. A weight is not loaded."""
        self.op = op
        #: None unless the elements are known while rewriting.
        self.array: Array | None = None
        if isinstance(source, ir.Value):
            self.value, self.dtype = source, dtype or require_type(source)
        else:
            self.array = np.asarray(source, None if dtype is None else dtype.numpy())
            self.dtype = ir.DataType.from_numpy(self.array.dtype)

    @cached_property
    def value(self) -> ir.Value:
        return self.op.constant(self.array)

    @property
    def number(self) -> Any:
        """The Python number, if this is a known scalar. Otherwise None."""
        return None if self.array is None or self.array.ndim else self.array.item()

    def is_always(self, number: float) -> bool:
        return self.array is not None and bool((self.array == number).all())

    def __add__(self, other: Expression | float) -> Expression:
        return self._binary("Add", np.add, other, neutral=0)

    def __sub__(self, other: Expression | float) -> Expression:
        return self._binary("Sub", np.subtract, other, neutral=0)

    def __rsub__(self, other: Expression | float) -> Expression:
        return self.like(other) - self

    def __mul__(self, other: Expression | float) -> Expression:
        return self._binary("Mul", np.multiply, other, neutral=1)

    def __truediv__(self, other: Expression | float) -> Expression:
        """Integers are rounded toward zero, as in ONNX."""
        return self._binary("Div", _divide, other, neutral=1)

    def __mod__(self, divisor: Expression | float) -> Expression:
        """For integers and a positive divisor. Releases differ in the sign that Mod gives."""
        rest = self - self / divisor * divisor
        return (rest < 0).where(rest + divisor, rest)

    def __lt__(self, other: Expression | float) -> Expression:
        return self._binary("Less", np.less, other, ir.DataType.BOOL)

    def __gt__(self, other: Expression | float) -> Expression:
        return self._binary("Greater", np.greater, other, ir.DataType.BOOL)

    def __and__(self, other: Expression | float) -> Expression:
        return self._binary("And", np.logical_and, other, neutral=1)

    def __or__(self, other: Expression | float) -> Expression:
        return self._binary("Or", np.logical_or, other, neutral=0)

    def __invert__(self) -> Expression:
        return self._apply("Not", np.logical_not)

    def __abs__(self) -> Expression:
        return self._apply("Abs", np.abs)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use is_always")

    def equals(self, other: Expression | float) -> Expression:
        return self._binary("Equal", np.equal, other, ir.DataType.BOOL)

    def is_index_of(self, size: Expression | float) -> Expression:
        return (self > -1) & (self < size)

    def at_least(self, other: Expression | float) -> Expression:
        if self.dtype.is_integer() and self.op.opset < 12:
            return (self < other).where(self.like(other), self)
        return self._binary("Max", np.maximum, other)

    def at_most(self, other: Expression | float) -> Expression:
        if self.dtype.is_integer() and self.op.opset < 12:
            return (self > other).where(self.like(other), self)
        return self._binary("Min", np.minimum, other)

    def clip(self, low: Expression | float, high: Expression | float) -> Expression:
        return self.at_least(low).at_most(high)

    def floor(self) -> Expression:
        return self._apply("Floor", np.floor)

    def ceil(self) -> Expression:
        return self._apply("Ceil", np.ceil)

    def where(self, chosen: Expression, otherwise: Expression | float) -> Expression:
        """If this condition is a constant, `chosen` must have at least its shape."""
        if self.is_always(True):
            return chosen
        operands = (chosen, chosen.like(otherwise))
        if chosen.dtype == ir.DataType.BOOL:  # ONNX Runtime has no Where for this type.
            return (self & operands[0]) | (~self & operands[1])
        return self._apply("Where", np.where, *operands, dtype=chosen.dtype)

    def like(self, other: Any) -> Expression:
        return other if isinstance(other, Expression) else Expression(self.op, other, self.dtype)

    def cast(self, dtype: ir.DataType) -> Expression:
        if dtype == self.dtype:
            return self
        source = self.op.Cast(self.value, to=int(dtype)) if self.array is None else self.array
        return Expression(self.op, source, dtype)

    def widened(self) -> Expression:
        """Return it in a type in which long sums neither overflow nor lose their small terms."""
        return self.cast(working_type(self.dtype))

    def unsqueeze(self, *axes: int) -> Expression:
        if not axes:
            return self
        if self.array is not None:
            return self.like(np.expand_dims(self.array, axes))
        return self.like(self.op.Unsqueeze(self.value, axes=list(axes)))

    def along(self, axis: int, rank: int, own_rank: int = 1) -> Expression:
        """Add axes at the end, so that its first axis lines up with `axis` of a tensor of this rank."""
        return self.unsqueeze(*range(own_rank, rank - axis))

    def reshape(self, *sizes: Any) -> Expression:
        shape = vector(self.op, sizes)
        if self.array is not None and shape.array is not None:
            return self.like(self.array.reshape(shape.array))
        may_be_empty = shape.array is None or not shape.array.all()
        allow_zero = 1 if may_be_empty and self.op.opset >= 14 else None
        return self.like(self.op.Reshape(self.value, shape.value, allowzero=allow_zero))

    def transpose(self, *order: int) -> Expression:
        if order == tuple(sorted(order)):
            return self
        if self.array is not None:
            return self.like(self.array.transpose(order))
        return self.like(self.op.Transpose(self.value, perm=list(order)))

    def take(self, indices: Any, axis: int = 0) -> Expression:
        index = indices if isinstance(indices, Expression) else Expression(self.op, indices, ir.DataType.INT64)
        if self.array is not None and index.array is not None:
            return self.like(self.array.take(index.array, axis))
        return self.like(self.op.Gather(self.value, index.value, axis=axis))

    def slice(self, axis: int, start: Any = 0, end: Any = None, step: int = 1) -> Expression:
        # TensorRT 8 narrows INT64 to INT32.
        bounds = [vector(self.op, [bound]) for bound in (start, (1 << 31) - 1 if end is None else end)]
        starts, ends = (bound.value if bound.array is None else bound.array.tolist() for bound in bounds)
        steps = None if step == 1 else [step]
        return self.like(self.op.Slice(self.value, starts=starts, ends=ends, axes=[axis], steps=steps))

    def expand(self, *sizes: Any) -> Expression:
        return self.like(self.op.Expand(self.value, vector(self.op, sizes).value))

    def sum(self, axis: int, keep: bool = False) -> Expression:
        if self.array is not None:
            return self.like(self.array.sum(axis, keepdims=keep))
        return self.like(self.op.ReduceSum(self.value, axes=[axis], keepdims=int(keep)))

    def reduce(self, operator: str, axis: int, size: int | None) -> Expression:
        """Remove an axis with one of `REDUCTIONS`. `size` is its length, or None if that is dynamic."""
        if operator == "ReduceSum" or self.op.opset < 18 or not size:
            return self.like(getattr(self.op, operator)(self.value, axes=[axis], keepdims=0))
        # TensorRT 8 ignores the `axes` input that the other reductions have from opset 18, so halves are combined.
        combine, rest, parts = REDUCTIONS[operator], self, []
        while size:
            if size % 2:
                parts.append(rest.take(size - 1, axis))
            if size := size // 2:
                rest = combine(rest.slice(axis, 0, size), rest.slice(axis, size, 2 * size))
        return reduce(combine, parts)

    def _binary(
        self,
        operator: str,
        function: Callable[..., Any],
        other: Any,
        dtype: ir.DataType | None = None,
        neutral: int | None = None,
    ) -> Expression:
        operand = self.like(other)
        if neutral is not None and operand.number == neutral:
            return self
        return self._apply(operator, function, operand, dtype=dtype)

    def _apply(
        self, operator: str, function: Callable[..., Any], *others: Expression, dtype: ir.DataType | None = None
    ) -> Expression:
        operands = (self, *others)
        arrays = [each.array for each in operands if each.array is not None]
        if len(arrays) == len(operands) and np.broadcast(*arrays).size <= _MAX_CONSTANT_ELEMENTS:
            with np.errstate(all="ignore"):
                return Expression(self.op, function(*arrays), dtype or self.dtype)
        return Expression(self.op, getattr(self.op, operator)(*(each.value for each in operands)), dtype or self.dtype)


#: How each reduction combines two elements.
REDUCTIONS: dict[str, Callable[[Expression, Expression], Expression]] = {
    "ReduceSum": Expression.__add__,
    "ReduceProd": Expression.__mul__,
    "ReduceMax": Expression.at_least,
    "ReduceMin": Expression.at_most,
}


def _divide(dividend: Array, divisor: Array) -> Any:
    return (dividend - np.fmod(dividend, divisor)) // divisor if dividend.dtype.kind in "iu" else dividend / divisor


def tensor_input(op: Builder, node: ir.Node, position: int = 0) -> Expression:
    """Return an input that holds data. It is not loaded even if it is a weight."""
    if (value := node.inputs[position]) is None:
        raise NotApplicableError(f"its input {position} is missing")
    return Expression(op, value)


def parameter(op: Builder, value: ir.Value | None, default: Any = None) -> Expression:
    """Return an input that holds sizes or indices, with its elements if it is a constant."""
    array = default if value is None else constant(value)
    return Expression(op, value if array is None else array)


def sizes_of(op: Builder, value: ir.Value | None) -> list[Expression]:
    """Return the size of each axis, as a scalar."""
    static = [static_size(value, axis) for axis in range(require_rank(value))]
    shape = Expression(op, op.Shape(value) if None in static else static, ir.DataType.INT64)
    return [shape.take(axis) if size is None else shape.like(size) for axis, size in enumerate(static)]


def have_same_size(first: ir.Value | None, second: ir.Value | None, axis: int) -> bool:
    """Return whether the shapes give an axis the same number or the same name."""
    a, b = (None if value is None or value.shape is None else value.shape[axis] for value in (first, second))
    return a == b and (a >= 0 if isinstance(a, int) else a is not None and a.value is not None)


def product(op: Builder, sizes: Sequence[Expression]) -> Expression:
    return math.prod(sizes[1:], start=sizes[0]) if sizes else Expression(op, 1, ir.DataType.INT64)


def vector(op: Builder, scalars: Sequence[Any]) -> Expression:
    items = list(map(Expression(op, 0, ir.DataType.INT64).like, scalars))
    dtype = items[0].dtype if items else ir.DataType.INT64
    if all(item.array is not None for item in items):
        return Expression(op, [item.number for item in items], dtype)
    parts = [item.unsqueeze(0).value for item in items]
    return Expression(op, op.Concat(*parts, axis=0) if len(parts) > 1 else parts[0], dtype)


def arange(size: Expression) -> Expression:
    if size.number is not None and size.number <= _MAX_CONSTANT_ELEMENTS:
        return size.like(np.arange(size.number))
    return size.like(size.op.Range(size.like(0).value, size.value, size.like(1).value))
