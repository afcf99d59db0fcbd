"""The properties of particular operators that follow from several of their attributes and sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Operands(NamedTuple):
    #: Of each input. None for an input that is omitted, or whose rank is not known.
    shapes: Sequence[tuple[int | None, ...] | None]
    #: The values of the attributes, and of the inputs that are constant parameters.
    values: Mapping[str, Any]

    @property
    def shape(self) -> Any:
        return self.shapes[0]


Found = dict[str, Any]


def _either(condition: object, yes: str, no: str) -> str:
    return yes if condition else no


def _window_size(node: Operands) -> Found:
    return {"the number of elements in the window": math.prod(node.values["kernel_shape"])}


def _last_window(node: Operands) -> Found:
    """With `ceil_mode`, the last window may reach past the padded input, or even start after the input."""
    if not node.values.get("ceil_mode"):
        return {"the last window": "whole"}
    kernel, sizes, states = node.values["kernel_shape"], node.shape[2:], set()
    pads = node.values.get("pads", [0, 0] * len(kernel))
    for axis, size in enumerate(sizes):
        stride, dilation = (node.values.get(name, [1] * len(kernel))[axis] for name in ("strides", "dilations"))
        room = size + pads[axis] + pads[axis + len(kernel)] - (kernel[axis] - 1) * dilation - 1
        states.add(2 if -(-room // stride) * stride >= size + pads[axis] else int(room % stride > 0))
    return {"the last window": ("whole", "cut short", "past the input")[max(states)]}


def _padding(node: Operands) -> Found:
    pads = node.values.get("pads", [])
    half = len(pads) // 2
    if str(node.values.get("auto_pad")).startswith("SAME"):
        return {"the padding": "automatic"}
    return {"the padding": "none" if not any(pads) else _either(pads[:half] == pads[half:], "symmetric", "asymmetric")}


def _convolution(node: Operands) -> Found:
    groups, weights = node.values["group"], node.shapes[1]
    assert weights is not None
    kind = "not grouped" if groups == 1 else _either(groups == node.shape[1], "depthwise", "grouped")
    return {
        "the convolution": kind,
        "the longest side of the kernel": max(size or 0 for size in weights[2:]) or None,
    }


def _broadcasting(node: Operands) -> Found:
    if None in node.shapes:
        return {}
    return {"broadcasting": _either(len(set(node.shapes)) > 1, "needed", "not needed")}


def _reduced_axes(node: Operands) -> Found:
    axes = node.values.get("axes")
    if axes is None and any(shape != (0,) for shape in node.shapes[1:] if shape):
        return {}
    kept = [size for axis, size in enumerate(node.shape) if axes and not {axis, axis - len(node.shape)} & set(axes)]
    is_skipped = not axes and node.values.get("noop_with_empty_axes")
    return {"the reduction": "over no axis" if is_skipped else _either(kept, "over some axes", "over all axes")}


def _resizing(node: Operands) -> Found:
    axes = [axis % len(node.shape) for axis in node.values.get("axes", range(len(node.shape)))]
    sizes = node.values.get("sizes")
    scales = (
        [size / node.shape[axis] for axis, size in zip(axes, sizes, strict=True)] if sizes else node.values["scales"]
    )
    changed = {axis: scale for axis, scale in zip(axes, scales, strict=True) if scale != 1}
    return {
        "the number of axes from the first resized axis on": len(node.shape) - min(changed, default=len(node.shape)),
        "the smallest factor": round(min(changed.values(), default=1), 3),
        "the batch axis": "resized" if len(node.shape) > 3 and 0 in changed else None,
        "the factor": _either(all(scale == int(scale) for scale in scales), "a whole number", "a fraction"),
    }


def _equation(node: Operands) -> Found:
    equation = node.values["equation"].replace(" ", "")
    terms = equation.partition("->")[0].replace("...", "").split(",")
    return {
        "an ellipsis": _either("..." in equation, "used", "not used"),
        "a diagonal": _either(any(len(set(term)) < len(term) for term in terms), "taken", "not taken"),
        "a capital letter": _either(equation != equation.lower(), "used", "not used"),
        "the output of the equation": _either("->" in equation, "explicit", "implicit"),
    }


def _bounds(node: Operands) -> Found:
    low, high = node.values.get("min", -math.inf), node.values.get("max", math.inf)
    return {"the lower bound": _either(low > high, "above the upper bound", "not above the upper bound")}


def _parts(node: Operands) -> Found:
    count = node.values.get("num_outputs", 1)
    return {
        "the division by `num_outputs`": _either(
            count > 1 and node.shape[node.values["axis"]] % count, "uneven", "even"
        )
    }


def _heads(node: Operands) -> Found:
    heads = node.values.get("q_num_heads", 1) if len(node.shape) == 3 else 1
    return {"the size of a head": _either(node.shape[-1] // heads % 8, "no multiple of 8", "a multiple of 8")}


def _groups(node: Operands) -> Found:
    count = node.values["num_groups"]
    return {
        "the grouping": "one group" if count == 1 else _either(count == node.shape[1], "by channel", "several groups")
    }


def _sliced_axes(node: Operands) -> Found:
    """A parser may take `axes` that count from 0 for all the axes."""
    axes = [axis % len(node.shape) for axis in node.values["axes"]]
    is_start = axes == list(range(len(axes))) and len(axes) < len(node.shape)
    return {"the list of `axes`": "a part of the axes, from the first on" if is_start else None}


def _empty_input(node: Operands) -> Found:
    return {"an empty input": _either(any(shape and 0 in shape for shape in node.shapes), "present", "absent")}


_POOLS = {"AveragePool", "MaxPool", "LpPool"}
_BROADCASTING = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "PRelu", "Max", "Min", "Sum", "Mean", "Where", "And", "Or", "Xor"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
}
_REDUCTIONS = {
    f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
}
_OPERATORS: dict[Callable[[Operands], Found], set[str]] = {
    _window_size: _POOLS,
    _last_window: _POOLS,
    _padding: {*_POOLS, "Conv", "ConvTranspose"},
    _convolution: {"Conv", "ConvTranspose"},
    _broadcasting: _BROADCASTING,
    _reduced_axes: _REDUCTIONS,
    _resizing: {"Resize", "Upsample"},
    _equation: {"Einsum"},
    _bounds: {"Clip"},
    _parts: {"Split"},
    _heads: {"Attention"},
    _groups: {"GroupNormalization"},
    _sliced_axes: {"Slice"},
    _empty_input: {"Concat"},
}


def operator_features(operator: str, node: Operands) -> Found:
    found: Found = {}
    for describe in (each for each, operators in _OPERATORS.items() if operator in operators):
        try:
            found |= describe(node)
        except (AssertionError, LookupError, TypeError, ValueError, ZeroDivisionError):
            continue  # It needs a size or a value that the file does not give.
    return found
