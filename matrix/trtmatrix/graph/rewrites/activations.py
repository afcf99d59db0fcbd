"""Rules for activation functions that a release lacks or computes wrongly."""

from __future__ import annotations

import math

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import (
    filled,
    gelu,
    last_axes,
    log1p,
    log_softmax,
    operands,
    polynomial,
    positions,
    require_float,
    swish,
    widen,
)
from trtmatrix.graph.rewrites.rule import (
    attribute,
    constant,
    input_of,
    is_used,
    require,
    require_constant,
    require_type,
)


@replaces("Swish")
def expand_swish(op: Builder, node: ir.Node) -> Replacement:
    """Swish is written as its input times a Sigmoid."""
    return swish(op, operands(node, 1)[0], attribute(node, "alpha", 1.0))


@replaces("Gelu")
def expand_gelu(op: Builder, node: ir.Node) -> Replacement:
    """Gelu is written with Erf, or with Tanh if the node asks for that approximation."""
    approximation = attribute(node, "approximate", "none")
    require(approximation in ("none", "tanh"), f"its approximation is '{approximation}'")
    return gelu(op, operands(node, 1)[0], with_tanh=approximation == "tanh")


@replaces("Clip")
def clip_as_max_and_min(op: Builder, node: ir.Node) -> Replacement:
    """Clip is written as a Max and then a Min, without the bounds that are infinite."""
    (x,) = operands(node, 1)
    require(op.opset >= 12 or (op.opset >= 8 and require_float(x)), f"Max does not broadcast in opset {op.opset}")
    for position, name, operator, unbounded in ((1, "min", op.Max, -math.inf), (2, "max", op.Min, math.inf)):
        if (bound := input_of(node, position)) is None and name in node.attributes:
            bound = op.cast(op.constant(attribute(node, name), ir.DataType.FLOAT), require_type(x))
        if bound is None or attribute(node, name) == unbounded:
            continue
        if (known := constant(bound)) is not None:
            require(known.size == 1 and not math.isnan(known.item()), f"its {name} is not a number")
            if known.item() == unbounded:
                continue
        is_scalar = bound.shape is not None and len(bound.shape) == 0
        x = operator(x, bound if is_scalar else op.Reshape(bound, []))
    return x


@replaces("LogSoftmax")
def expand_log_softmax(op: Builder, node: ir.Node) -> Replacement:
    """LogSoftmax is written as a difference of logarithms, which stays finite where Softmax is rounded to zero."""
    (x,) = operands(node, 1)
    return log_softmax(op, x, _softmax_axes(op, node, x))


@replaces("Hardmax")
def expand_hardmax(op: Builder, node: ir.Node) -> Replacement:
    """Hardmax is written as a comparison of each position with ArgMax."""
    (x,) = operands(node, 1)
    axis, *merged = _softmax_axes(op, node, x)
    rows, axis = (op.Flatten(x, axis=axis), 1) if merged else (x, axis)
    places, after = positions(op, rows, axis), len(last_axes(rows, axis)) - 1
    places = op.Reshape(places, [-1, *[1] * after]) if after else places
    marks = op.cast(op.Equal(op.ArgMax(rows, axis=axis), places), require_type(x))
    return op.Reshape(marks, op.Shape(x)) if merged else marks


@replaces("Softplus")
def expand_softplus(op: Builder, node: ir.Node) -> Replacement:
    """Softplus is written in a form that does not overflow for large inputs."""
    (x,) = operands(node, 1)
    wide = widen(op, x)
    return op.cast(op.Add(op.Relu(wide), log1p(op, op.Exp(op.Neg(op.Abs(wide))))), require_type(x))


@replaces("Log1p")
def expand_log1p(op: Builder, node: ir.Node) -> Replacement:
    """Log1p is written with Log, and near zero with a series that keeps all digits."""
    (x,) = operands(node, 1)
    return op.cast(log1p(op, widen(op, x)), require_type(x))


@replaces("Expm1")
def expand_expm1(op: Builder, node: ir.Node) -> Replacement:
    """Expm1 is written with Exp, and near zero with a series that keeps all digits."""
    (x,) = operands(node, 1)
    wide, terms = widen(op, x), 15 if x.dtype == ir.DataType.DOUBLE else 8
    series = op.Mul(wide, polynomial(op, wide, [1 / math.factorial(power + 1) for power in range(terms)]))
    return op.cast(op.Where(op.Less(op.Abs(wide), 0.5), series, op.Sub(op.Exp(wide), 1.0)), require_type(x))


@replaces("Dropout")
def remove_dropout(op: Builder, node: ir.Node) -> Replacement:
    """A Dropout that drops nothing is removed, and its mask is all true."""
    (x,), ratio, training = operands(node, 1), constant(input_of(node, 1)), input_of(node, 2)
    require(op.opset >= 7 or attribute(node, "is_test"), "it is in training mode")
    if training is not None and (ratio is None or ratio.any()):
        require(not require_constant(training, "its training mode").any(), "it drops random elements")
    if not any(map(is_used, node.outputs[1:])):
        return x
    require(op.opset >= 12, "the runtimes differ on its mask before opset 12")
    return [x, op.cast(filled(op, 1, ir.DataType.INT32, x), ir.DataType.BOOL)]


def _softmax_axes(op: Builder, node: ir.Node, x: ir.Value) -> list[int]:
    """Before opset 13 these operators work on all the axes from `axis` on."""
    return last_axes(x, attribute(node, "axis", 1)) if op.opset < 13 else [attribute(node, "axis", -1)]
