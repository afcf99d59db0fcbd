"""Rules for scatters that reduce, which releases refuse or compute as plain scatters, and for TensorScatter."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.arrays import Array
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import (
    REDUCTIONS,
    Expression,
    arange,
    have_same_size,
    parameter,
    product,
    sizes_of,
    tensor_input,
)
from trtmatrix.graph.rewrites.rule import attribute, input_of, require, require_size, require_type

#: Of the tensor that pairs targets with updates. A dynamic axis counts as 1.
_MAX_ELEMENTS = 1 << 27
#: Of the table that lists the updates of each target.
_MAX_TABLE_ELEMENTS = 1 << 20
_OPERATORS = {"add": "ReduceSum", "mean": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}


@replaces("ScatterElements")
def expand_scatter_elements(op: Builder, node: ir.Node) -> Replacement:
    """ScatterElements with a reduction is written as an ordinary reduction of the updates that each element gets."""
    reduction, data, updates = _operands(op, node)
    sizes, update_sizes = sizes_of(op, node.inputs[0]), sizes_of(op, node.inputs[2])
    axis = attribute(node, "axis", 0) % len(sizes)
    indices = _non_negative(parameter(op, node.inputs[1]), sizes[axis])
    # The updates may cover only the start of the other axes.
    is_covered = [each == axis or have_same_size(node.inputs[0], node.inputs[2], each) for each in range(len(sizes))]
    partial = [each for each in range(len(sizes)) if not is_covered[each]]
    covered = data
    for each in partial:
        covered = covered.slice(each, 0, update_sizes[each])
    others = [size for each, size in enumerate(update_sizes) if each != axis]
    result, targets = _scatter(reduction, covered, indices, updates, axis, sizes[axis], update_sizes[axis], others)
    if targets is None and partial:
        targets = arange(sizes[axis]).along(axis, len(sizes)).expand(*others[:axis], sizes[axis], *others[axis:])
    if targets is not None:
        result = data.like(op.ScatterElements(data.value, targets.value, result.value, axis=axis))
    return result.cast(require_type(node.inputs[0])).value


@replaces("ScatterND")
def expand_scatter_nd(op: Builder, node: ir.Node) -> Replacement:
    """ScatterND with a reduction is written as an ordinary reduction of the updates that each slice gets."""
    reduction, data, updates = _operands(op, node)
    sizes, index_sizes = sizes_of(op, node.inputs[0]), sizes_of(op, node.inputs[1])
    depth = require_size(node.inputs[1], -1)
    require(0 < depth <= len(sizes), "its indices address no axis")
    size, count, width = product(op, sizes[:depth]), product(op, index_sizes[:-1]), product(op, sizes[depth:])
    tuples = parameter(op, node.inputs[1]).reshape(count, depth)
    indices = _non_negative(tuples.take([0], axis=1), sizes[0])
    for axis in range(1, depth):
        indices = indices * sizes[axis] + _non_negative(tuples.take([axis], axis=1), sizes[axis])
    rows, updates = data.reshape(size, width), updates.reshape(count, width)
    result, targets = _scatter(reduction, rows, indices, updates, 0, size, count, sizes[depth:], by_rows=True)
    if targets is not None:
        result = rows.like(op.ScatterND(rows.value, targets.value, result.value))
    return result.reshape(*sizes).cast(require_type(node.inputs[0])).value


@replaces("TensorScatter")
def expand_tensor_scatter(op: Builder, node: ir.Node) -> Replacement:
    """TensorScatter is written as ScatterElements at the positions that follow each write index."""
    cache, update, sizes = tensor_input(op, node), tensor_input(op, node, 1), sizes_of(op, node.inputs[1])
    rank, mode = len(sizes), attribute(node, "mode", "linear")
    axis = attribute(node, "axis", -2) % rank
    require(axis > 0 and mode in ("linear", "circular"), "its axis or its mode is not valid")
    positions = arange(sizes[axis]).along(axis, rank) + parameter(op, input_of(node, 2), [0]).along(0, rank)
    if mode == "circular":
        positions = positions % sizes_of(op, node.inputs[0])[axis]
    return op.ScatterElements(cache.value, positions.expand(*sizes).value, update.value, axis=axis)


def _operands(op: Builder, node: ir.Node) -> tuple[str, Expression, Expression]:
    """Return the reduction, and the data and the updates in a type that TensorRT can reduce."""
    reduction = attribute(node, "reduction", "none")
    require(reduction in _OPERATORS, "it has no reduction")
    data, updates = tensor_input(op, node).widened(), tensor_input(op, node, 2).widened()
    if data.dtype == ir.DataType.BOOL:
        require(reduction != "mean", "truth values have no mean")
        reduction = {"add": "max", "mul": "min"}.get(reduction, reduction)
    elif data.dtype.is_integer() and data.dtype.bitwidth < 32:
        require(reduction not in ("add", "mul"), f"its results can wrap around in {data.dtype}")
    else:
        allowed = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT32, ir.DataType.INT64)
        require(data.dtype in allowed, f"TensorRT has no arithmetic in {data.dtype}")
        dtype = ir.DataType.INT64 if reduction == "mean" and data.dtype.is_integer() else data.dtype
        return reduction, data.cast(dtype), updates.cast(dtype)
    return reduction, data.cast(ir.DataType.INT32), updates.cast(ir.DataType.INT32)


def _non_negative(indices: Expression, size: Expression) -> Expression:
    indices = indices.cast(ir.DataType.INT64)
    return (indices < 0).where(indices + size, indices)


def _scatter(
    reduction: str,
    data: Expression,
    indices: Expression,
    updates: Expression,
    axis: int,
    size: Expression,
    count: Expression,
    others: Sequence[Expression],
    by_rows: bool = False,
) -> tuple[Expression, Expression | None]:
    """Return the reduced elements, and where they must be written. That is None if they are the whole of `data`.

    `data` has `size` elements along `axis`, and `updates` has `count`. With `by_rows`, `indices` is a single column.
    """
    op, width = data.op, math.prod(each.number or 1 for each in others)
    table = None if indices.array is None else _updates_by_target(indices.array, axis, size.number)
    if table is not None and table.size * (width if by_rows else 1) <= _MAX_ELEMENTS:
        places = table.clip(min=0)
        if by_rows:
            grouped = updates.take(places[..., 0])
        else:
            flat = op.constant(places.reshape(*places.shape[:axis], -1, *places.shape[axis + 2 :]))
            grouped = updates.like(op.GatherElements(updates.value, flat, axis=axis)).reshape(*table.shape)
        return _reduce(reduction, data, grouped, Expression(op, table >= 0), axis, table.shape[axis + 1]), None
    pairs = (count.number or 1) * width
    if (size.number or 1) * pairs <= _MAX_ELEMENTS:
        rank = 2 if by_rows else len(others) + 1
        is_match = arange(size).along(axis, rank + 1).equals(indices.unsqueeze(axis))
        return _reduce(reduction, data, updates.unsqueeze(axis), is_match, axis, count.number), None
    # Each update gets the result of its whole group. Those with the same target then write the same value.
    require((count.number or math.inf) * pairs <= _MAX_ELEMENTS, "it has too many updates to compare with each target")
    if by_rows:
        current = data.take(indices.take(0, axis=1))
    else:
        current = data.like(op.GatherElements(data.value, indices.value, axis=axis))
    is_match = indices.unsqueeze(axis + 1).equals(indices.unsqueeze(axis))
    return _reduce(reduction, current, updates.unsqueeze(axis), is_match, axis, count.number), indices


def _updates_by_target(indices: Array, axis: int, size: int | None) -> Array | None:
    """Return the positions of each target's updates, along a new axis after `axis`. The other entries are -1."""
    if size is None or not indices.size:
        return None
    require(indices.min() >= 0 and indices.max() < size, "its indices are out of range")
    order = np.argsort(indices, axis, kind="stable")
    targets = np.take_along_axis(indices, order, axis)
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    is_first = np.diff(targets, axis=axis, prepend=-1) > 0
    places = coordinates[axis] - np.maximum.accumulate(is_first * coordinates[axis], axis)
    shape = (*indices.shape[:axis], size, int(places.max()) + 1, *indices.shape[axis + 1 :])
    if math.prod(shape) > _MAX_TABLE_ELEMENTS:
        return None
    table = np.full(shape, -1, np.int64)
    table[(*coordinates[:axis], targets, places, *coordinates[axis + 1 :])] = order
    return table


def _reduce(
    reduction: str, data: Expression, updates: Expression, is_match: Expression, axis: int, count: int | None
) -> Expression:
    """Combine `data` with the updates that match, of the `count` that lie along the axis after `axis`."""
    operator = _OPERATORS[reduction]
    neutral = data.unsqueeze(axis + 1) if reduction in ("max", "min") else data.like(int(reduction == "mul"))
    chosen = data.like(data.op.Where(is_match.value, updates.value, neutral.value))
    result = REDUCTIONS[operator](data, chosen.reduce(operator, axis + 1, count))
    if reduction != "mean":
        return result
    counts = is_match.cast(data.dtype).sum(axis + 1) + 1
    return result / counts if data.dtype.is_floating_point() else (result - result % counts) / counts
