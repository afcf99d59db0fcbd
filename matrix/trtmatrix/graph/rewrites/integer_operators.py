"""Rules that compute ONNX's and ONNX Runtime's integer operators in floating point.

The activations are still rounded to their integer grid, so the result differs from the original's only where a sum
exceeds what float32 holds exactly, or where a value lies next to a rounding boundary.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from trtmatrix.enums import Allow
from trtmatrix.graph.arrays import Array
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression, parameter
from trtmatrix.graph.rewrites.quantization import PASSES_THROUGH, compute_quantized, is_quantizer, quantize
from trtmatrix.graph.rewrites.rule import (
    Context,
    attribute,
    input_of,
    is_one_of,
    require,
    require_constant,
    require_rank,
    require_type,
    rule,
)
from trtmatrix.graph.rewrites.widening import is_narrow, region_of, replace_region

_T = ir.DataType
_RUNTIME = "com.microsoft"


class _Operands:
    """The inputs of a node as float32, by position. One that is left out is 0."""

    def __init__(self, op: Builder, node: ir.Node, inputs: Sequence[ir.Value | None]) -> None:
        self.op, self.node, self._inputs = op, node, inputs

    def __getitem__(self, position: int) -> Expression:
        value = self._inputs[position] if position < len(self._inputs) else None
        return parameter(self.op, value, np.float32(0)).cast(_T.FLOAT)

    def per_axis(self, position: int, after: int) -> Expression:
        """Return a scale or a zero point. A vector belongs to the axis that has this many axes after it."""
        value = input_of(self.node, position)
        return self[position].along(0, after + 1) if value is not None and require_rank(value) == 1 else self[position]

    def centred(self, data: int, zero_point: int, after: int = 0) -> Expression:
        return self[data] - self.per_axis(zero_point, after)

    def real(self, data: int) -> Expression:
        """Return the numbers that an input stands for. Its scale and its zero point follow it."""
        return self.centred(data, data + 2) * self[data + 1]

    def quantized(self, result: Expression, scale: int) -> list[Expression]:
        return [quantize(result / self[scale], self[scale + 1], require_type(self.node.outputs[0]))]

    def product(self, a: Expression, b: Expression) -> Expression:
        return a.like(self.op.MatMul(a.value, b.value))

    def convolution(self, weight: int, x_zero: int, weight_zero: int) -> tuple[Expression, int]:
        """Also return the number of spatial axes. The padding is the zero point, which is 0 once it is subtracted."""
        rank = require_rank(self.node.inputs[weight])
        x, kernel = self.centred(0, x_zero), self.centred(weight, weight_zero, rank - 1)
        return x.like(self.op.Conv(x.value, kernel.value, **self.node.attributes)), rank - 2

    def row_wise(self, position: int) -> Expression:
        """Return a scale or a zero point of the left factor of a product."""
        return self.per_axis(position, int((a := self.node.inputs[0]) is None or a.shape is None or len(a.shape) > 1))


def _dynamic_quantize(x: _Operands) -> list[Expression]:
    data = x[0]
    low = data.like(x.op.ReduceMin(data.value, keepdims=0)).at_most(0)
    high = data.like(x.op.ReduceMax(data.value, keepdims=0)).at_least(0)
    scale = high.equals(low).where(data.like(1), (high - low) / 255)
    zero_point = quantize((0 - low) / scale, data.like(0), _T.UINT8)
    return [quantize(data / scale, zero_point, _T.UINT8), scale, zero_point]


def _matmul_integer(x: _Operands) -> list[Expression]:
    return [x.product(x[0] - x.row_wise(2), x.centred(1, 3)).cast(_T.INT32)]


def _conv_integer(x: _Operands) -> list[Expression]:
    # A fast algorithm may give a sum just below the whole number.
    result = x.convolution(1, 2, 3)[0]
    return [result.like(x.op.Round(result.value)).cast(_T.INT32)]


def _qlinear_matmul(x: _Operands) -> list[Expression]:
    require(
        not require_rank(x.node.inputs[6]) or (x[6].array is not None and x[6].array.size == 1), "it has many scales"
    )
    return x.quantized(x.product(x[0] - x.row_wise(2), x.centred(3, 5)) * (x.row_wise(1) * x[4]), 6)


def _qlinear_conv(x: _Operands) -> list[Expression]:
    result, spatial = x.convolution(3, 2, 5)
    return x.quantized((result + x.per_axis(8, spatial)) * (x[1] * x.per_axis(4, spatial)), 6)


def _dynamic_quantize_matmul(x: _Operands) -> list[Expression]:
    a, scale, zero_point = _dynamic_quantize(x)
    return [x.product(a - zero_point, x.centred(1, 3)) * (scale * x[2]) + x[4]]


def _matmul_integer_to_float(x: _Operands) -> list[Expression]:
    result = x.product(x.centred(0, 4), x.centred(1, 5)) * (x[2] * x[3]) + x[6]
    return [result.cast(require_type(x.node.inputs[2]))]


def _qgemm(x: _Operands) -> list[Expression]:
    a, b = x.centred(0, 2), x.centred(3, 5, after=attribute(x.node, "transB", 0))
    a, b = (each.transpose(1, 0) if attribute(x.node, name) else each for each, name in ((a, "transA"), (b, "transB")))
    result = (x.product(a, b) + x[6]) * (x[1] * x[4] * attribute(x.node, "alpha", 1.0))
    return [result] if input_of(x.node, 7) is None else x.quantized(result, 7)


def _unary(x: _Operands) -> list[Expression]:
    attributes = dict(x.node.attributes)
    require(not attribute(x.node, "channels_last"), "its channels come last")
    attributes.pop("channels_last", None)
    result = getattr(x.op, x.node.op_type.removeprefix("QLinear"))(x.real(0).value, **attributes)
    return x.quantized(Expression(x.op, result, _T.FLOAT), 3)


def _concat(x: _Operands) -> list[Expression]:
    parts = [x.real(position).value for position in range(2, len(x.node.inputs), 3)]
    return x.quantized(Expression(x.op, x.op.Concat(*parts, axis=attribute(x.node, "axis")), _T.FLOAT), 0)


_FORMULAS: dict[tuple[str, str], Callable[[_Operands], list[Expression]]] = {
    ("", "DynamicQuantizeLinear"): _dynamic_quantize,
    ("", "MatMulInteger"): _matmul_integer,
    ("", "ConvInteger"): _conv_integer,
    ("", "QLinearMatMul"): _qlinear_matmul,
    ("", "QLinearConv"): _qlinear_conv,
    (_RUNTIME, "DynamicQuantizeMatMul"): _dynamic_quantize_matmul,
    (_RUNTIME, "MatMulIntegerToFloat"): _matmul_integer_to_float,
    (_RUNTIME, "QGemm"): _qgemm,
    (_RUNTIME, "QLinearAdd"): lambda x: x.quantized(x.real(0) + x.real(3), 6),
    (_RUNTIME, "QLinearMul"): lambda x: x.quantized(x.real(0) * x.real(3), 6),
    (_RUNTIME, "QLinearConcat"): _concat,
    **{(_RUNTIME, f"QLinear{name}"): _unary for name in ("Sigmoid", "LeakyRelu", "GlobalAveragePool", "AveragePool")},
}


@rule(needs=Allow.DEQUANTIZE)
def integer_operators_in_float(context: Context, node: ir.Node) -> None:
    """Integer operators, such as DynamicQuantizeLinear, MatMulInteger and QLinearConv, compute in float32."""
    _complete_types(context.model)
    nodes = region_of(node, lambda each: _has_formula(each) or is_quantizer(each) or is_one_of(each, PASSES_THROUGH))
    require(any(map(_has_formula, nodes)), "no integer operator is connected to it")
    replace_region(context, nodes, _T.FLOAT, _compute)


def _has_formula(node: ir.Node) -> bool:
    return (node.domain, node.op_type) in _FORMULAS


def _complete_types(model: ir.Model) -> None:
    """ONNX infers nothing for ONNX Runtime's operators, nor for the nodes after them."""
    for node in model.graph.all_nodes():
        if not node.outputs or node.outputs[0].type is not None:
            continue
        source = None
        if node.op_type == "QGemm":
            source = input_of(node, 8) or input_of(node, 1)
        elif node.op_type in ("QLinearConv", "QLinearMatMul"):
            source = input_of(node, 7)
        elif node.op_type == "DequantizeLinear" and not attribute(node, "output_dtype"):
            source = input_of(node, 1)
        elif node.op_type in ("QuantizeLinear", "MatMulIntegerToFloat", "QLinearConcat"):
            source = input_of(node, 2)
        elif (_has_formula(node) and node.domain) or is_one_of(node, PASSES_THROUGH - {"Where", "Shape"}):
            source = input_of(node, 0)
        if source is not None:
            node.outputs[0].type = source.type


