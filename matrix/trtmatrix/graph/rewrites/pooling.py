"""Rules for pooling: very large windows, dilations, `ceil_mode`, the indices of MaxPool, and Lp norms."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce, wraps

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replace, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, arange, parameter, product, sizes_of, tensor_input
from trtmatrix.graph.rewrites.rule import attribute, input_of, is_used, require, require_rank, static_size
from trtmatrix.graph.rewrites.windows import Window, windows_of

#: Gathering the windows of an axis may enlarge a tensor this many times.
_MAX_GROWTH = 16
#: Finding the indices takes five nodes for each element of a window's side.
_MAX_SIDE_WITH_INDICES = 64


def _correcting_sizes(function: Replace) -> Replace:
    """Before opset 22, shape inference counts a last window that runtimes drop. Forget the sizes that rest on it."""

    @wraps(function)
    def corrected(op: Builder, node: ir.Node) -> Replacement:
        replacement = function(op, node)
        windows = _windows(op, node) if attribute(node, "ceil_mode", 0) else []
        counts = [(static_size(node.outputs[0], window.axis), window.count.number) for window in windows]
        if any(None not in pair and pair[0] != pair[1] for pair in counts):
            _forget_sizes_from(node)
        return replacement

    return corrected


def _forget_sizes_from(node: ir.Node) -> None:
    stale = set(node.outputs)
    for later in node.graph.all_nodes() if node.graph else ():
        if not stale.isdisjoint(later.inputs):
            stale.update(later.outputs)
    for value in stale:
        if value.shape is not None:
            value.shape = ir.Shape([None if isinstance(size, int) else size for size in value.shape])


@replaces("MaxPool")
def drop_max_pool_indices(op: Builder, node: ir.Node) -> Replacement:
    """The indices output of MaxPool is removed, since nothing reads it."""
    require(len(node.outputs) > 1, "it has no indices output")
    return op.like(node, node.inputs, storage_order=None)


@replaces("AveragePool", "MaxPool")
@_correcting_sizes
def pool_globally(op: Builder, node: ir.Node) -> Replacement:
    """A pool with a single window becomes GlobalAveragePool or GlobalMaxPool, which have no limit on their size."""
    x, windows = tensor_input(op, node), _windows(op, node)
    require(x.dtype.is_floating_point(), "global pooling takes no integers")
    require(not any(map(is_used, node.outputs[1:])), "its indices are used")
    for window in windows:
        is_single = window.count.is_always(1) and window.before.is_always(0) and window.dilation == 1
        require(is_single and window.size.number >= window.kernel, "it has several windows, dilations or padding")
        if window.size.number > window.kernel:
            x = x.slice(window.axis, 0, window.kernel)
    return op.GlobalMaxPool(x.value) if node.op_type == "MaxPool" else op.GlobalAveragePool(x.value)


@replaces("AveragePool", "MaxPool", "LpPool")
@_correcting_sizes
def replace_ceil_mode(op: Builder, node: ir.Node) -> Replacement:
    """A pool's `ceil_mode` is replaced by padding at the end."""
    require(attribute(node, "ceil_mode", 0), "it has no ceil_mode")
    require(attribute(node, "auto_pad", "NOTSET") == "NOTSET", "it has auto_pad")
    windows, counts_padding = _windows(op, node), attribute(node, "count_include_pad", 0)
    if counts_padding and any(window.overhang.number for window in windows):
        # The average counts the padding, and never what hangs over it.
        require(not any(attribute(node, "pads", ())), "its average counts only a part of the padding")
        counts_padding = 0
    ends = [(window.after + window.overhang).number for window in windows]
    fits = all(end < window.kernel for end, window in zip(ends, windows, strict=True))
    require(fits, "the padding would be as large as its kernel")
    pads = [*(window.before.number for window in windows), *ends]
    changes = {"ceil_mode": None, "pads": pads, "count_include_pad": counts_padding or None}
    return op.like(node, node.inputs, len(node.outputs), **changes)


