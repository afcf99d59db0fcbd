"""Rules that change how a Loop stops, and that unroll a Loop or a Scan whose number of steps is known."""

from __future__ import annotations

from itertools import count

import onnx_ir as ir

from trtmatrix.graph.rewrites.bodies import Inliner, new_inputs
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.known import Known
from trtmatrix.graph.rewrites.rule import (
    Context,
    attribute,
    constant,
    input_of,
    require,
    require_rank,
    require_size,
    rule,
)

#: The most nodes that unrolling writes. TensorRT takes minutes to build more.
MAX_NODES = 20_000


@replaces("Loop")
def unroll_loop(op: Builder, node: ir.Node) -> Replacement:
    """A Loop whose number of steps does not depend on the data is written out step by step."""
    body, known, inliner = attribute(node, "body"), Known(op.opset), Inliner(op)
    limit, condition = input_of(node, 0), input_of(node, 1)
    require(limit is not None or condition is not None, "it never ends")
    steps = None if limit is None else known.require(limit, "its number of steps").item()
    if condition is None:
        _require_small(body, steps or 0)
    going = op.constant(True) if condition is None else condition
    state, scans = [each for each in node.inputs[2:] if each is not None], list[list[ir.Value]]()
    for step in count():
        if steps is not None and step >= steps:
            break
        if not (flag := known.require(going, "its condition")).item():
            require(condition is not None, "runtimes disagree on a body that stops a Loop without a condition")
            break
        _require_small(body, step)
        counter = op.constant([step] if body.inputs[0].shape == [1] else step, ir.DataType.INT64)
        going, *results = inliner.inline(body, [counter, op.constant(flag), *state])
        state = results[: len(state)]
        scans.append(results[len(state) :])
    require(scans or len(node.outputs) == len(state), "it has no step that would give its scan outputs a shape")
    return [*state, *(_stack(op, list(each), 0) for each in zip(*scans, strict=True))]


@replaces("Loop")
def count_in_condition(op: Builder, node: ir.Node) -> Replacement:
    """A Loop with both a number of steps and a condition tests that number as a part of its condition."""
    body, limit, condition = attribute(node, "body"), input_of(node, 0), input_of(node, 1)
    require(limit is not None and condition is not None, "it does not have both a number of steps and a condition")
    require(len(node.outputs) == len(node.inputs) - 2, "its scan outputs need its number of steps")
    steps, inputs = op.Reshape(limit, op.constant([], ir.DataType.INT64)), new_inputs(op, body)

    def step(inner: Builder) -> list[ir.Value]:
        again, *state = Inliner(inner).inline(body, inputs)
        return [inner.And(again, inner.Less(inner.Add(inputs[0], 1), steps)), *state]

    first = op.And(condition, op.Greater(steps, 0))
    return op.like(node, [None, first, *node.inputs[2:]], len(node.outputs), body=op.subgraph(inputs, step))


@replaces("Loop")
def first_condition_in_count(op: Builder, node: ir.Node) -> Replacement:
    """A Loop whose first condition is known only at run time gets zero steps if that condition is false."""
    limit, condition = input_of(node, 0), input_of(node, 1)
    require(limit is not None and condition is not None, "it does not have both a number of steps and a condition")
    require(constant(condition) is None, "its first condition is a constant")
    steps = op.Reshape(op.Mul(limit, op.Cast(condition, to=ir.DataType.INT64)), op.constant([], ir.DataType.INT64))
    going = op.constant([True] if require_rank(condition) else True)
    inputs = new_inputs(op, body := attribute(node, "body"))
    copy = op.subgraph(inputs, lambda inner: Inliner(inner).inline(body, inputs))
    return op.like(node, [steps, going, *node.inputs[2:]], len(node.outputs), body=copy)


@rule("Scan")
def count_scan_axes_from_start(context: Context, node: ir.Node) -> None:
    """The negative axes of a Scan are counted from the first axis."""
    changes = {}
    for name, values in (("scan_input_axes", node.inputs), ("scan_output_axes", node.outputs)):
        axes = attribute(node, name, ())
        if any(axis < 0 for axis in axes):
            scanned = zip(axes, values[len(values) - len(axes) :], strict=True)
            changes[name] = [axis % require_rank(value) for axis, value in scanned]
    require(changes, "it has no negative axis")
    node.attributes.update({name: ir.AttrInt64s(name, axes) for name, axes in changes.items()})


@replaces("Scan")
def unroll_scan(op: Builder, node: ir.Node) -> Replacement:
    """A Scan along a static axis is written out step by step."""
    require(op.opset >= 9, "it has the batch axis of opset 8")
    body, inliner, scanned = attribute(node, "body"), Inliner(op), attribute(node, "num_scan_inputs")
    inputs = [each for each in node.inputs if each is not None]
    state, sources = inputs[:-scanned], inputs[-scanned:]

    def settings(side: str, length: int) -> list[tuple[int, int]]:
        axes, directions = (attribute(node, f"scan_{side}_{name}", [0] * length) for name in ("axes", "directions"))
        return list(zip(axes, directions, strict=True))

    reading = settings("input", scanned)
    steps = require_size(sources[0], reading[0][0])
    require(steps, "it has no step that would give its scan outputs a shape")
    _require_small(body, steps)
    scans = []
    for step in range(steps):
        items = [
            op.Gather(source, steps - 1 - step if is_reversed else step, axis=axis)
            for source, (axis, is_reversed) in zip(sources, reading, strict=True)
        ]
        results = inliner.inline(body, [*state, *items])
        state = results[: len(state)]
        scans.append(results[len(state) :])
    columns = zip(zip(*scans, strict=True), settings("output", len(scans[0])), strict=True)
    return [
        *state,
        *(_stack(op, list(each[:: -1 if is_reversed else 1]), axis) for each, (axis, is_reversed) in columns),
    ]


def _stack(op: Builder, items: list[ir.Value], axis: int) -> ir.Value:
    return op.Concat(*(op.Unsqueeze(item, axes=[axis]) for item in items), axis=axis)


def _require_small(body: ir.Graph, steps: int) -> None:
    require(steps * max(len(list(body.all_nodes())), 1) <= MAX_NODES, f"it would become more than {MAX_NODES:,} nodes")