def _compute(op: Builder, node: ir.Node, inputs: list[ir.Value | None]) -> Sequence[ir.Value]:
    if not _has_formula(node):
        return compute_quantized(op, node, inputs)
    require(node.op_type != "QLinearMatMul" or all(map(is_narrow, node.inputs[0:4:3])), "its factors are no integers")
    return [each.value for each in _FORMULAS[node.domain, node.op_type](_Operands(op, node, inputs))]


@replaces("MatMulNBits", domain=_RUNTIME, needs=Allow.DEQUANTIZE)
def unpack_matmul_weights(op: Builder, node: ir.Node) -> Replacement:
    """MatMulNBits becomes a MatMul with its weights unpacked to floating point."""
    rows, columns, block = (attribute(node, name) for name in ("K", "N", "block_size"))
    bits, blocks = attribute(node, "bits", 4), -(-rows // block)
    require(bits in (2, 4, 8) and input_of(node, 4) is None, "its weights have an unusual width or order")
    weights = _unpacked(require_constant(node.inputs[1], "its weight"), bits).reshape(columns, blocks, block)
    scales = require_constant(node.inputs[2], "its scale").reshape(columns, blocks, 1)
    zero_points: Array = np.array(1 << bits - 1)
    if (given := input_of(node, 3)) is not None:
        array = require_constant(given, "its zero point")
        array = _unpacked(array, bits) if array.dtype == np.uint8 else array
        zero_points = array.reshape(columns, -1, 1)[:, :blocks]
    real = (weights.astype(np.float32) - zero_points.astype(np.float32)) * scales.astype(np.float32)
    result = op.MatMul(node.inputs[0], np.ascontiguousarray(real.reshape(columns, -1)[:, :rows].T, scales.dtype))
    return result if (bias := input_of(node, 5)) is None else op.Add(result, bias)


def _unpacked(packed: Array, bits: int) -> Array:
    """Return the numbers in each byte along a new last axis, the lowest bits first."""
    return (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & np.uint8((1 << bits) - 1)
