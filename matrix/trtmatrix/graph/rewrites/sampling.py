"""Rules for operators that sample an image at computed points: GridSample, AffineGrid and DeformConv."""

from __future__ import annotations

import math
from functools import reduce

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, arange, parameter, product, sizes_of, tensor_input
from trtmatrix.graph.rewrites.interpolation import (
    Neighbour,
    channels_last,
    cubic_weight,
    linear_pixels,
    neighbour_at,
    weighted_corners,
)
from trtmatrix.graph.rewrites.rule import attribute, input_of, require, require_rank, require_size, static_size
from trtmatrix.graph.rewrites.windows import windows_of

#: TensorRT has no Conv with more.
_MAX_DEFORMED_AXES = 3


@replaces("GridSample")
def default_grid_sample_mode(op: Builder, node: ir.Node) -> Replacement:
    """GridSample's mode `linear` is left to the default, since some releases take that name for `nearest`."""
    require(attribute(node, "mode") == "linear", "it does not name the mode 'linear'")
    require(require_rank(node.inputs[0]) == 4, "its input is not an image")
    return op.like(node, node.inputs, mode=None)


@replaces("GridSample")
def expand_grid_sample(op: Builder, node: ir.Node) -> Replacement:
    """GridSample is written as a Gather of the pixels around each point, and their weighted sum."""
    x, grid = tensor_input(op, node), tensor_input(op, node, 1).widened()
    (batch, channels, *sizes), mode = sizes_of(op, node.inputs[0]), attribute(node, "mode", "linear").removeprefix("bi")
    rank, padding = len(sizes) + 2, attribute(node, "padding_mode", "zeros")
    require(mode in ("nearest", "linear", "cubic"), f"its mode '{mode}' is not known")
    require(padding in ("zeros", "border", "reflection"), f"its padding_mode '{padding}' is not known")
    require(x.dtype.is_floating_point(), "its input is not of a floating-point type")
    # The grid lists the axes from the last to the first.
    points = [grid.take([place], rank - 1) for place in reversed(range(len(sizes)))]
    axes = [_grid_neighbours(node, mode, padding, each, size) for each, size in zip(points, sizes, strict=True)]
    pixels = channels_last(x.widened(), batch, channels, sizes)
    y = reduce(Expression.__add__, weighted_corners(pixels, arange(batch).along(0, rank), sizes, axes))
    return y.transpose(0, rank - 1, *range(1, rank - 1)).cast(x.dtype).value


@replaces("AffineGrid")
def expand_affine_grid(op: Builder, node: ir.Node) -> Replacement:
    """AffineGrid is written as the sum of its matrix's columns, each times the coordinates along one axis."""
    theta, shape = tensor_input(op, node), parameter(op, node.inputs[1])
    is_aligned = attribute(node, "align_corners", 0)
    count = static_size(node.inputs[1], 0) or require_size(node.inputs[0], 1) + 2
    require(count in (4, 5), "its size is not that of an image or a volume")
    # The axes become: image, the spatial axes, coordinate, column of the matrix.
    columns = theta.widened().unsqueeze(*range(1, count - 1))
    y = columns.take(count - 2, count)
    for axis in range(1, count - 1):
        size = shape.take(axis + 1)
        require(not is_aligned or size.number != 1, "runtimes disagree on the aligned corners of an axis of size 1")
        steps, length = arange(size).cast(y.dtype) * 2, size.cast(y.dtype)
        points = steps / (length - 1).at_least(1) if is_aligned else (steps + 1) / length
        y = y + columns.take(count - 2 - axis, count) * (points - 1).along(axis, count)
    return y.cast(theta.dtype).value


@replaces("DeformConv")
def expand_deform_conv(op: Builder, node: ir.Node) -> Replacement:
    """DeformConv is written as a Gather of the pixels around its shifted points, and an ordinary Conv over them."""
    x, (batch, channels, *sizes) = tensor_input(op, node), sizes_of(op, node.inputs[0])
    rank, groups = len(sizes), attribute(node, "offset_group", 1)
    require(rank <= _MAX_DEFORMED_AXES, f"it has more than {_MAX_DEFORMED_AXES} spatial axes")
    kernels = attribute(node, "kernel_shape") or [require_size(node.inputs[1], 2 + axis) for axis in range(rank)]
    windows, images = windows_of(node, sizes, kernels), batch * groups
    counts = [window.count for window in windows]
    # Each window gets a block of its own in a larger image, so that the Conv can use the weights as they are.
    blocks = [count * kernel for count, kernel in zip(counts, kernels, strict=True)]
    interleaved = [0, *(1 + axis + shift for axis in range(rank) for shift in (rank, 0))]

    def in_blocks(values: Expression) -> Expression:
        return values.reshape(images, *kernels, *counts).transpose(*interleaved).reshape(images, *blocks, 1)

    offsets = tensor_input(op, node, 2).widened().reshape(images * math.prod(kernels), rank, product(op, counts))
    axes = []
    for axis, window in enumerate(windows):
        regular = window.positions().reshape(blocks[axis]).cast(offsets.dtype).along(axis + 1, rank + 2)
        pixels = linear_pixels(in_blocks(offsets.take(axis, 1)) + regular)
        axes.append([neighbour_at(*each, window.size, zero_outside=True) for each in pixels])
    rows = channels_last(x.widened().reshape(images, channels / groups, *sizes), images, channels / groups, sizes)
    columns = reduce(Expression.__add__, weighted_corners(rows, arange(images).along(0, rank + 2), sizes, axes))
    if input_of(node, 4) is not None:
        columns = columns * in_blocks(tensor_input(op, node, 4).widened())
    columns = columns.transpose(0, rank + 1, *range(1, rank + 1)).reshape(batch, channels, *blocks).cast(x.dtype)
    attributes = {"kernel_shape": list(kernels), "strides": list(kernels), "group": attribute(node, "group", 1)}
    return op.Conv(columns.value, node.inputs[1], input_of(node, 3), **attributes)


def _grid_neighbours(node: ir.Node, mode: str, padding: str, points: Expression, size: Expression) -> list[Neighbour]:
    length, is_aligned = size.cast(points.dtype), attribute(node, "align_corners", 0)
    points = (points + 1) / 2 * (length - 1) if is_aligned else ((points + 1) * length - 1) / 2
    if mode == "nearest":
        pixels = [(points.like(points.op.Round(points.value)), points.like(1))]
    elif mode == "linear":
        pixels = linear_pixels(points)
    else:
        around = [points.floor() + offset for offset in (-1, 0, 1, 2)]
        pixels = [(pixel, cubic_weight(pixel - points, -0.75)) for pixel in around]
    if padding == "reflection":
        pixels = [(_reflect(pixel, length, is_aligned), weight) for pixel, weight in pixels]
    return [neighbour_at(pixel, weight, size, padding == "zeros") for pixel, weight in pixels]


def _reflect(pixel: Expression, length: Expression, is_aligned: bool) -> Expression:
    """The mirrors are the centres of the outermost pixels if the corners are aligned, and else their outer edges."""
    period = ((length - 1) * 2).at_least(1) if is_aligned else length * 2
    # The half keeps the quotient away from whole numbers, where a GPU's division may round the other way.
    phase = pixel - ((pixel + 0.5) / period).floor() * period
    return phase.at_most(period - int(not is_aligned) - phase)
