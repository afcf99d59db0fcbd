"""Undoes the fusions of ONNX Runtime's optimizer, which files its operators under com.microsoft."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import gelu, operands, positions, swish
from trtmatrix.graph.rewrites.normalization import layer_norm, rms_norm
from trtmatrix.graph.rewrites.products import gemm, scaled_matmul
from trtmatrix.graph.rewrites.rule import NotApplicableError, attribute, input_of, require, require_rank
from trtmatrix.graph.rewrites.translation import require_types

MICROSOFT = "com.microsoft"

#: The opsets in which a standard operator means what the one of that name in com.microsoft means.
_STANDARD_OPSETS = {
    "DequantizeLinear": range(13, 1000),
    "GatherND": range(11, 1000),
    "GridSample": range(16, 20),
    "LayerNormalization": range(17, 1000),
    "QuantizeLinear": range(13, 1000),
    "Trilu": range(14, 1000),
}
#: The attributes of each activation that can be fused, in the order in which the fused operator lists them.
_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}


@replaces(*_STANDARD_OPSETS, domain=MICROSOFT)
def use_standard_domain(op: Builder, node: ir.Node) -> Replacement:
    """A standard operator that is filed under com.microsoft is moved to ONNX's own domain."""
    require(op.opset in _STANDARD_OPSETS[node.op_type], f"opset {op.opset} has no such {node.op_type}")
    require_types(node, onnx.defs.get_schema(node.op_type, op.opset), op.opset)
    attributes = {name: each.value for name, each in node.attributes.items()}
    if node.op_type == "Trilu":
        attributes.setdefault("upper", 1)  # TensorRT has the wrong default.
    return op.several(node.op_type, len(node.outputs), *node.inputs, **attributes)


@replaces("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def unfuse_skip_normalization(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's SkipLayerNormalization is written as an Add and a normalization."""
    (x, skip, scale), is_simplified = typed_operands(node, 3), "Simplified" in node.op_type
    total, epsilon = op.Add(x, skip), attribute(node, "epsilon", 1e-12)
    if (bias := input_of(node, 3 if is_simplified else 4)) is not None:
        total = op.Add(total, bias)
    if is_simplified:
        return [rms_norm(op, total, scale, [-1], epsilon)[0], None, None, total]
    return [_normalize(op, total, scale, input_of(node, 3), epsilon), None, None, total]


@replaces("EmbedLayerNormalization", domain=MICROSOFT)
def unfuse_embedding(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's EmbedLayerNormalization is written as a sum of Gather nodes and a normalization."""
    tokens, segments, words, places, kinds, scale, bias, mask, indices = (input_of(node, each) for each in range(9))
    if tokens is None or scale is None or (segments is None) != (kinds is None):
        raise NotApplicableError("one of its inputs is missing")
    total = op.Add(op.Gather(words, tokens), op.Gather(places, indices or positions(op, tokens, 1)))
    if segments is not None:
        total = op.Add(total, op.Gather(kinds, segments))
    lengths = None
    if mask is not None and attribute(node, "mask_index_type", 1):
        is_token = op.Equal(mask, op.constant(1, ir.DataType.INT32))
        lengths = op.ReduceSum(op.cast(is_token, ir.DataType.INT32), axes=[1], keepdims=0)
    elif mask is None:
        lengths = op.Expand(op.constant(0, ir.DataType.INT32), op.size(tokens, 0))
    return [_normalize(op, total, scale, bias, attribute(node, "epsilon", 1e-12)), lengths, total]


@replaces("Gelu", "BiasGelu", "FastGelu", "QuickGelu", domain=MICROSOFT)
def unfuse_gelu(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's variants of Gelu are written with Erf, Tanh or Sigmoid."""
    (x,), bias = typed_operands(node, 1), input_of(node, 1)
    if node.op_type == "QuickGelu":
        return swish(op, x, attribute(node, "alpha", 1.702))
    return gelu(op, x if bias is None else op.Add(x, bias), with_tanh=node.op_type == "FastGelu")


@replaces("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def unfuse_matmul(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's FusedMatMul is written as transpositions, a MatMul and a Mul."""
    values = typed_operands(node, 2)
    for position, name in enumerate("AB"):
        if attribute(node, f"transBatch{name}"):
            rank = require_rank(values[position])
            values[position] = op.Transpose(values[position], perm=[*range(1, rank - 1), 0, rank - 1])
    return scaled_matmul(op, node, *values)


@replaces("FusedGemm", domain=MICROSOFT)
def unfuse_gemm(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's FusedGemm is written as a matrix product and an activation."""
    typed_operands(node, 2)
    numbers = [attribute(node, f"activation_{name}") for name in ("alpha", "beta")]
    return _activate(op, gemm(op, node), attribute(node, "activation"), numbers)


@replaces("FusedConv", domain=MICROSOFT)
def unfuse_convolution(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's FusedConv is written as a Conv, an Add and an activation."""
    attributes = {name: each.value for name, each in node.attributes.items() if not name.startswith("activation")}
    result = op.Conv(*typed_operands(node, 2), input_of(node, 2), **attributes)
    if (summand := input_of(node, 3)) is not None:
        result = op.Add(result, summand)
    return _activate(op, result, attribute(node, "activation"), list(attribute(node, "activation_params", ())))


def typed_operands(node: ir.Node, count: int) -> list[ir.Value]:
    """Return the first inputs, which share one type. ONNX infers none after a vendor's node, but a weight has one."""
    values = operands(node, count)
    known = [each.dtype for each in node.inputs[: max(count, 2)] if each is not None and each.dtype is not None]
    for value in values:
        if known and value.dtype is None:
            value.dtype = known[0]
    return values


def _normalize(op: Builder, x: ir.Value, scale: ir.Value, bias: ir.Value | None, epsilon: float) -> ir.Value:
    if op.opset >= 17 and bias is not None:
        return op.LayerNormalization(x, scale, bias, axis=-1, epsilon=epsilon)
    return layer_norm(op, x, scale, bias, [-1], epsilon)[0]


def _activate(op: Builder, x: ir.Value, activation: str | None, numbers: list[float | None]) -> ir.Value:
    if not activation:
        return x
    require(activation in _ACTIVATIONS, f"its activation is {activation}")
    names = _ACTIVATIONS[activation]
    arguments = dict(zip(names, numbers, strict=False))
    require(all(arguments.get(name) is not None for name in names), f"it lacks the parameters of {activation}")
    return op.several(activation, 1, x, **arguments)[0]
