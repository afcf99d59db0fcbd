"""Rules for the modes and attributes of Resize that releases refuse or ignore."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import (
    Expression,
    arange,
    have_same_size,
    parameter,
    sizes_of,
    tensor_input,
    vector,
)
from trtmatrix.graph.rewrites.interpolation import cubic_weight, linear_weight
from trtmatrix.graph.rewrites.rule import (
    NotApplicableError,
    attribute,
    constant,
    input_of,
    require,
    require_constant,
    require_rank,
    static_size,
)

_FLOAT, _INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_TRANSFORMATION = "coordinate_transformation_mode"


@dataclass(frozen=True)
class _Axis:
    number: int
    size: Expression
    new_size: Expression
    #: In FP32, like all coordinates here. ONNX Runtime uses that type too, and it decides ties in mode `nearest`.
    scale: Expression
    #: The start and the end of the region that `tf_crop_and_resize` reads.
    region: tuple[Expression, Expression] | None


@replaces("Resize")
def simplify_resize_modes(op: Builder, node: ir.Node) -> Replacement:
    """Resize gets more common modes that give the same result."""
    transformation, mode = attribute(node, _TRANSFORMATION), attribute(node, "mode", "nearest")
    scales = _scales(node)
    factors = constant(scales)
    changes: dict[str, Any] = {}
    if transformation == "tf_half_pixel_for_nn" and mode == "nearest" and attribute(node, "nearest_mode") == "floor":
        changes = {_TRANSFORMATION: "half_pixel", "nearest_mode": "round_prefer_ceil"}
    # This mode differs only in how it spreads the fraction that the output's size has lost.
    is_whole = factors is not None and bool((factors % 1 == 0).all())
    if transformation == "half_pixel_symmetric" and mode != "nearest" and (is_whole or _has_exact_sizes(node)):
        changes[_TRANSFORMATION] = "half_pixel"
    if attribute(node, "antialias", 0) and (mode == "nearest" or _only_enlarges(node)):
        changes["antialias"] = None
    require(changes, "no other modes give the same result")
    return op.like(node, node.inputs, **changes)


@replaces("Resize")
def resize_every_axis(op: Builder, node: ir.Node) -> Replacement:
    """Resize lists a scale or a size for every axis, in the place of the attribute `axes`."""
    require("axes" in node.attributes, "it has no axes")
    require(attribute(node, _TRANSFORMATION) != "tf_crop_and_resize", "it crops")
    sizes, axes, scales = sizes_of(op, node.inputs[0]), _axis_numbers(node), _scales(node)
    require(scales is not None or _has_exact_sizes(node), "it keeps the aspect ratio")
    given = parameter(op, scales or input_of(node, 3))
    kept = sizes if scales is None else [given.like(1)] * len(sizes)
    every = vector(op, [given.take(axes.index(axis)) if axis in axes else each for axis, each in enumerate(kept)])
    return op.like(node, [node.inputs[0], None, *[None] * (scales is None), every.value], axes=None)


@replaces("Resize")
def expand_resize(op: Builder, node: ir.Node) -> Replacement:
    """Resize is written as a Gather of the nearest elements and their weighted sum, one axis at a time."""
    require(op.opset >= 11, "ONNX does not define its coordinates before opset 11")
    x, rank, mode = tensor_input(op, node), require_rank(node.inputs[0]), attribute(node, "mode", "nearest")
    require(mode in ("nearest", "linear", "cubic"), f"its mode '{mode}' is not known")
    require(mode == "nearest" or x.dtype.is_floating_point(), "runtimes round interpolated integers differently")
    y, outside = x if mode == "nearest" else x.widened(), []
    # Axes that shrink go first, which keeps the tensors between the steps small.
    for axis in sorted(_changed_axes(op, node), key=lambda axis: axis.scale.number or 1):
        coordinates = _coordinates(node, axis)
        if mode == "nearest":
            y = y.take(_nearest(node, coordinates).cast(_INT64).clip(0, axis.size - 1), axis.number)
        else:
            indices, weights = _neighbours(node, axis, coordinates)
            weights = weights.cast(y.dtype).along(axis.number, rank + 1, own_rank=2)
            y = (y.take(indices, axis.number) * weights).sum(axis.number + 1)
        if axis.region:
            is_outside = (coordinates < 0) | (coordinates > (axis.size - 1).cast(_FLOAT))
            outside.append(is_outside.along(axis.number, rank))
    if outside:
        y = (~reduce(Expression.__or__, outside)).where(y, attribute(node, "extrapolation_value", 0.0))
    return y.cast(x.dtype).value


def _scales(node: ir.Node) -> ir.Value | None:
    """Before opset 13, a node with sizes has an empty tensor for its scales."""
    if len(node.inputs) == 2:
        return node.inputs[1]
    sizes = input_of(node, 3)
    return input_of(node, 2) if sizes is None or (sizes.shape is not None and static_size(sizes, 0) == 0) else None


def _has_exact_sizes(node: ir.Node) -> bool:
    return _scales(node) is None and attribute(node, "keep_aspect_ratio_policy", "stretch") == "stretch"


def _axis_numbers(node: ir.Node) -> list[int]:
    rank = require_rank(node.inputs[0])
    return [axis % rank for axis in attribute(node, "axes") or range(rank)]


def _is_kept(node: ir.Node, axis: int) -> bool:
    """Return whether the axis keeps its size. Exporters also give one name to heights that differ."""
    is_trusted = axis == 0 or static_size(node.inputs[0], axis) is not None
    return is_trusted and have_same_size(node.inputs[0], node.outputs[0], axis)


def _only_enlarges(node: ir.Node) -> bool:
    if (scales := _scales(node)) is not None:
        return (factors := constant(scales)) is not None and bool((factors >= 1).all())
    changed = [axis for axis in _axis_numbers(node) if not _is_kept(node, axis)]
    sizes = [(static_size(node.inputs[0], axis), static_size(node.outputs[0], axis)) for axis in changed]
    return _has_exact_sizes(node) and all(old and new and new >= old for old, new in sizes)


def _changed_axes(op: Builder, node: ir.Node) -> list[_Axis]:
    numbers, every_size = _axis_numbers(node), sizes_of(op, node.inputs[0])
    sizes, crops = [every_size[number] for number in numbers], attribute(node, _TRANSFORMATION) == "tf_crop_and_resize"
    if _scales(node) is not None:
        require(not crops, "runtimes disagree on the size of a crop with scales")
        factors = require_constant(_scales(node), "its input 'scales'")
        require(len(factors) == len(numbers), "its scales do not fit its axes")
        scales = [Expression(op, factor, _FLOAT) for factor in factors]
        new_sizes = [_scaled(size, scale) for size, scale in zip(sizes, scales, strict=True)]
    else:
        new_sizes, scales = _requested_sizes(op, node, numbers, sizes)
    roi = parameter(op, node.inputs[1], [0] * len(numbers) + [1] * len(numbers)).cast(_FLOAT) if crops else None
    axes = []
    for place, (number, size, new_size, scale) in enumerate(zip(numbers, sizes, new_sizes, scales, strict=True)):
        region = None if roi is None else (roi.take(place), roi.take(len(numbers) + place))
        is_whole = region is None or (region[0].is_always(0) and region[1].is_always(1))
        require(size.number != 0, "its input is empty")
        if not (scale.is_always(1) and is_whole):
            axes.append(_Axis(number, size, new_size, scale, region))
    return axes


def _scaled(size: Expression, scale: Expression) -> Expression:
    if scale.number % 1 == 0:
        return size * int(scale.number)
    return (size.cast(_FLOAT) * scale).floor().cast(_INT64)


def _requested_sizes(
    op: Builder, node: ir.Node, numbers: list[int], sizes: list[Expression]
) -> tuple[list[Expression], list[Expression]]:
    """Return the new sizes and the scales of a node that has the input `sizes`."""
    require(input_of(node, 3), "it has neither scales nor sizes")
    given, is_exact = parameter(op, node.inputs[3]), _has_exact_sizes(node)
    new_sizes, scales = [], []
    for place, (number, size) in enumerate(zip(numbers, sizes, strict=True)):
        known = static_size(node.outputs[0], number) if is_exact and given.array is None else None
        new_sizes.append(given.take(place) if known is None else size.like(known))
        is_kept = is_exact and _is_kept(node, number)
        scales.append(Expression(op, 1, _FLOAT) if is_kept else new_sizes[-1].cast(_FLOAT) / size.cast(_FLOAT))
    if is_exact:
        return new_sizes, scales
    is_within = attribute(node, "keep_aspect_ratio_policy") == "not_larger"
    scale = reduce(Expression.at_most if is_within else Expression.at_least, scales)
    return [(size.cast(_FLOAT) * scale + 0.5).floor().cast(_INT64) for size in sizes], [scale] * len(sizes)


def _coordinates(node: ir.Node, axis: _Axis) -> Expression:
    """Return where in the input each element of the output lies."""
    x, size, new_size = arange(axis.new_size).cast(_FLOAT), axis.size.cast(_FLOAT), axis.new_size.cast(_FLOAT)
    steps, is_long = (new_size - 1).at_least(1), new_size > 1
    if axis.region:
        start, end = axis.region
        spread = start * (size - 1) + x * (end - start) * (size - 1) / steps
        return is_long.where(spread, (start + end) * 0.5 * (size - 1))
    match transformation := attribute(node, _TRANSFORMATION, "half_pixel"):
        case "half_pixel":
            return (x + 0.5) / axis.scale - 0.5
        case "half_pixel_symmetric":
            return size / 2 * (1 - new_size / (axis.scale * size)) + (x + 0.5) / axis.scale - 0.5
        case "pytorch_half_pixel":
            return is_long.where((x + 0.5) / axis.scale - 0.5, 0)
        case "align_corners":
            return x * (size - 1) / steps
        case "asymmetric":
            return x / axis.scale
        case "tf_half_pixel_for_nn":
            # Runtimes leave an axis with the scale 1 as it is.
            return (~axis.scale.equals(1)).where((x + 0.5) / axis.scale, x)
    raise NotApplicableError(f"its coordinate transformation '{transformation}' is not known")


def _nearest(node: ir.Node, coordinates: Expression) -> Expression:
    low = coordinates.floor()
    match mode := attribute(node, "nearest_mode", "round_prefer_floor"):
        case "floor":
            return low
        case "ceil":
            return coordinates.ceil()
        case "round_prefer_floor":
            return (coordinates - low > 0.5).where(low + 1, low)
        case "round_prefer_ceil":
            return (coordinates - low < 0.5).where(low, low + 1)
    raise NotApplicableError(f"its nearest_mode '{mode}' is not known")


def _neighbours(node: ir.Node, axis: _Axis, coordinates: Expression) -> tuple[Expression, Expression]:
    """Return the indices and the weights of the elements around each coordinate, a row for each."""
    is_cubic, antialias = attribute(node, "mode") == "cubic", attribute(node, "antialias", 0)
    # Antialiasing widens the kernel by as much as the axis shrinks.
    shrink = axis.scale.at_most(1) if antialias else axis.scale.like(1)
    radius = (shrink.like(1 + is_cubic) / shrink).ceil().cast(_INT64)
    indices = coordinates.floor().cast(_INT64).unsqueeze(1) + (arange(radius * 2) - (radius - 1))
    distance = (indices.cast(_FLOAT) - coordinates.unsqueeze(1)) * shrink
    weights = cubic_weight(distance, attribute(node, "cubic_coeff_a", -0.75)) if is_cubic else linear_weight(distance)
    if excludes := attribute(node, "exclude_outside", 0):
        weights = indices.is_index_of(axis.size).where(weights, 0)
    if excludes or antialias:
        total = weights.sum(1, keep=True)
        weights = weights / (~total.equals(0)).where(total, 1)
    return indices.clip(0, axis.size - 1), weights
