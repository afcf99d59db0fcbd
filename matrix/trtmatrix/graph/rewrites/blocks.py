"""Rules for operators that move blocks of an image: Col2Im and SpaceToDepth."""

from __future__ import annotations

import math

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, arange, parameter, sizes_of, tensor_input
from trtmatrix.graph.rewrites.rule import attribute, require, require_constant
from trtmatrix.graph.rewrites.windows import Window, windows_of

#: TensorRT takes eight axes, and the blocks need two for each spatial axis and one more.
_MAX_SPATIAL_AXES = 3


@replaces("Col2Im")
def expand_col2im(op: Builder, node: ir.Node) -> Replacement:
    """Col2Im is written as a Gather of the block elements that fall on each pixel, and their sum."""
    x, (batch, columns, _) = tensor_input(op, node), sizes_of(op, node.inputs[0])
    kernels = require_constant(node.inputs[2], "its block shape").tolist()
    rank, image = len(kernels), parameter(op, node.inputs[1])
    require(rank <= _MAX_SPATIAL_AXES, f"it has more than {_MAX_SPATIAL_AXES} spatial axes")
    windows = windows_of(node, [image.take(axis) for axis in range(rank)], kernels)
    channels, counts = columns / math.prod(kernels), [window.count for window in windows]
    y = x.widened().reshape(batch * channels, *kernels, *counts)
    y = y.transpose(0, *(1 + axis + shift for axis in range(rank) for shift in (rank, 0)))
    y = y.reshape(batch, channels, *(count * kernel for count, kernel in zip(counts, kernels, strict=True)))
    for window in windows:
        y = _add_blocks(y, window, rank + 2)
    return y.cast(x.dtype).value


@replaces("SpaceToDepth")
def expand_space_to_depth(op: Builder, node: ir.Node) -> Replacement:
    """SpaceToDepth is written as a Transpose between two Reshapes."""
    sizes, block, mode = sizes_of(op, node.inputs[0]), attribute(node, "blocksize"), attribute(node, "mode", "DCR")
    require(len(sizes) == 4 and block and mode in ("DCR", "CRD"), "its input or its attributes are not valid")
    batch, channels, rows, columns = sizes[0], sizes[1], sizes[2] / block, sizes[3] / block
    y = tensor_input(op, node).reshape(batch, channels, rows, block, columns, block)
    y = y.transpose(0, 3, 5, 1, 2, 4) if mode == "DCR" else y.transpose(0, 1, 3, 5, 2, 4)
    return y.reshape(batch, channels * block**2, rows, columns).value


def _add_blocks(x: Expression, window: Window, rank: int) -> Expression:
    """Turn an axis that holds one block after another into an axis of the image."""
    pixels = (arange(window.size) + window.before).unsqueeze(1)
    if window.dilation == 1:  # Only every stride-th element of a block can fall on a given pixel.
        overlap = math.ceil(window.kernel / window.stride)
        elements = pixels % window.stride + arange(pixels.like(overlap)) * window.stride
    else:
        overlap, elements = window.kernel, arange(pixels.like(window.kernel))
    starts = pixels - elements * window.dilation
    blocks = starts / window.stride
    is_there = (blocks * window.stride).equals(starts) & blocks.is_index_of(window.count) & (elements < window.kernel)
    sources = is_there.where(blocks * window.kernel + elements, 0)
    if overlap == 1:
        return is_there.take(0, 1).along(window.axis, rank).where(x.take(sources.take(0, 1), window.axis), 0)
    parts = is_there.along(window.axis, rank + 1, own_rank=2).where(x.take(sources, window.axis), 0)
    return parts.sum(window.axis + 1)
