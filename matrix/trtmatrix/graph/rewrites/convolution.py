"""Rules for convolutions with dynamic channels, and for the attributes of transposed ones."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import arange, sizes_of, tensor_input
from trtmatrix.graph.rewrites.formulas import operands, part
from trtmatrix.graph.rewrites.rule import (
    attribute,
    input_of,
    require,
    require_constant,
    require_rank,
    require_shape,
    require_size,
    require_type,
    static_size,
)

_MAX_KERNEL_BYTES = 16 << 20
_MAX_GROUPS = 64


@replaces("Conv", "ConvTranspose")
def state_input_channels(op: Builder, node: ir.Node) -> Replacement:
    """A Reshape gives the input of a convolution the number of channels that its kernel requires."""
    x, kernel = node.inputs[:2]
    rank = require_rank(kernel)
    require(static_size(x, 1) is None, "its input has a static number of channels")
    channels = (
        require_size(kernel, 1) * attribute(node, "group", 1) if node.op_type == "Conv" else require_size(kernel, 0)
    )
    # A zero keeps the size of its axis.
    return op.like(node, [op.Reshape(x, [0, channels, *[0] * (rank - 2)]), *node.inputs[1:]])


@replaces("ConvTranspose")
def output_shape_as_pads(op: Builder, node: ir.Node) -> Replacement:
    """ConvTranspose gets the padding that follows from its `output_shape`, in the place of that attribute."""
    wanted, kernel = attribute(node, "output_shape"), require_shape(node.inputs[1])[2:]
    require(wanted, "it has no output_shape")
    strides, dilations, extra = (
        attribute(node, name) or [default] * len(kernel)
        for name, default in (("strides", 1), ("dilations", 1), ("output_padding", 0))
    )
    totals = [
        strides[at] * (require_size(node.inputs[0], 2 + at) - 1)
        + extra[at]
        + (kernel[at] - 1) * dilations[at]
        + 1
        - size
        for at, size in enumerate(wanted[-len(kernel) :])
    ]
    require(min(totals) >= 0, "its output_shape is larger than the whole output")
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
    pads = smaller + larger if attribute(node, "auto_pad") == "SAME_UPPER" else larger + smaller
    return op.like(node, node.inputs, output_shape=None, auto_pad=None, pads=pads)


@replaces("ConvTranspose")
def add_bias_separately(op: Builder, node: ir.Node) -> Replacement:
    """The bias of ConvTranspose becomes an Add, which reaches the outputs that no input reaches."""
    bias = input_of(node, 2)
    require(bias is not None, "it has no bias")
    (result,) = op.like(node, node.inputs[:2])
    return op.Add(result, op.Reshape(bias, [1, -1, *[1] * (require_rank(node.inputs[1]) - 2)]))


@replaces("ConvTranspose")
def spread_transposed_kernel(op: Builder, node: ir.Node) -> Replacement:
    """ConvTranspose gets a kernel with zeros between its elements, in the place of its dilation.

    The zeros are multiplied like any other weight, so the input must be finite.
    """
    dilations, shape = attribute(node, "dilations", ()), require_shape(node.inputs[1])
    require(any(each > 1 for each in dilations), "it has no dilation")
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(shape[2:], dilations, strict=True)]
    size = math.prod([*shape[:2], *extents]) * require_type(node.inputs[1]).itemsize
    require(size <= _MAX_KERNEL_BYTES, f"its kernel would grow beyond {_MAX_KERNEL_BYTES >> 20} MiB")
    strides, extra = attribute(node, "strides") or [1] * len(extents), attribute(node, "output_padding", ())
    require(all(map(int.__lt__, extra, strides)), "its output_padding is as large as its stride")
    kernel = require_constant(node.inputs[1], "its kernel")
    spread = np.zeros([*shape[:2], *extents], kernel.dtype)
    spread[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = kernel
    inputs = [node.inputs[0], op.constant(spread), *node.inputs[2:]]
    return op.like(node, inputs, dilations=None, kernel_shape=extents)


@replaces("ConvTranspose")
def spread_transposed_input(op: Builder, node: ir.Node) -> Replacement:
    """ConvTranspose gets an input with zeros between its elements, in the place of its stride and output_padding."""
    x, sizes, strides = tensor_input(op, node), sizes_of(op, node.inputs[0]), attribute(node, "strides", ())
    require(any(each > 1 for each in strides), "it has no stride")
    is_explicit = attribute(node, "auto_pad", "NOTSET") in ("NOTSET", "VALID") and not attribute(node, "output_shape")
    require(is_explicit, "its padding follows from auto_pad or output_shape")
    extra = attribute(node, "output_padding") or [0] * len(strides)
    for axis, (size, stride, more) in enumerate(zip(sizes[2:], strides, extra, strict=True), start=2):
        if stride > 1 or more:
            positions = arange((size - 1) * stride + (1 + more))
            sources = (positions / stride).at_most(size - 1)
            x = (sources * stride).equals(positions).along(axis, len(sizes)).where(x.take(sources, axis), 0)
    return op.like(node, [x.value, *node.inputs[1:]], strides=None, output_padding=None)


@replaces("ConvTranspose")
def split_groups(op: Builder, node: ir.Node) -> Replacement:
    """A ConvTranspose with groups becomes one ConvTranspose for each group, and a Concat."""
    (x, kernel), bias, groups = operands(node, 2), input_of(node, 2), attribute(node, "group", 1)
    require(1 < groups <= _MAX_GROUPS, f"it does not have 2 to {_MAX_GROUPS} groups")
    reads, writes = require_size(kernel, 0) // groups, require_size(kernel, 1)
    results = []
    for at in range(groups):
        inputs = [part(op, value, axis, at * reads, (at + 1) * reads) for value, axis in ((x, 1), (kernel, 0))]
        inputs += [] if bias is None else [part(op, bias, 0, at * writes, (at + 1) * writes)]
        results += op.like(node, inputs, group=None)
    return op.Concat(*results, axis=1)
