"""Rules for operators that count, repeat, split or pick elements."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import arange, sizes_of, tensor_input
from trtmatrix.graph.rewrites.rule import (
    attribute,
    constant,
    input_of,
    require,
    require_constant,
    require_rank,
    require_size,
    require_type,
    static_size,
)


@replaces("Shape")
def slice_the_shape(op: Builder, node: ir.Node) -> Replacement:
    """A Shape with `start` or `end` becomes the whole shape and a Slice."""
    require({"start", "end"} & {*node.attributes}, "it has neither start nor end")
    (x,), start, end = node.inputs, attribute(node, "start", 0), attribute(node, "end", 2**31 - 1)
    if x is not None and x.shape is not None:
        axes = range(len(x.shape))[start:end]
        if not axes:
            return op.sizes()
        start, end = axes.start, axes.stop
    return op.Slice(op.Shape(x), [start], [end])


@replaces("Split")
def split_with_sizes(op: Builder, node: ir.Node) -> Replacement:
    """A Split with `num_outputs` is given the size of each part."""
    require("num_outputs" in node.attributes, "it has no num_outputs")
    x, axis, parts = tensor_input(op, node).value, attribute(node, "axis", 0), len(node.outputs)
    if (size := static_size(x, axis)) is not None:
        step = -(-size // parts)
        sizes = [min(step * (part + 1), size) - min(step * part, size) for part in range(parts)]
        return op.several("Split", parts, x, sizes, axis=axis)
    length = op.Div(op.Add(op.size(x, axis), parts - 1), parts)
    bounds = [op.Mul(length, part) for part in range(parts + 1)]
    return [op.Slice(x, bounds[part], bounds[part + 1], [axis]) for part in range(parts)]


@replaces("EyeLike")
def eye_as_comparison(op: Builder, node: ir.Node) -> Replacement:
    """EyeLike compares the numbers of the rows with those of the columns."""
    (x,) = node.inputs
    require(require_rank(x) == 2, "its input is no matrix")
    rows, columns = map(arange, sizes_of(op, x))
    diagonal = (rows.unsqueeze(1) + attribute(node, "k", 0)).equals(columns)
    return op.cast(diagonal.value, ir.DataType(attribute(node, "dtype") or require_type(x)))


@replaces("Range")
def range_from_counter(op: Builder, node: ir.Node) -> Replacement:
    """A Range whose length the model declares is a constant counter times `delta` plus `start`."""
    start, _, delta = node.inputs
    length, dtype = require_size(node.outputs[0], 0), require_type(start)
    require(dtype.itemsize >= 4 and length <= 2**20, "its counter would be too long, or inexact in its type")
    return op.Add(op.Mul(op.constant(np.arange(length), dtype), delta), start)


@replaces("Tile")
def tile_as_gather(op: Builder, node: ir.Node) -> Replacement:
    """A Tile with constant repeats gathers each repeated axis."""
    result, repeats = tensor_input(op, node), require_constant(input_of(node, 1), "its list of repeats")
    require(op.opset >= 6, "it has the inputs of opset 1")
    for axis, (size, times) in enumerate(zip(sizes_of(op, result.value), repeats.tolist(), strict=True)):
        if times != 1:
            result = result.take(arange(size * times) % size.at_least(1), axis)
    return result.value


@replaces("Compress")
def compress_as_gather(op: Builder, node: ir.Node) -> Replacement:
    """Compress gathers the positions at which its condition holds, which NonZero finds unless they are constant."""
    (x, condition), axis = node.inputs, attribute(node, "axis")
    if (known := constant(condition)) is not None:
        positions = op.constant(np.flatnonzero(known), ir.DataType.INT64)
    else:
        positions = op.Squeeze(op.NonZero(condition), axes=[0])
    return op.Gather(op.Reshape(x, [-1]) if axis is None else x, positions, axis=axis or 0)
