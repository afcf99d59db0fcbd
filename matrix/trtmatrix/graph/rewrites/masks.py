"""A rule for indexing with a mask, which is exported with NonZero and so with shapes that depend on the data."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, replace_nodes
from trtmatrix.graph.rewrites.expressions import Expression, sizes_of
from trtmatrix.graph.rewrites.known import have_same_shape, shape_source
from trtmatrix.graph.rewrites.rows import Rows
from trtmatrix.graph.rewrites.rule import Context, NotApplicableError, attribute, is_one_of, require, require_rank, rule
from trtmatrix.graph.rewrites.widening import same_operator, value_range

_T = ir.DataType


@rule("NonZero")
def apply_mask_with_where(context: Context, node: ir.Node) -> None:
    """Masked assignment, and a sum, mean or extreme over a mask, compute all elements and then choose with Where."""
    graph, mask = node.graph, _mask_of(node)
    if graph is None or mask is None:
        raise NotApplicableError("it has no input")
    require(require_rank(mask), "its input is a scalar")
    sources = [each for each in graph if is_one_of(each, {"NonZero"}) and _mask_of(each) is mask]
    rows = Rows(graph, sources, context.opset)

    def replace(op: Builder, each: ir.Node) -> ir.Value:
        if each in sources:
            return _all_coordinates(op, mask)
        if each in rows.lookups:
            return _lookup_in_range(op, each)
        is_selected = Expression(op, mask).cast(_T.BOOL)
        if each in rows.prefixes:
            return _spread(is_selected, each.inputs[0]).value
        if each.op_type != "ScatterND":
            return _reduce_selected(is_selected, each)
        updates = each.inputs[2]
        values = Expression(op, updates) if updates in rows.kinds else _spread(is_selected, updates)
        return _assign(is_selected, values, each, mask)

    changed = {*sources, *rows.lookups, *rows.prefixes, *rows.ends}
    replace_nodes(context, [each for each in graph if each in changed], replace)


def _mask_of(node: ir.Node) -> ir.Value | None:
    """Return the input of a NonZero, from before any node that changes neither its shape nor which elements are 0."""
    mask = node.inputs[0]
    while mask is not None and (producer := mask.producer()) is not None and producer.inputs:
        source = producer.inputs[0]
        is_same = is_one_of(producer, {"Identity"}) or (
            is_one_of(producer, {"Cast"}) and source and source.dtype == _T.BOOL
        )
        if is_one_of(producer, {"Expand"}) and source is not None:
            target = shape_source(producer.inputs[1])
            is_same = have_same_shape(source, mask) or (target is not None and have_same_shape(source, target))
        if not is_same:
            break
        mask = source
    return mask


def _all_coordinates(op: Builder, mask: ir.Value) -> ir.Value:
    """Return what NonZero gives if every element is selected."""
    sizes = sizes_of(op, mask)
    axes = [
        Expression(op, op.Range(0, size.value, 1)).along(axis, len(sizes)).expand(*sizes).reshape(1, -1).value
        for axis, size in enumerate(sizes)
    ]
    return op.Concat(*axes, axis=0)


def _lookup_in_range(op: Builder, node: ir.Node) -> ir.Value:
    data, indices = node.inputs[0], Expression(op, node.inputs[1])
    size = sizes_of(op, data)[attribute(node, "axis", 0)].cast(indices.dtype)
    return same_operator(op, node, [data, indices.clip(0 - size, size - 1).value])[0]


def _spread(is_selected: Expression, source: ir.Value | None) -> Expression:
    """Give the nth selected element the nth row of `source`. A row is put in front for those before the first."""
    op = is_selected.op
    padded = op.Pad(source, [1] + [0] * (2 * require_rank(source) - 1))
    return Expression(op, padded).take(Expression(op, op.CumSum(is_selected.reshape(-1).cast(_T.INT32).value, 0)))


def _assign(is_selected: Expression, values: Expression, node: ir.Node, mask: ir.Value) -> ir.Value:
    op, (target, coordinates, _) = values.op, node.inputs
    if target is not None and have_same_shape(target, mask):
        return is_selected.where(values.like(op.Reshape(values.value, op.Shape(target))), Expression(op, target)).value
    per_row = is_selected.reshape(-1).along(0, require_rank(target) - require_rank(mask) + 1)
    kept = values.like(op.GatherND(target, coordinates))
    return op.ScatterND(target, coordinates, per_row.where(values, kept).value)


def _reduce_selected(is_selected: Expression, node: ir.Node) -> ir.Value:
    op = is_selected.op
    x, flat = Expression(op, node.inputs[0]), is_selected.reshape(-1)
    require(x.dtype != _T.BOOL and (node.op_type != "ReduceMean" or not x.dtype.is_integer()), f"it reduces {x.dtype}")
    low, high = value_range(x.dtype) if x.dtype.is_integer() else (-np.inf, np.inf)
    neutral = {"ReduceMax": low, "ReduceMin": high}.get(node.op_type, 0)
    masked = flat.along(0, require_rank(node.inputs[0])).where(x, neutral)
    if node.op_type != "ReduceMean":
        return same_operator(op, node, [masked.value, *node.inputs[1:]])[0]
    mean = Expression(
        op, same_operator(op, node, [masked.widened().value, *node.inputs[1:]])[0], masked.widened().dtype
    )
    share = mean.like(op.ReduceMean(flat.cast(mean.dtype).value, keepdims=0))
    return (mean / share).cast(x.dtype).value
