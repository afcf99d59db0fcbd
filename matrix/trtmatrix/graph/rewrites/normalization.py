"""Writes the normalizations with reductions and arithmetic. Their statistics are computed in FP32 at least."""

from __future__ import annotations

from functools import reduce

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import (
    centre,
    last_axes,
    mean_square,
    operands,
    part,
    require_float,
    widen,
)
from trtmatrix.graph.rewrites.rule import attribute, input_of, require, require_rank, static_size


@replaces("LayerNormalization")
def expand_layer_normalization(op: Builder, node: ir.Node) -> Replacement:
    """LayerNormalization is written with reductions, and subtracts the mean before it squares."""
    x, scale = operands(node, 2)
    axes, epsilon = last_axes(x, attribute(node, "axis", -1)), attribute(node, "epsilon", 1e-5)
    output, average, deviation = layer_norm(op, x, scale, input_of(node, 2), axes, epsilon)
    stash = ir.DataType(attribute(node, "stash_type", 1))
    return [output, op.cast(average, stash), op.cast(op.Reciprocal(deviation), stash)]


# ONNX Runtime files its SimplifiedLayerNormalization under the standard domain.
@replaces("RMSNormalization", "SimplifiedLayerNormalization")
def expand_rms_normalization(op: Builder, node: ir.Node) -> Replacement:
    """RMSNormalization is written as a division by the root of the mean square."""
    x, scale = operands(node, 2)
    axes, epsilon = last_axes(x, attribute(node, "axis", -1)), attribute(node, "epsilon", 1e-5)
    output, root = rms_norm(op, x, scale, axes, epsilon)
    return [output, op.cast(op.Reciprocal(root), ir.DataType(attribute(node, "stash_type", 1)))]


@replaces("GroupNormalization")
def expand_group_normalization(op: Builder, node: ir.Node) -> Replacement:
    """GroupNormalization is written with reductions over each group of channels."""
    x, scale, bias = operands(node, 3)
    dtype, rank, groups = require_float(x), require_rank(x), attribute(node, "num_groups")
    # Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
    expected = groups if op.opset < 21 else static_size(x, 1)
    for each in (scale, bias):
        require(expected is None or static_size(each, 0) in (None, expected), f"'{each.name}' has the wrong size")
    deviations, _, variance = centre(op, op.Reshape(widen(op, x), [0, groups, -1]), [2])
    normal = op.cast(op.Div(deviations, op.Sqrt(op.Add(variance, attribute(node, "epsilon", 1e-5)))), dtype)
    if op.opset < 21:
        return op.Reshape(_scale_channels(op, normal, scale, bias, 3), op.Shape(x))
    return _scale_channels(op, op.Reshape(normal, op.Shape(x)), scale, bias, rank)


@replaces("InstanceNormalization")
def expand_instance_normalization(op: Builder, node: ir.Node) -> Replacement:
    """InstanceNormalization is written with reductions over each channel."""
    x, scale, bias = operands(node, 3)
    dtype, rank = require_float(x), require_rank(x)
    require(rank > 2, "its input has no spatial axis")
    deviations, _, variance = centre(op, widen(op, x), range(2, rank))
    normal = op.Div(deviations, op.Sqrt(op.Add(variance, attribute(node, "epsilon", 1e-5))))
    return op.cast(_scale_channels(op, normal, scale, bias, rank), dtype)


@replaces("BatchNormalization")
def expand_batch_normalization(op: Builder, node: ir.Node) -> Replacement:
    """BatchNormalization is written as arithmetic, with reductions over the batch if it is in training mode."""
    x, scale, bias, *running = operands(node, 5)
    dtype, rank, is_training = require_float(x), require_rank(x), attribute(node, "training_mode", 0)
    require(op.opset >= 7 and attribute(node, "spatial", 1), "it has a form from before opset 9")
    require(is_training or len(node.outputs) == 1, "it has the training outputs from before opset 14")
    wide, updated = widen(op, x), []
    if is_training:
        deviations, average, variance = centre(op, wide, [axis for axis in range(rank) if axis != 1])
        momentum = attribute(node, "momentum", 0.9)
        for old, new in zip(running, (average, variance), strict=True):
            kept = op.Mul(op.cast(old, require_float(wide)), momentum)
            updated.append(op.cast(op.Add(kept, op.Mul(op.Reshape(new, [-1]), 1 - momentum)), require_float(old)))
    else:
        average, variance = (_by_channel(op, each, wide, rank) for each in running)
        deviations = op.Sub(wide, average)
    normal = op.Div(deviations, op.Sqrt(op.Add(variance, attribute(node, "epsilon", 1e-5))))
    return [op.cast(_scale_channels(op, normal, scale, bias, rank), dtype), *updated]