@replaces("AveragePool")
@_correcting_sizes
def expand_average_pool(op: Builder, node: ir.Node) -> Replacement:
    """AveragePool is written as a sum over its windows and a division, one axis at a time."""
    x, rank = tensor_input(op, node), require_rank(node.inputs[0])
    y, windows = x.widened(), _windows(op, node)
    require(any(map(_changes_axis, windows)), "its window has one element")
    for window in filter(_changes_axis, windows):
        counted = _count_elements(window, attribute(node, "count_include_pad", 0))
        require(counted.array is None or counted.array.all(), "one of its windows holds only padding")
        if counted.number is None:
            counted = counted.along(window.axis, rank)
        y = _sum_windows(y, window, rank) / counted.cast(y.dtype)
    return y.cast(x.dtype).value


@replaces("MaxPool")
@_correcting_sizes
def expand_max_pool(op: Builder, node: ir.Node) -> Replacement:
    """MaxPool is written as comparisons of the elements of its windows, one axis at a time."""
    x, rank = tensor_input(op, node), require_rank(node.inputs[0])
    y, windows = x if x.dtype.is_floating_point() else x.cast(ir.DataType.FLOAT), _windows(op, node)
    if len(node.outputs) > 1 and is_used(node.outputs[1]):
        y, indices = _max_with_indices(y, windows, _flat_indices(op, node))
        return y.cast(x.dtype).value, indices.value
    require(any(map(_changes_axis, windows)), "its window has one element")
    for window in filter(_changes_axis, windows):
        if _overlaps_heavily(window):
            y = _combine_by_doubling(y, window, rank, Expression.at_least, -math.inf)
        else:
            y = y.take(_positions_in_image(window), window.axis).reduce("ReduceMax", window.axis + 1, window.kernel)
    return y.cast(x.dtype).value


@replaces("LpPool", "GlobalLpPool")
@_correcting_sizes
def expand_lp_pool(op: Builder, node: ir.Node) -> Replacement:
    """An Lp pool is written as the root of a sum of powers of absolute values."""
    x, rank, p = tensor_input(op, node), require_rank(node.inputs[0]), attribute(node, "p", 2)
    require(p > 0 and rank > 2, "its norm is not defined")
    y = abs(x.widened())
    if p != 1:
        y = y * y if p == 2 else y.like(op.Pow(y.value, y.like(p).value))
    if node.op_type == "GlobalLpPool":
        y = y.like(op.ReduceSum(y.value, axes=list(range(2, rank))))
    else:
        for window in filter(_changes_axis, _windows(op, node)):
            y = _sum_windows(y, window, rank)
    if p != 1:
        y = y.like(op.Sqrt(y.value) if p == 2 else op.Pow(y.value, y.like(1 / p).value))
    return y.cast(x.dtype).value


@replaces("MaxUnpool")
def expand_max_unpool(op: Builder, node: ir.Node) -> Replacement:
    """MaxUnpool is written as a scatter into zeros.

    Overlapping windows can give an index twice, but then with the same value.
    """
    x, indices, sizes = tensor_input(op, node), tensor_input(op, node, 1), sizes_of(op, node.inputs[0])
    if input_of(node, 2) is None:
        kernels, rank = attribute(node, "kernel_shape", ()), len(sizes) - 2
        require(len(kernels) == rank, "its kernel does not fit the rank of its input")
        strides, pads = attribute(node, "strides") or [1] * rank, attribute(node, "pads") or [0] * 2 * rank
        ends = [kernels[axis] - pads[axis] - pads[rank + axis] for axis in range(rank)]
        shape = [*sizes[:2], *((sizes[2 + axis] - 1) * strides[axis] + ends[axis] for axis in range(rank))]
    else:
        shape = [parameter(op, node.inputs[2]).take(axis) for axis in range(len(sizes))]
    zeros = x.like(0).expand(product(op, shape)).value
    scatter = op.ScatterElements if op.opset >= 11 else op.Scatter
    return x.like(scatter(zeros, indices.reshape(-1).value, x.reshape(-1).value, axis=0)).reshape(*shape).value


def _windows(op: Builder, node: ir.Node) -> list[Window]:
    return windows_of(node, sizes_of(op, node.inputs[0])[2:], attribute(node, "kernel_shape", ()))


def _changes_axis(window: Window) -> bool:
    return window.kernel > 1 or window.stride > 1 or not (window.before + window.after).is_always(0)


def _overlaps_heavily(window: Window) -> bool:
    if window.size.number is None:
        return window.kernel > _MAX_GROWTH * window.stride
    return bool(window.count.number * window.kernel > _MAX_GROWTH * window.size.number)


