"""Recognizes the inputs that hold lengths or scales, from their names and from the nodes that read them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from trtmatrix.graph.readers import KEEP_AXES, KEEP_VALUES, constant_of, origins, readers

if TYPE_CHECKING:
    import onnx_ir as ir

    from trtmatrix.graph.input_hints import Input

#: "resize" is a scale for each axis of a tensor.
Scale = Literal["positive", "resize"]

_LENGTH = re.compile(r"(?:seq|valid|[a-z])?(?:len|lens|length|lengths)")
#: Lengths of something other than an input.
_OTHER_LENGTHS = {"max", "min", "hop", "win", "window", "past", "cache", "out", "output", "scale"}
_SCALE = re.compile(r"(?:scale|scaling|speed|pace|temperature|sigma|std|variance|eps|epsilon|rate|ratio|factor)s?")
#: The position of the input, by operator.
_LENGTH_OPERANDS = {"LSTM": 4, "GRU": 4, "RNN": 4, "ReverseSequence": 1}
_SCALE_OPERANDS = {"QuantizeLinear": 1, "DequantizeLinear": 1, "BatchNormalization": 4, "Resize": 2, "Upsample": 1}
_COMPARISONS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


def scale_kind(port: Input, value: ir.Value | None) -> Scale | None:
    for node, position in readers(value, {"Cast", "Identity"}):
        # Up to opset 10, Resize has no `roi` input.
        is_resize = node.op_type in ("Resize", "Upsample")
        if position == (1 if is_resize and len(node.inputs) == 2 else _SCALE_OPERANDS.get(node.op_type)):
            return "resize" if is_resize else "positive"
    return "positive" if len(port.axes or ()) <= 2 and any(map(_SCALE.fullmatch, _words(port.name))) else None


def measured_axis(
    port: Input, inputs: Sequence[Input], values: Mapping[str, ir.Value | None]
) -> tuple[str, int] | None:
    """If the input holds lengths, return the input that they measure and the position of its axis."""
    if port.limit is not None or sum(axis.size != 1 for axis in port.axes or ()) > 1:
        return None
    others = [each for each in inputs if each is not port and each.axes and not _is_named_as_length(each)]
    named = [(each.name, at) for each in others for at, axis in each.dynamic_axes.items() if axis.name == port.name]
    counters = list(_counters(values[port.name])) if port.is_integer else []
    ranks = {each.name: len(each.axes or ()) for each in others}
    counted = [(name, at % ranks[name]) for node in counters for name, at in _counted_axis(node) if name in ranks]
    if port.is_integer and named + counted:
        return (named + counted)[0]
    has_name = _is_named_as_length(port) and _OTHER_LENGTHS.isdisjoint(_words(port.name))
    if not (counters or has_name):
        return None
    read = {each.name for node in counters for each in origins(node.inputs[0], KEEP_VALUES)}
    stem, position = set(_words(port.name)), inputs.index(port)

    def likelihood(each: Input) -> tuple[bool, int, bool, bool, int]:
        distance, shared = position - inputs.index(each), len(stem.intersection(_words(each.name)))
        return each.name in read, shared, ranks[each.name] > 1, distance > 0, -abs(distance)

    measured = max((each for each in others if _time_axes(each, port)), key=likelihood, default=None)
    return None if measured is None else (measured.name, _time_axes(measured, port)[0])


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _is_named_as_length(port: Input) -> bool:
    words = _words(port.name)
    is_count = words[:1] in (["num"], ["n"]) and words[-1] in ("frames", "tokens", "samples")
    return len(port.axes or ()) <= 2 and (is_count or any(map(_LENGTH.fullmatch, words)))


def _counters(value: ir.Value | None) -> Iterator[ir.Node]:
    """Yield the recurrent nodes that take the value as their lengths, and each Range that it is compared with."""
    for node, position in readers(value, KEEP_VALUES):
        if _LENGTH_OPERANDS.get(node.op_type) == position:
            yield node
        elif node.op_type in _COMPARISONS and len(node.inputs) == 2:
            producers = (each.producer() for each in origins(node.inputs[1 - position], KEEP_VALUES))
            yield from (each for each in producers if each and each.op_type == "Range" and len(each.inputs) == 3)


def _counted_axis(node: ir.Node) -> Iterator[tuple[str | None, int]]:
    """Yield the tensor and the axis that the node counts along, if the graph shows them."""
    if node.op_type != "Range":
        attribute = node.attributes.get("time_axis" if node.op_type == "ReverseSequence" else "layout")
        at = attribute.value if attribute is not None and isinstance(attribute.value, int) else 0
        yield from ((each.name, at) for each in origins(node.inputs[0], KEEP_AXES))
        return
    from onnx_ir import ExternalTensor

    *_, limit = [None, *origins(node.inputs[1], {"Cast", "Identity", "Squeeze", "Reshape"})]
    pick = limit.producer() if limit else None
    if pick and pick.op_type in ("Gather", "Slice") and len(pick.inputs) > 1 and pick.inputs[0] and pick.inputs[1]:
        shape, index = pick.inputs[0].producer(), constant_of(pick.inputs[1])
        is_whole_shape = shape is not None and shape.op_type == "Shape" and shape.inputs and not shape.attributes
        if shape and is_whole_shape and index is not None and index.size == 1 and not isinstance(index, ExternalTensor):
            yield from ((each.name, int(index.numpy().item())) for each in origins(shape.inputs[0], KEEP_AXES))


def _time_axes(port: Input, lengths: Input) -> list[int]:
    """Return the positions of the axes that `lengths` may measure, the most likely first."""
    axes, rows = port.axes or (), (lengths.axes or ())[:1]
    same = [at for at, axis in enumerate(axes) for row in rows if row.name and axis.name == row.name]
    batch = same or [at for at, axis in enumerate(axes) if axis.role == "batch"][:1]
    candidates = [at for at, axis in enumerate(axes) if at not in batch and axis.size != 1]
    return sorted(candidates, key=lambda at: (axes[at].size is not None, isinstance(axes[at].role, int)))
