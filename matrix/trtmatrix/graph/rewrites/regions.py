"""Rules for RoiAlign, which TensorRT computes with a plugin that some releases lack or cannot load."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, arange, sizes_of, tensor_input
from trtmatrix.graph.rewrites.interpolation import (
    channels_last,
    linear_pixels,
    linear_weight,
    neighbour_at,
    weighted_corners,
)
from trtmatrix.graph.rewrites.rule import attribute, require

#: Adaptive points are over half a pixel apart, so four can be within one pixel of a pixel. The rest are a margin.
_CANDIDATE_POINTS = 6


class _Bins(NamedTuple):
    """How the boxes are divided along one axis."""

    number: int
    #: Of each box, as [boxes, 1, 1].
    extent: Expression
    #: Of each bin, as [boxes, bins, 1].
    starts: Expression


@replaces("RoiAlign")
def expand_roi_align(op: Builder, node: ir.Node) -> Replacement:
    """RoiAlign is written as a Gather of the pixels around each sampling point, and a reduction for each bin."""
    x, samples, mode = tensor_input(op, node), int(attribute(node, "sampling_ratio", 0)), attribute(node, "mode", "avg")
    batch, channels, *sizes = sizes_of(op, node.inputs[0])
    require(len(sizes) == 2 and mode in ("avg", "max"), "its input or its mode is not valid")
    require(samples > 0, "its sampling_ratio is 0, so the number of points depends on each box")
    axes = []
    for axis, size in enumerate(sizes):
        bins = _bins(op, node, axis)
        points = _points(bins, arange(size.like(samples)).cast(bins.extent.dtype), bins.extent.like(samples))
        # The axes become: box, row of bins, sample, column of bins, sample, channel.
        points = points.unsqueeze(*((1, 2, 5) if axis else (3, 4, 5)))
        clipped, is_near = _within_image(points, size)
        neighbours = [neighbour_at(*each, size, zero_outside=False) for each in linear_pixels(clipped)]
        axes.append([each._replace(is_inside=is_near) for each in neighbours])
    image = tensor_input(op, node, 2).along(0, 6)
    terms = weighted_corners(channels_last(x.widened(), batch, channels, sizes), image, sizes, axes)
    if mode == "avg":
        y = reduce(Expression.__add__, terms).sum(4).sum(2) / (samples * samples)
    else:  # ONNX takes the largest of the weighted pixels, not of their sums.
        y = reduce(Expression.at_least, terms).reduce("ReduceMax", 4, samples).reduce("ReduceMax", 2, samples)
    return y.transpose(0, 3, 1, 2).cast(x.dtype).value


@replaces("RoiAlign")
def expand_adaptive_roi_align(op: Builder, node: ir.Node) -> Replacement:
    """RoiAlign with `sampling_ratio=0` is written as two MatMuls, with the weights of the rows and of the columns.

    Every pixel is multiplied for every box, so the input must be finite.
    """
    require(attribute(node, "sampling_ratio", 0) <= 0, "it has a sampling_ratio")
    require(attribute(node, "mode", "avg") == "avg", "it takes the maximum of a varying number of points")
    x, sizes, boxes = tensor_input(op, node), sizes_of(op, node.inputs[0]), sizes_of(op, node.inputs[1])[0]
    require(len(sizes) == 4, "its input is not an image")
    (batch, channels, height, width), rows, columns = sizes, _bins(op, node, 0), _bins(op, node, 1)
    is_own_image = tensor_input(op, node, 2).along(0, 4).equals(arange(batch).unsqueeze(1))
    row_weights = is_own_image.where(_pixel_weights(rows, height).unsqueeze(2), 0)
    pixels = x.widened().transpose(0, 2, 1, 3).reshape(batch * height, channels * width)
    y = pixels.like(op.MatMul(row_weights.reshape(boxes * rows.number, batch * height).value, pixels.value))
    y = y.reshape(boxes, channels * rows.number, width)
    y = y.like(op.MatMul(y.value, _pixel_weights(columns, width).transpose(0, 2, 1).value))
    return y.reshape(boxes, rows.number, channels, columns.number).transpose(0, 2, 1, 3).cast(x.dtype).value


def _bins(op: Builder, node: ir.Node, axis: int) -> _Bins:
    boxes = tensor_input(op, node, 1).widened() * attribute(node, "spatial_scale", 1.0)
    is_shifted = op.opset >= 16 and attribute(node, "coordinate_transformation_mode", "half_pixel") == "half_pixel"
    start, end = (boxes.take([[column - axis]], axis=1) - 0.5 * is_shifted for column in (1, 3))
    number = attribute(node, "output_width" if axis else "output_height", 1)
    extent = end - start if is_shifted else (end - start).at_least(1)
    steps = arange(Expression(op, number, ir.DataType.INT64)).cast(boxes.dtype).unsqueeze(1)
    return _Bins(number, extent, start + steps * (extent / number))


def _points(bins: _Bins, samples: Expression, count: Expression) -> Expression:
    """Return where these samples lie, if each bin has `count` of them."""
    return bins.starts + (samples + 0.5) * (bins.extent / bins.number) / count


def _within_image(points: Expression, size: Expression) -> tuple[Expression, Expression]:
    """Return the points moved into the image, and which of them count. Those over a pixel outside read zero."""
    limit = size.cast(points.dtype)
    return points.clip(0, limit - 1), ~((points < -1) | (points > limit))


def _pixel_weights(bins: _Bins, size: Expression) -> Expression:
    """Return the share of each pixel in the mean of each bin, as [boxes, bins, pixels]."""
    # This is ceil(extent / number), even where a GPU's division is not exact.
    count = (bins.extent / bins.number + 0.5).floor()
    count = (count * bins.number < bins.extent).where(count + 1, count)
    pixels, divisor = arange(size).cast(count.dtype), count.at_least(1)
    spacing = (bins.extent / bins.number / divisor).at_least(0.5)
    first = (count > 1).where(((pixels - 1 - bins.starts) / spacing - 0.5).floor().at_least(0), 0)
    terms = []
    for candidate in range(_CANDIDATE_POINTS):
        clipped, is_near = _within_image(_points(bins, first + candidate, divisor), size)
        terms.append((is_near & (first + candidate < count)).where(linear_weight(clipped - pixels), 0))
    return reduce(Expression.__add__, terms) / divisor
