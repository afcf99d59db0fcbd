"""Rules for operators that select elements: Trilu, TopK, OneHot and ArrayFeatureExtractor."""

from __future__ import annotations

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, arange, parameter, product, sizes_of, tensor_input
from trtmatrix.graph.rewrites.rule import attribute, input_of, require, require_rank, require_size

#: The largest K that TensorRT takes.
_MAX_K = 3840
_MAX_ROUNDS = 32


@replaces("Trilu")
def state_trilu_upper(op: Builder, node: ir.Node) -> Replacement:
    """Trilu gets the attribute `upper=1`, which is ONNX's default but not TensorRT's."""
    require("upper" not in node.attributes, "it has the attribute already")
    return op.like(node, node.inputs, upper=1)


@replaces("Trilu")
def expand_trilu(op: Builder, node: ir.Node) -> Replacement:
    """Trilu is written as a Where with a triangular mask."""
    x, sizes = tensor_input(op, node), sizes_of(op, node.inputs[0])
    require(len(sizes) >= 2, "its input is not a matrix")
    require(x.dtype != ir.DataType.STRING, "its input holds strings")
    k = parameter(op, input_of(node, 1), 0).reshape()
    diagonal = arange(sizes[-1]) - arange(sizes[-2]).unsqueeze(1)
    is_kept = ~(diagonal < k if attribute(node, "upper", 1) else diagonal > k)
    if x.dtype == ir.DataType.BOOL:
        return (x & is_kept).value
    return is_kept.where(x, 0).value


@replaces("TopK")
def split_top_k(op: Builder, node: ir.Node) -> Replacement:
    """TopK is split into rounds of 3,840 elements, each of which chooses from what the earlier ones left."""
    x, sizes = tensor_input(op, node), sizes_of(op, node.inputs[0])
    rank, k = len(sizes), _k(op, node).number
    require(k is not None, "its K is not a constant")
    require(k > _MAX_K, f"its K is not above {_MAX_K:,}")
    require(k <= _MAX_K * _MAX_ROUNDS, f"its K is above {_MAX_K * _MAX_ROUNDS:,}")
    axis = attribute(node, "axis", -1) % rank
    origins = arange(sizes[axis]).along(axis, rank).expand(*sizes)
    values, indices = [], []
    for done in range(0, k, _MAX_K):
        best, places = op.like(node, [x.value, op.constant([min(_MAX_K, k - done)])], 2, sorted=None)
        values.append(best)
        indices.append(op.GatherElements(origins.value, places, axis=axis) if done else places)
        if done + _MAX_K < k:
            kept = _other_positions(op, places, [*sizes[:axis], sizes[axis] - done, *sizes[axis + 1 :]], axis)
            x, origins = (each.like(op.GatherElements(each.value, kept.value, axis=axis)) for each in (x, origins))
    return op.Concat(*values, axis=axis), op.Concat(*indices, axis=axis)


@replaces("TopK")
def slice_top_k(op: Builder, node: ir.Node) -> Replacement:
    """TopK with a computed K sorts its whole axis, and a Slice takes the first K."""
    k, axis = _k(op, node), attribute(node, "axis", -1) % require_rank(node.inputs[0])
    require(k.number is None, "its K is a constant")
    size = require_size(node.inputs[0], axis)
    require(size, "its input is empty")
    outputs = op.like(node, [node.inputs[0], op.constant([size])], 2, sorted=None)
    return [Expression(op, each).slice(axis, 0, k).value for each in outputs]


@replaces("OneHot")
def expand_one_hot(op: Builder, node: ir.Node) -> Replacement:
    """OneHot is written as a comparison of its indices with a range."""
    rank = require_rank(node.inputs[0]) + 1
    axis = attribute(node, "axis", -1) % rank
    indices = parameter(op, node.inputs[0]).cast(ir.DataType.INT64).unsqueeze(axis)
    depth, values = parameter(op, node.inputs[1]).cast(ir.DataType.INT64).reshape(), parameter(op, node.inputs[2])
    if op.opset >= 11:
        indices = (indices < 0).where(indices + depth, indices)
    # Exporters compute shapes with OneHot, and there TensorRT's Where takes only vectors.
    return values.take(indices.equals(arange(depth).along(axis, rank)).cast(ir.DataType.INT32)).value


@replaces("ArrayFeatureExtractor")
def expand_array_feature_extractor(op: Builder, node: ir.Node) -> Replacement:
    """ArrayFeatureExtractor is written as a Gather on the last axis."""
    rank = require_rank(node.inputs[0])
    require(rank, "its input is a scalar")
    indices = parameter(op, node.inputs[1]).reshape(product(op, sizes_of(op, node.inputs[1])))
    taken = tensor_input(op, node).take(indices, rank - 1)
    return (taken.unsqueeze(0) if rank == 1 else taken).value


def _k(op: Builder, node: ir.Node) -> Expression:
    require(op.opset >= 11, "its opset is older than 11")
    return parameter(op, node.inputs[1]).reshape()


def _other_positions(op: Builder, chosen: ir.Value, sizes: list[Expression], axis: int) -> Expression:
    """Return, in their order, the positions along `axis` that are not among the 3,840 of `chosen`.

    Overwriting the chosen elements with infinity would be simpler, but the input may hold infinity itself.
    """
    one = Expression(op, 1, ir.DataType.INT32)
    ones = op.Expand(one.value, op.Shape(chosen))
    is_chosen = one.like(op.ScatterElements(one.like(0).expand(*sizes).value, chosen, ones, axis=axis))
    chosen_so_far = one.like(op.CumSum(is_chosen.value, op.constant(axis, ir.DataType.INT32)))
    positions = arange(sizes[axis]).cast(one.dtype).along(axis, len(sizes)).expand(*sizes)
    # This permutation moves the chosen positions to the front.
    places = (is_chosen > 0).where(chosen_so_far - 1, positions - chosen_so_far + _MAX_K)
    return one.like(op.ScatterElements(positions.value, places.value, positions.value, axis=axis)).slice(axis, _MAX_K)