@replaces("MeanVarianceNormalization")
def expand_mean_variance_normalization(op: Builder, node: ir.Node) -> Replacement:
    """MeanVarianceNormalization is written with reductions, and subtracts the mean before it squares."""
    (x,) = operands(node, 1)
    require(not {"across_channels", "normalize_variance"} & {*node.attributes}, "it has a form from before opset 9")
    axes = attribute(node, "axes", (0, 2, 3)) or range(require_rank(x))
    require(axes, "its input is a scalar")
    deviations, _, variance = centre(op, widen(op, x), axes)
    return op.cast(op.Div(deviations, op.Add(op.Sqrt(variance), attribute(node, "epsilon", 1e-9))), require_float(x))


@replaces("LpNormalization")
def expand_lp_normalization(op: Builder, node: ir.Node) -> Replacement:
    """LpNormalization is written as a division by the norm, which leaves a vector of zeros as it is."""
    (x,), order, axes = operands(node, 1), attribute(node, "p", 2), [attribute(node, "axis", -1)]
    require(order in (1, 2), f"its p is {order}")
    wide = widen(op, x)
    norm = op.ReduceSum(op.Abs(wide), axes=axes) if order == 1 else op.Sqrt(op.ReduceSum(op.Mul(wide, wide), axes=axes))
    return op.cast(op.Where(op.Equal(norm, 0.0), 0.0, op.Div(wide, norm)), require_float(x))


def layer_norm(
    op: Builder, x: ir.Value, scale: ir.Value, bias: ir.Value | None, axes: list[int], epsilon: float
) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Return the output, the mean and the standard deviation."""
    # The scale gives the type, since ONNX cannot infer that of a tensor that a vendor's operator computes.
    dtype = require_float(scale)
    deviations, average, variance = centre(op, widen(op, x, dtype), axes)
    deviation = op.Sqrt(op.Add(variance, epsilon))
    output = op.Mul(op.cast(op.Div(deviations, deviation), dtype), scale)
    return output if bias is None else op.Add(output, bias), average, deviation


def rms_norm(op: Builder, x: ir.Value, scale: ir.Value, axes: list[int], epsilon: float) -> tuple[ir.Value, ir.Value]:
    """Return the output and the root of the mean square."""
    dtype = require_float(scale)
    wide = widen(op, x, dtype)
    root = op.Sqrt(op.Add(mean_square(op, wide, axes), epsilon))
    return op.Mul(op.cast(op.Div(wide, root), dtype), scale), root


def _by_channel(op: Builder, vector: ir.Value, like: ir.Value, rank: int) -> ir.Value:
    vector = op.cast(vector, require_float(like))
    return op.Reshape(vector, [-1, *[1] * (rank - 2)]) if rank > 2 else vector


def _scale_channels(op: Builder, x: ir.Value, scale: ir.Value, bias: ir.Value, rank: int) -> ir.Value:
    return op.Add(op.Mul(x, _by_channel(op, scale, x, rank)), _by_channel(op, bias, x, rank))


@replaces("LRN")
def expand_lrn(op: Builder, node: ir.Node) -> Replacement:
    """LRN is written as a sum of shifted squares, which works for any rank and any size of its window."""
    (x,), size = operands(node, 1), attribute(node, "size")
    wide, others = widen(op, x), [0] * (require_rank(x) - 2)
    padded = op.Pad(op.Mul(wide, wide), pads=[0, (size - 1) // 2, *others, 0, size // 2, *others])
    total = reduce(op.Add, (part(op, padded, 1, at, at + 1 - size or None) for at in range(size)))
    scale = op.Add(op.Mul(total, attribute(node, "alpha", 1e-4) / size), attribute(node, "bias", 1.0))
    return op.cast(op.Div(wide, op.Pow(scale, attribute(node, "beta", 0.75))), require_float(x))
