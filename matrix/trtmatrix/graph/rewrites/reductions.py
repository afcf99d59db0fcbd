"""Rules for reductions, and for sums and products along an axis."""

from __future__ import annotations

import math

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import filled, last_axes, mean, operands, part, require_float, widen
from trtmatrix.graph.rewrites.rule import (
    Context,
    NotApplicableError,
    attribute,
    input_of,
    require,
    require_constant,
    require_rank,
    require_type,
    rule,
    static_size,
)

_SUMS = ("ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum")
_REDUCTIONS = ("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceLogSumExp", *_SUMS)


@replaces(*_REDUCTIONS)
def list_reduced_axes(op: Builder, node: ir.Node) -> Replacement:
    """A reduction without axes gets the list of all axes, or is removed if it reduces none."""
    (x,) = operands(node, 1)
    require(not _given_axes(node), "it lists its axes already")
    if axes := _axes(node):
        return op.several(node.op_type, 1, x, axes=axes, keepdims=attribute(node, "keepdims", 1))
    if node.op_type in ("ReduceL1", "ReduceL2"):
        return op.Abs(x)
    if node.op_type == "ReduceLogSum":
        require_float(x)
        return op.Log(x)
    return op.Mul(x, x) if node.op_type == "ReduceSumSquare" else x


@replaces(*_SUMS)
def reduce_by_sum(op: Builder, node: ir.Node) -> Replacement:
    """A mean or a norm is written with ReduceSum, whose `axes` input every release reads."""
    (x,), axes, keepdims = operands(node, 1), _axes(node), attribute(node, "keepdims", 1)
    require(axes, "it reduces no axis")
    if node.op_type not in ("ReduceL1", "ReduceSumSquare"):
        require_float(x)
    wide = widen(op, x)
    if node.op_type == "ReduceMean":
        require(op.opset >= 18, "its axes are an attribute")
        return op.cast(mean(op, wide, axes, keepdims), require_type(x))
    if node.op_type != "ReduceLogSum":
        wide = op.Abs(wide) if node.op_type == "ReduceL1" else op.Mul(wide, wide)
    total = op.ReduceSum(wide, axes=axes, keepdims=keepdims)
    finish = {"ReduceL2": op.Sqrt, "ReduceLogSum": op.Log}.get(node.op_type)
    return op.cast(finish(total) if finish else total, require_type(x))


@replaces("ReduceLogSumExp")
def expand_log_sum_exp(op: Builder, node: ir.Node) -> Replacement:
    """ReduceLogSumExp subtracts the maximum first and sums in FP32, so that it does not overflow."""
    (x,), axes = operands(node, 1), _axes(node)
    require(axes, "it reduces no axis")
    dtype, wide = require_float(x), widen(op, x)
    largest = op.ReduceMax(wide, axes=axes)
    shift = op.Where(op.Less(op.Abs(largest), math.inf), largest, 0.0)
    result = op.Add(op.Log(op.ReduceSum(op.Exp(op.Sub(wide, shift)), axes=axes)), shift)
    return op.cast(result if attribute(node, "keepdims", 1) else op.Squeeze(result, axes=axes), dtype)


@rule("Mul", "ReduceSum")
def multiply_before_reshape(context: Context, node: ir.Node) -> None:
    """Two tensors that are reshaped alike, multiplied and summed are multiplied before they are reshaped."""
    product = node if node.op_type == "Mul" else _producer(node.inputs[0], "Mul")
    require(any(each.op_type == "ReduceSum" for each in product.successors()), "its result is not summed")
    first, second = (_producer(each, "Reshape") for each in product.inputs)
    (x, shape), (y, other) = operands(first, 2), operands(second, 2)
    is_alike = (
        shape is other or require_constant(shape, "a shape").tolist() == require_constant(other, "a shape").tolist()
    )
    require(is_alike and attribute(first, "allowzero", 0) == attribute(second, "allowzero", 0), "the Reshapes differ")
    require(
        x.shape is not None and not x.shape.has_unknown_dim() and x.shape == y.shape, "the factors may differ in shape"
    )
    op = Builder(context, product)
    op.replace(op.like(first, [op.Mul(x, y), shape]))


@replaces("ArgMax", "ArgMin")
def search_from_the_end(op: Builder, node: ir.Node) -> Replacement:
    """An ArgMax or ArgMin that selects the last index selects the first one of the reversed input."""
    require(attribute(node, "select_last_index"), "it selects the first index")
    (x,), axis = operands(node, 1), attribute(node, "axis", 0)
    last = op.Gather(op.Sub(op.size(x, axis), 1), 0)
    backward = op.Gather(x, op.Range(last, -1, -1), axis=axis)
    return op.Sub(last, op.like(node, [backward], select_last_index=None)[0])


