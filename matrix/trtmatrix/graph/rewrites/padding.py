"""Rules for Pad: its `axes`, negative amounts, and the mode `wrap`; and for CenterCropPad."""

from __future__ import annotations

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, arange, parameter, sizes_of, tensor_input, vector
from trtmatrix.graph.rewrites.rule import attribute, input_of, require, require_constant, require_rank

#: For each axis, what is added before and after it. A negative amount is removed.
_Amounts = list[tuple[Expression, Expression]]


@replaces("Pad")
def pad_every_axis(op: Builder, node: ir.Node) -> Replacement:
    """Pad lists the amounts for every axis, in the place of the input `axes`."""
    require(input_of(node, 3), "it has no axes")
    return _pad(op, node, tensor_input(op, node), _amounts(op, node))


@replaces("Pad")
def crop_with_slice(op: Builder, node: ir.Node) -> Replacement:
    """The negative amounts of a Pad become a Slice."""
    x, amounts = tensor_input(op, node), _amounts(op, node)
    numbers = [each.number for pair in amounts for each in pair]
    require(None not in numbers, "its amounts are not constant")
    require(any(number < 0 for number in numbers), "it has no negative amounts")
    # Only constant padding may be cropped again. The other modes repeat what is left after cropping.
    is_constant = attribute(node, "mode", "constant") == "constant"
    if not is_constant:
        x = _crop(x, amounts)
    if any(number > 0 for number in numbers):
        x = x.like(_pad(op, node, x, [(before.at_least(0), after.at_least(0)) for before, after in amounts]))
    return (_crop(x, amounts) if is_constant else x).value


@replaces("Pad")
def expand_pad(op: Builder, node: ir.Node) -> Replacement:
    """Pad is written as a Gather of the elements that it repeats, or as a Concat with its constant."""
    x, sizes, mode = tensor_input(op, node), sizes_of(op, node.inputs[0]), attribute(node, "mode", "constant")
    require(mode in ("constant", "edge", "reflect", "wrap"), f"its mode '{mode}' is not known")
    require(x.dtype != ir.DataType.STRING, "its input holds strings")
    for axis, (before, after) in enumerate(_amounts(op, node)):
        if before.is_always(0) and after.is_always(0):
            continue
        if mode == "constant":
            x = _pad_with_constant(x, _fill(op, node, x), sizes, axis, before, after)
        else:
            x = x.take(_repeated_positions(mode, sizes[axis], before, after), axis)
        sizes[axis] = sizes[axis] + before + after
    return x.value


@replaces("CenterCropPad")
def expand_center_crop_pad(op: Builder, node: ir.Node) -> Replacement:
    """CenterCropPad is written as a Gather from its input and a border of zeros."""
    x, sizes, shape = tensor_input(op, node), sizes_of(op, node.inputs[0]), parameter(op, node.inputs[1])
    require(sizes and x.dtype != ir.DataType.STRING, "its input is a scalar or holds strings")
    for place, axis in enumerate(each % len(sizes) for each in attribute(node, "axes") or range(len(sizes))):
        added = shape.take(place).cast(ir.DataType.INT64) - sizes[axis]
        # The division rounds toward zero, so the end gets or loses the odd element.
        x = _pad_with_constant(x, x.like(0), sizes, axis, added / 2, added - added / 2)
        sizes[axis] = sizes[axis] + added
    return x.value


def _amounts(op: Builder, node: ir.Node) -> _Amounts:
    rank, given = require_rank(node.inputs[0]), input_of(node, 3)
    require(op.opset >= 2 and rank, "it has no amounts")
    pads = parameter(op, input_of(node, 1), attribute(node, "pads"))
    axes = range(rank) if given is None else require_constant(given, "its input 'axes'").tolist()
    require(pads.array is None or len(pads.array) == 2 * len(axes), "its amounts do not fit its axes")
    amounts = [(pads.like(0), pads.like(0))] * rank
    for place, axis in enumerate(axes):
        amounts[axis] = pads.take(place), pads.take(len(axes) + place)
    return amounts


def _pad(op: Builder, node: ir.Node, x: Expression, amounts: _Amounts) -> ir.Value:
    pads = vector(op, [pair[side] for side in (0, 1) for pair in amounts])
    if "pads" in node.attributes and pads.array is not None:
        return op.like(node, [x.value], pads=pads.array.tolist())[0]
    return op.like(node, [x.value, pads.value, *filter(None, [input_of(node, 2)])])[0]


def _crop(x: Expression, amounts: _Amounts) -> Expression:
    for axis, (before, after) in enumerate(amounts):
        if before.number < 0 or after.number < 0:
            x = x.slice(axis, max(-before.number, 0), after.number if after.number < 0 else None)
    return x


def _fill(op: Builder, node: ir.Node, x: Expression) -> Expression:
    value = input_of(node, 2)
    return x.like(attribute(node, "value", 0)) if value is None else parameter(op, value).reshape()


def _pad_with_constant(
    x: Expression, fill: Expression, sizes: list[Expression], axis: int, before: Expression, after: Expression
) -> Expression:
    """Gather from the input with one constant element at its end, which also works if the input is empty."""
    op, size = x.op, sizes[axis]
    positions = arange(size + before + after) - before
    if (is_inside := positions.is_index_of(size)).is_always(True):
        return x.take(positions, axis)
    border = fill.expand(*sizes[:axis], 1, *sizes[axis + 1 :]).value
    return x.like(op.Concat(x.value, border, axis=axis)).take(is_inside.where(positions, size), axis)


def _repeated_positions(mode: str, size: Expression, before: Expression, after: Expression) -> Expression:
    kept = size + before.at_most(0) + after.at_most(0)
    require(not (kept < 1).is_always(True), "it has no elements to repeat")
    positions = arange(size + before + after) - before.at_least(0)
    if mode == "edge":
        positions = positions.clip(0, kept - 1)
    elif mode == "wrap":
        positions = positions % kept.at_least(1)
    else:
        period = ((kept - 1) * 2).at_least(1)
        phase = positions % period
        positions = phase.at_most(period - phase)
    return positions - before.at_most(0)
