"""A rule for tensors with more axes than TensorRT allows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby

import onnx_ir as ir

from trtmatrix.graph.queries import MAX_RANK
from trtmatrix.graph.rewrites.builder import Builder, replace_nodes
from trtmatrix.graph.rewrites.known import ELEMENTWISE
from trtmatrix.graph.rewrites.rule import (
    Context,
    attribute,
    constant,
    input_of,
    is_one_of,
    require,
    require_constant,
    require_rank,
    rule,
    static_sizes,
)

_RESHAPES = {"Reshape", "Squeeze", "Unsqueeze", "Flatten"}
_REDUCTIONS = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2"}

Sizes = Sequence[int | None]


@rule()
def merge_axes(context: Context, node: ir.Node) -> None:
    """Nodes on tensors with more than 8 axes join the neighbouring axes that they treat alike."""
    nodes = _connected(node)
    flat: dict[ir.Value, ir.Value] = {}

    def replace(op: Builder, each: ir.Node) -> ir.Value:
        inputs = [value and flat.get(value, value) for value in each.inputs]
        result, (old,) = _compute(op, each, inputs), each.outputs
        if _is_high(old):
            flat[old] = result
        return _view(op, result, static_sizes(old))

    replace_nodes(context, nodes, replace)


def _is_high(value: ir.Value | None) -> bool:
    return value is not None and value.shape is not None and len(value.shape) > MAX_RANK


def _connected(start: ir.Node) -> list[ir.Node]:
    require(any(map(_is_high, (*start.inputs, *start.outputs))), f"it has no tensor with more than {MAX_RANK} axes")
    found, stack = {start}, [start]
    while stack:
        node = stack.pop()
        is_known = is_one_of(node, {*_RESHAPES, *_REDUCTIONS, *ELEMENTWISE, "Transpose", "Expand"})
        require(is_known and node.graph is start.graph, f"it cannot join the axes of a {node.op_type}")
        for value in (each for each in (*node.inputs, *node.outputs) if each and _is_high(each)):
            if constant(value) is None:
                require(value.producer() and not value.is_graph_output(), f"'{value.name}' is an input or an output")
                stack += (new := {each for each in (value.producer(), *value.consumers()) if each} - found)
                found |= new
    return [node for node in start.graph or () if node in found]


def _view(op: Builder, value: ir.Value | None, sizes: Sizes) -> ir.Value:
    require(sizes.count(None) <= 1 and 0 not in sizes, "a tensor is empty or has several dynamic axes")
    shape = [-1 if size is None else size for size in sizes]
    if (array := constant(value)) is not None:
        return op.constant(array.reshape(shape))
    return op.Reshape(value, op.sizes(*shape))


def _joined(sizes: Sizes, groups: Sequence[Sequence[int]]) -> list[int | None]:
    parts = [[sizes[axis] for axis in group] for group in groups]
    return [None if None in part else math.prod(size or 0 for size in part) for part in parts]


def _runs(keys: Sequence[object], sizes: Sizes) -> list[list[int]]:
    """Group the neighbouring axes with equal keys. Axes of size 1 are left out."""
    axes = [axis for axis, size in enumerate(sizes) if size != 1]
    groups = [list(group) for _, group in groupby(axes, keys.__getitem__)]
    require(len(groups) <= MAX_RANK, f"more than {MAX_RANK} axes remain")
    return groups


def _compute(op: Builder, node: ir.Node, inputs: list[ir.Value | None]) -> ir.Value:
    """Return the elements of the node's result in their order, in any shape."""
    if node.op_type in _RESHAPES:
        return _view(op, inputs[0], [None])
    if node.op_type == "Transpose":
        sizes = static_sizes(node.inputs[0])
        return _transpose(op, inputs[0], sizes, attribute(node, "perm", range(len(sizes))[::-1]))
    if node.op_type in _REDUCTIONS:
        return _reduce(op, node, inputs[0])
    result = static_sizes(node.outputs[0])
    operands = node.inputs[:1] if node.op_type in ("Expand", "Clip") else node.inputs
    shapes = [[1] * (len(result) - require_rank(each)) + static_sizes(each) for each in operands]
    groups = _runs([[shape[axis] == 1 for shape in shapes] for axis in range(len(result))], result)
    # A dynamic axis may have size 1 and broadcast, so it must not be joined with others if two operands have one.
    require(sum(None in shape for shape in shapes) <= 1 or _share_dynamic_axis(operands), "its dynamic axes may differ")
    require(
        all(size in (1, full) for shape in shapes for size, full in zip(shape, result, strict=True)),
        "a dynamic axis may broadcast",
    )
    views = [_view(op, value, _joined(shape, groups)) for value, shape in zip(inputs, shapes, strict=False)]
    if node.op_type == "Expand":
        require_constant(node.inputs[1], "the shape of an Expand")
        return op.Expand(views[0], op.sizes(*(size or 1 for size in _joined(result, groups))))
    return op.like(node, [*views, *inputs[len(views) :]])[0]


def _share_dynamic_axis(values: Sequence[ir.Value | None]) -> bool:
    axes = [axis for value in values if value and value.shape for axis in value.shape if not isinstance(axis, int)]
    return len(set(axes)) == 1 and axes[0].value is not None


def _transpose(op: Builder, x: ir.Value | None, sizes: Sizes, order: Sequence[int]) -> ir.Value:
    """Neighbours that stay neighbours move as one axis. If too many remain, the first few are moved at a time."""
    current = [axis for axis, size in enumerate(sizes) if size != 1]
    wanted = [axis for axis in order if sizes[axis] != 1]
    result = _view(op, x, [None])
    while current != wanted:
        for length in range(len(wanted), 0, -1):
            step = wanted[:length] + [axis for axis in current if axis not in wanted[:length]]
            runs = groupby(enumerate(step), lambda pair: current.index(pair[1]) - pair[0])  # noqa: B023
            groups = [[axis for _, axis in run] for _, run in runs]
            if len(groups) <= MAX_RANK:
                break
        source = sorted(groups, key=lambda group: current.index(group[0]))
        result = op.Transpose(_view(op, result, _joined(sizes, source)), perm=[source.index(each) for each in groups])
        current = step
    return result


def _reduce(op: Builder, node: ir.Node, x: ir.Value | None) -> ir.Value:
    sizes, given = static_sizes(node.inputs[0]), input_of(node, 1)
    axes = attribute(node, "axes", []) if given is None else require_constant(given, "a list of axes").tolist()
    require(axes or not attribute(node, "noop_with_empty_axes"), "it reduces nothing")
    is_reduced = [not axes or axis in axes or axis - len(sizes) in axes for axis in range(len(sizes))]
    groups = _runs(is_reduced, sizes)
    joined, reduced = _joined(sizes, groups), [index for index, group in enumerate(groups) if is_reduced[group[0]]]
    if not reduced:
        require(len(groups) < MAX_RANK, f"more than {MAX_RANK} axes remain")
        joined, reduced = [*joined, 1], [len(joined)]
    return op.several(node.op_type, 1, _view(op, x, joined), axes=reduced)[0]
