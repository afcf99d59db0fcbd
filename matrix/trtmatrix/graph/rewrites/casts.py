"""Rules that move or add casts, so that nodes compute in types that TensorRT has."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from trtmatrix.enums import Allow
from trtmatrix.graph.rewrites.bitwise import BITWISE, compute_bits
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression
from trtmatrix.graph.rewrites.rule import Context, attribute, input_of, is_one_of, require, require_type, rule
from trtmatrix.graph.rewrites.widening import (
    MOVES,
    is_narrow,
    narrow_values,
    region_of,
    replace_region,
    same_operator,
    value_range,
)

_T = ir.DataType
#: They need the values in order, and give one of them or no number of their type at all.
_ORDERED = {"Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Max", "Min", "Clip", "Relu", "Sign", "MaxPool"}
_ORDERED |= {"ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK"}
_UNORDERED = {*MOVES, "Equal", "Shape", "Size", "Pad", "Trilu", "NonZero", "Cast"}
#: Their result can leave the range of the type, and wraps around.
_WRAPPING = {"Add", "Sub", "Mul", "Neg", "MatMul", "CumSum", *BITWISE}
_ARITHMETIC = {*_WRAPPING, "Div", "Abs", "Mod"}


@replaces("CastLike")
def cast_like_as_cast(op: Builder, node: ir.Node) -> Replacement:
    """CastLike becomes a Cast to the type of its second input."""
    return op.Cast(node.inputs[0], to=int(require_type(node.inputs[1])), **node.attributes)


@replaces("Slice")
def slice_bounds_as_int64(op: Builder, node: ir.Node) -> Replacement:
    """The int32 bounds, axes and steps of a Slice are cast to int64."""
    data, *bounds = node.inputs
    require(any(each is not None and each.dtype == _T.INT32 for each in bounds), "its bounds are not int32")
    return op.like(node, [data, *(each and op.cast(each, _T.INT64) for each in bounds)])


@rule()
def widen_integers(context: Context, node: ir.Node) -> None:
    """Nodes on 8-bit, 16-bit or unsigned integers compute in a wider type, with casts only where they start and end.

    Results wrap around as they did. A uint64 travels as the int64 with the same bits.
    """
    require(narrow_values([node]), "it has no 8-bit, 16-bit or unsigned tensor")
    nodes = region_of(node, _can_widen)
    require(not all(map(_is_plain_cast, nodes)), "its narrow tensors are cast to a wide type at once")
    width = max(require_type(value).bitwidth for value in narrow_values(nodes))
    wide_type = _T.INT64 if width > 16 else _T.INT32 if any(each.op_type in _ARITHMETIC for each in nodes) else _T.FLOAT
    replace_region(context, nodes, wide_type, lambda op, each, inputs: _compute(op, each, inputs, wide_type))


def _can_widen(node: ir.Node) -> bool:
    if node.op_type == "Resize":
        return is_one_of(node, {"Resize"}) and _picks_nearest(node)
    if any(value.dtype == _T.UINT64 for value in narrow_values([node])):
        is_numeric = node.op_type == "Cast" and not all(_is_whole(each) for each in (*node.inputs, *node.outputs))
        return is_one_of(node, _UNORDERED | _WRAPPING) and not is_numeric
    has_text = any(value is not None and value.dtype == _T.STRING for value in (*node.inputs, *node.outputs))
    return is_one_of(node, _ORDERED | _UNORDERED | _ARITHMETIC) and not has_text


def _is_whole(value: ir.Value | None) -> bool:
    return value is not None and value.dtype is not None and (value.dtype.is_integer() or value.dtype == _T.BOOL)


def _picks_nearest(node: ir.Node) -> bool:
    crops = attribute(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    return attribute(node, "mode", "nearest") == "nearest" and not crops


def _is_plain_cast(node: ir.Node) -> bool:
    """Whether the node is a cast such as this rule leaves at the edge of a region."""
    (source, *_), (result, *_) = node.inputs, node.outputs
    if node.op_type != "Cast" or source is None or is_narrow(source) == is_narrow(result):
        return False
    narrow, other = (source, result) if is_narrow(source) else (result, source)
    return (
        not narrow.is_initializer() and (narrow.dtype != _T.UINT8 or other.dtype == _T.FLOAT) and not _is_inner(narrow)
    )


def _is_inner(value: ir.Value) -> bool:
    producer = value.producer()
    return producer is not None and producer.op_type in ("Cast", "Constant") and any(map(_can_widen, value.consumers()))


def _compute(op: Builder, node: ir.Node, inputs: list[ir.Value | None], wide_type: ir.DataType) -> Sequence[ir.Value]:
    dtype = require_type(node.outputs[0])
    if node.op_type == "Cast":
        return [_cast(Expression(op, inputs[0]), node, wide_type)]
    if node.op_type in BITWISE:
        results = [compute_bits(op, node, inputs)]
    elif _accepts(op, node, wide_type):
        results = same_operator(op, node, inputs)
    else:
        require(wide_type == _T.INT32 and node.op_type not in _WRAPPING, f"{node.op_type} takes no wider type")
        floats = [
            op.cast(new, _T.FLOAT) if new and is_narrow(old) else new
            for old, new in zip(node.inputs, inputs, strict=True)
        ]
        results = same_operator(op, node, floats)
        results[0] = op.cast(results[0], wide_type) if is_narrow(node.outputs[0]) else results[0]
    if node.op_type in ("ReduceMax", "ReduceMin"):  # The result for an empty axis is the type's own limit.
        results[0] = Expression(op, results[0], wide_type).clip(*value_range(dtype)).value
    if node.op_type in _ARITHMETIC:
        results[0] = _wrapped(Expression(op, results[0], wide_type), dtype).value
    return results


def _accepts(op: Builder, node: ir.Node, dtype: ir.DataType) -> bool:
    """TensorRT has some operators for floating point only, although ONNX allows integers."""
    if dtype == _T.INT32 and node.op_type in ("Clip", "Relu", "Resize", "TopK", "ArgMax", "ArgMin"):
        return False
    parameter = onnx.defs.get_schema(node.op_type, op.opset).inputs[node.op_type == "Where"]
    return f"tensor({dtype.name.lower()})" in parameter.types


def _cast(x: Expression, node: ir.Node, wide_type: ir.DataType) -> ir.Value:
    source, target = require_type(node.inputs[0]), require_type(node.outputs[0])
    if not is_narrow(node.outputs[0]):
        return x.cast(target).value
    if source == _T.BOOL:
        return x.cast(wide_type).value
    whole = x if x.dtype == _T.INT64 else x.cast(_T.INT64 if wide_type == _T.INT64 else _T.INT32)
    return _wrapped(whole, target).cast(wide_type).value


def _wrapped(x: Expression, dtype: ir.DataType) -> Expression:
    if dtype.bitwidth == x.dtype.bitwidth:
        return x
    rest = x % (count := 1 << dtype.bitwidth)
    return (rest < count // 2).where(rest, rest - count) if dtype.is_signed() else rest


@replaces(
    *sorted(MOVES - {"Identity"}), "Equal", "Pad", "Trilu", "ReduceMax", "ReduceMin", "ScatterND", "ScatterElements"
)
def move_booleans_as_integers(op: Builder, node: ir.Node) -> Replacement:
    """A node that moves or compares booleans works on int32, with a cast on each side."""
    first = int(node.op_type == "Where")
    require(require_type(node.inputs[first]) == _T.BOOL, "its data is not boolean")
    require(attribute(node, "reduction", "none") == "none", "it combines its values")
    inputs = [
        op.cast(value, _T.INT32) if value is not None and value.dtype == _T.BOOL and position >= first else value
        for position, value in enumerate(node.inputs)
    ]
    if node.op_type == "Compress":
        inputs[1] = input_of(node, 1)
    results = same_operator(op, node, inputs)
    return results if node.op_type == "Equal" else [op.Greater(each, np.int32(0)) for each in results]


@replaces("MatMul", "Clip", "Relu", "TopK", "ArgMax", "ArgMin", "Einsum", "Pow", "Sign", needs=Allow.PRECISION)
def compute_integers_in_float(op: Builder, node: ir.Node) -> Replacement:
    """A node on int32 or int64 computes in float32, which is exact only up to 16,777,216."""
    dtype = require_type(node.inputs[0])
    require(dtype in (_T.INT32, _T.INT64), "its data is not int32 or int64")
    data = 1 if node.op_type == "TopK" else len(node.inputs)
    inputs = [value and op.cast(value, _T.FLOAT) for value in node.inputs[:data]]
    first, *rest = same_operator(op, node, [*inputs, *node.inputs[data:]])
    if node.op_type == "Pow":  # A power may come out just below the whole number.
        first = op.Round(first)
    return [op.cast(first, require_type(node.outputs[0])), *rest]