@replaces("ArgMax", "ArgMin")
def search_in_a_matrix(op: Builder, node: ir.Node) -> Replacement:
    """ArgMax or ArgMin of a vector works on a matrix of one row."""
    (x,) = operands(node, 1)
    require(require_rank(x) == 1, "its input is not a vector")
    return op.Squeeze(op.like(node, [op.Unsqueeze(x, axes=[0])], axis=1)[0], axes=[0])


@replaces("CumSum", "CumProd")
def accumulate_by_doubling(op: Builder, node: ir.Node) -> Replacement:
    """CumSum or CumProd along a static axis combines shifted copies, in a logarithmic number of steps."""
    x, axis, combine, neutral = _accumulation(node)
    size, dtype = static_size(x, axis), require_type(x)
    require(size is not None, "its axis is dynamic")
    if not size:
        return x

    def shift(value: ir.Value, distance: int) -> ir.Value:
        fill = filled(op, neutral, require_type(value), part(op, value, axis, 0, distance))
        if distance == size:
            return fill
        if attribute(node, "reverse"):
            return op.Concat(part(op, value, axis, distance), fill, axis=axis)
        return op.Concat(fill, part(op, value, axis, 0, size - distance), axis=axis)

    result = shift(widen(op, x), 1) if attribute(node, "exclusive") else widen(op, x)
    for step in range((size - 1).bit_length()):
        result = getattr(op, combine)(result, shift(result, 1 << step))
    return op.cast(result, dtype)


@replaces("CumProd")
def accumulate_by_scan(op: Builder, node: ir.Node) -> Replacement:
    """CumProd along a dynamic axis is written as a Scan."""
    x, axis, combine, neutral = _accumulation(node)
    require(static_size(x, axis) is None, "its axis is static")
    wide, direction = widen(op, x), [attribute(node, "reverse", 0)]
    dtype = require_type(wide)
    state, item = (ir.Value(name=op.context.new_name(name), type=ir.TensorType(dtype)) for name in ("state", "item"))

    def step(inner: Builder) -> list[ir.Value]:
        result = getattr(inner, combine)(state, item)
        return [result, state if attribute(node, "exclusive") else result]

    first = filled(op, neutral, dtype, op.ReduceSum(wide, axes=[axis], keepdims=0))
    order = {"scan_input_axes": [axis], "scan_output_axes": [axis]}
    order |= {"scan_input_directions": direction, "scan_output_directions": direction}
    results = op.several("Scan", 2, first, wide, body=op.subgraph([state, item], step), num_scan_inputs=1, **order)
    return op.cast(results[1], require_type(x))


def _accumulation(node: ir.Node) -> tuple[ir.Value, int, str, int]:
    """Return the input, the axis, the operator that combines two elements, and its neutral element."""
    x, given = operands(node, 2)
    axis = last_axes(x, require_constant(given, "its axis").item())[0]
    return (x, axis, "Add", 0) if node.op_type == "CumSum" else (x, axis, "Mul", 1)


def _producer(value: ir.Value | None, operator: str) -> ir.Node:
    node = None if value is None else value.producer()
    if node is None or (node.domain, node.op_type) != ("", operator):
        raise NotApplicableError(f"'{value and value.name}' is not the result of a {operator}")
    return node


def _given_axes(node: ir.Node) -> list[int]:
    if (axes := input_of(node, 1)) is None:
        return list(attribute(node, "axes", ()))
    return [] if axes.shape == [0] else require_constant(axes, "its list of axes").ravel().tolist()


def _axes(node: ir.Node) -> list[int]:
    """Return the axes that the node reduces."""
    if (axes := _given_axes(node)) or attribute(node, "noop_with_empty_axes"):
        return axes
    return list(range(require_rank(node.inputs[0])))


@replaces("GlobalAveragePool", "GlobalMaxPool")
def global_pool_as_reduction(op: Builder, node: ir.Node) -> Replacement:
    """A global pool is written as ReduceMax, or as a sum and a division."""
    (x,) = operands(node, 1)
    axes = list(range(2, require_rank(x)))
    require(axes, "it has no spatial axis")
    if node.op_type == "GlobalMaxPool":
        return op.ReduceMax(x, axes=axes)
    return op.cast(mean(op, widen(op, x), axes, 1), require_type(x))
