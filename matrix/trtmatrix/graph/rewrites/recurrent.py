"""Rules for RNN, GRU and LSTM: their `layout`, their directions, and coupled gates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, arange, sizes_of, tensor_input
from trtmatrix.graph.rewrites.rule import attribute, input_of, is_used, require

_OPERATORS = ("RNN", "GRU", "LSTM")
#: The positions of inputs.
_LENGTHS, _STATES, _PEEPHOLES = 4, (5, 6), 7


@replaces(*_OPERATORS)
def put_time_first(op: Builder, node: ir.Node) -> Replacement:
    """A recurrent layer with `layout=1` gets the default layout, between Transposes."""
    require(attribute(node, "layout", 0), "it has the default layout")
    inputs = [
        op.Transpose(value, perm=[1, 0, 2]) if value is not None and position in (0, *_STATES) else value
        for position, value in enumerate(node.inputs)
    ]
    sequence, *states = op.like(node, inputs, len(node.outputs), layout=None)
    return [op.Transpose(sequence, perm=[2, 0, 1, 3]), *(op.Transpose(state, perm=[1, 0, 2]) for state in states)]


@replaces(*_OPERATORS)
def run_forward_only(op: Builder, node: ir.Node) -> Replacement:
    """The reverse direction of a recurrent layer becomes a forward layer over the reversed sequence."""
    direction = attribute(node, "direction", "forward")
    require(direction in ("reverse", "bidirectional"), "it runs only forward")
    require(not attribute(node, "layout", 0), "its layout is not the default")
    if direction == "reverse":
        return _run_backward(op, node, node.inputs, {})
    # Each activation takes as many parameters as it needs, so these lists cannot simply be halved.
    has_parameters = attribute(node, "activation_alpha") or attribute(node, "activation_beta")
    require(not has_parameters, "its activations have parameters")
    activations = list(attribute(node, "activations", ()))
    half = len(activations) // 2
    forward = op.like(
        node,
        _inputs_of_direction(op, node, 0),
        len(node.outputs),
        direction=None,
        activations=activations[:half] or None,
    )
    backward = _run_backward(op, node, _inputs_of_direction(op, node, 1), {"activations": activations[half:] or None})
    pairs = zip(node.outputs, forward, backward, strict=True)
    return [op.Concat(*pair, axis=int(not place)) if is_used(old) else None for place, (old, *pair) in enumerate(pairs)]


@replaces("LSTM")
def separate_forget_gate(op: Builder, node: ir.Node) -> Replacement:
    """An LSTM with `input_forget` gets a forget gate whose weights are the negated weights of its input gate."""
    require(attribute(node, "input_forget", 0), "its gates are not coupled")
    # This rests on 1 - sigmoid(x) = sigmoid(-x).
    gates = attribute(node, "activations", ())[::3]
    require(all(name.lower() == "sigmoid" for name in gates), "its gates are not Sigmoid")
    hidden, inputs = sizes_of(op, node.inputs[2])[2], list(node.inputs)
    # The gates are stored in the order input, output, forget, cell. The bias holds them twice.
    for position, count in ((1, 4), (2, 4), (3, 8), (_PEEPHOLES, 3)):
        if input_of(node, position) is not None:
            parts = [
                tensor_input(op, node, position).slice(1, hidden * n, hidden * (n + 1)).value for n in range(count)
            ]
            coupled = [op.Neg(parts[n - 2]) if n % 4 == 2 else part for n, part in enumerate(parts)]
            inputs[position] = op.Concat(*coupled, axis=1)
    return op.like(node, inputs, len(node.outputs), input_forget=None)


def _inputs_of_direction(op: Builder, node: ir.Node, direction: int) -> list[ir.Value | None]:
    return [
        value
        if value is None or position in (0, _LENGTHS)
        else Expression(op, value).slice(0, direction, direction + 1).value
        for position, value in enumerate(node.inputs)
    ]


def _run_backward(
    op: Builder, node: ir.Node, inputs: Sequence[ir.Value | None], changes: dict[str, Any]
) -> list[ir.Value]:
    x, lengths = tensor_input(op, node), input_of(node, _LENGTHS)
    steps = sizes_of(op, x.value)[0]

    def reverse(value: ir.Value) -> ir.Value:
        if lengths is None:
            return x.like(value).take(steps - 1 - arange(steps)).value
        return op.ReverseSequence(value, op.cast(lengths, ir.DataType.INT64), batch_axis=1, time_axis=0)

    sequence, *states = op.like(node, [reverse(x.value), *inputs[1:]], len(node.outputs), direction=None, **changes)
    return [op.Unsqueeze(reverse(op.Squeeze(sequence, axes=[1])), axes=[1]), *states]