def _is_padded(window: Window) -> bool:
    return not (window.before + window.after + window.overhang).is_always(0)


def _range_within(window: Window, low: Expression, high: Expression) -> tuple[Expression, Expression, Expression]:
    """Return each window's start, and which of its elements are the first and the last from `low` to before `high`."""
    starts = arange(window.count) * window.stride - window.before
    first = (low - starts + (window.dilation - 1)).at_least(0) / window.dilation
    return starts, first, ((high - starts + (window.dilation - 1)) / window.dilation).at_most(window.kernel) - 1


def _count_elements(window: Window, counts_padding: bool) -> Expression:
    if not _is_padded(window) or (counts_padding and window.overhang.is_always(0)):
        return window.size.like(window.kernel)
    low, high = (0 - window.before, window.size + window.after) if counts_padding else (window.size * 0, window.size)
    _, first, last = _range_within(window, low, high)
    return (last - first + 1).at_least(0)


def _positions_in_image(window: Window) -> Expression:
    """Return the windows' positions, with the padding replaced by the nearest element of the same window."""
    if not _is_padded(window):
        return window.positions()
    starts, first, last = _range_within(window, window.size.like(0), window.size)
    is_empty = (first > last).array
    require(is_empty is None or not is_empty.any(), "one of its windows holds only padding")
    low, high = ((starts + element * window.dilation).unsqueeze(1) for element in (first, last))
    return window.positions().clip(low, high).clip(0, window.size - 1)


def _sum_windows(x: Expression, window: Window, rank: int) -> Expression:
    if _overlaps_heavily(window):
        return _combine_by_doubling(x, window, rank, Expression.__add__, 0)
    positions = window.positions()
    if not _is_padded(window):
        return x.take(positions, window.axis).sum(window.axis + 1)
    is_inside = positions.is_index_of(window.size).along(window.axis, rank + 1, own_rank=2)
    return is_inside.where(x.take(positions.clip(0, window.size - 1), window.axis), 0).sum(window.axis + 1)


def _combine_by_doubling(
    x: Expression, window: Window, rank: int, combine: Callable[[Expression, Expression], Expression], padding: float
) -> Expression:
    """Combine neighbours into runs of 2, 4, 8 and so on. A window is one run for each set bit of its length."""
    if _is_padded(window):
        positions = arange(window.padded_size) - window.before
        is_inside = positions.is_index_of(window.size).along(window.axis, rank)
        x = is_inside.where(x.take(positions.clip(0, window.size - 1), window.axis), padding)
    starts, parts, covered = arange(window.count) * window.stride, [], 0
    for bit in range(window.kernel.bit_length()):
        if bit:
            shift = window.dilation << (bit - 1)
            x = combine(x.slice(window.axis, 0, -shift), x.slice(window.axis, shift))
        if window.kernel >> bit & 1:
            parts.append(x.take(starts + covered, window.axis))
            covered += window.dilation << bit
    return reduce(combine, parts)


def _flat_indices(op: Builder, node: ir.Node) -> Expression:
    """Return the number by which MaxPool's indices refer to each element of its input."""
    sizes = sizes_of(op, node.inputs[0])
    order = [0, 1, *sorted(range(2, len(sizes)), reverse=bool(attribute(node, "storage_order", 0)))]
    # Range keeps a table of the input's size out of the file.
    count = product(op, sizes)
    numbers = arange(count) if op.opset < 11 else count.like(op.Range(count.like(0).value, count.value, 1))
    return numbers.reshape(*(sizes[axis] for axis in order)).transpose(*order)


def _max_with_indices(x: Expression, windows: list[Window], indices: Expression) -> tuple[Expression, Expression]:
    """Of equal elements the first wins, which ArgMax does not promise on a GPU. So the last axis goes first."""
    for window in reversed(windows):
        require(window.kernel <= _MAX_SIDE_WITH_INDICES, f"its window is longer than {_MAX_SIDE_WITH_INDICES}")
        positions = _positions_in_image(window)
        elements = [positions.take(element, axis=1) for element in range(window.kernel)]
        candidates = [(x.take(each, window.axis), indices.take(each, window.axis)) for each in elements]
        x, indices = candidates[0]
        for value, index in candidates[1:]:
            is_larger = value > x
            x, indices = is_larger.where(value, x), is_larger.where(index, indices)
    return x, indices
