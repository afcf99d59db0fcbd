"""How each ONNX operator takes part in rounding. An operator that is not named here rounds its result once."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.arrays import is_exact
from trtmatrix.reference.evaluator import Value

#: These only move or select values.
EXACT = {
    *("Identity", "Constant", "ConstantOfShape", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"),
    *("Tile", "Concat", "Split", "Slice", "Pad", "Gather", "GatherElements", "GatherND", "Compress", "Where", "Trilu"),
    *("DepthToSpace", "SpaceToDepth", "Relu", "Clip", "Max", "Min", "Abs", "Neg", "MaxPool", "GlobalMaxPool"),
    *("ReduceMax", "ReduceMin", "ReverseSequence", "Shape", "Size", "SplitToSequence", "ConcatFromSequence"),
}

#: These round once. Inside any other node a GPU may round several times, so even exact operands give it errors.
ONE_STEP = {
    *("Add", "Sub", "Mul", "Div", "Reciprocal", "Sqrt", "Cast", "CastLike", "Dropout", "ScatterElements", "ScatterND"),
    *("QuantizeLinear", "DynamicQuantizeLinear", "DequantizeLinear"),
}
#: The errors of their sums stand for all their steps.
PLAIN_PRODUCTS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum"}
#: These square their first operand. In FP16 the square of a small value is lost.
SQUARING = {"LpNormalization", "LpPool", "GlobalLpPool", "ReduceL2"}
#: Their sines and cosines have errors, so a part that is exactly zero in theory is not zero in an engine.
TRANSFORMS = {"DFT", "STFT"}

#: Matrix products, and how many of their first operands are factors. Tensor cores round those to TF32.
PRODUCTS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "DeformConv", "MatMul", "Gemm", "DFT"), 2),
    **dict.fromkeys(("LSTM", "GRU", "RNN", "Attention", "STFT"), 6),
    "Einsum": 99,
}

#: Operands that give sizes, indices or exponents. An engine never rounds them.
PARAMETERS = {"Resize": (1, 2), "Upsample": (1,), "Range": (0, 1, 2), "OneHot": (0, 1), "Dropout": (1,)}

#: Computed as a difference from one, so that small results have the absolute error of the working precision.
OFFSET_BY_ONE = {"Sigmoid", "HardSigmoid", "Gelu", "Swish", "Mish", "Elu", "Selu", "Celu", "Softplus", "LogSoftmax"}
#: Approximated on a GPU with an absolute error of the size of FP32 rounding.
APPROXIMATED = {
    *("Tanh", "Erf", "Sin", "Cos", "Tan", "Log", "Sinh", "Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"),
    *("ReduceLogSum", "ReduceLogSumExp", "LSTM", "GRU", "RNN", "HannWindow", "HammingWindow", "BlackmanWindow"),
}

#: The relative error that a function may have in every element. TensorRT has Selu's constants to five digits only.
BIASES = {"Selu": 6e-5}

QUANTIZERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
#: The operators that pick by rank: which operand they rank, and their default axis.
RANKING = {"ArgMax": (0, 0), "ArgMin": (0, 0), "TopK": (0, -1), "Hardmax": (0, -1), "NonMaxSuppression": (1, -1)}
#: Their answer comes from values that are equal by construction, as in ``x == MaxPool(x)``.
EQUALITIES = {"Equal", "Unique"}

_STEPS = {"Floor", "Ceil", "Round", "Sign", "Hardmax", "Mod", "ThresholdedRelu", "Shrink"}
#: Their results are not constant between two steps.
_SLOPED = {"TopK", "MaxPool", "Mod", "ThresholdedRelu", "Shrink"}
_NORMALIZATIONS = {"Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization", "LpNormalization"}
_WHOLE_IMAGES = {"InstanceNormalization", "GroupNormalization", "MeanVarianceNormalization"}
_INTERPOLATIONS = {"Resize", "Upsample", "GridSample", "RoiAlign", "DeformConv", "DFT", "STFT"}


def factors(node: ir.Node) -> int:
    """Return how many of the node's first operands are multiplied as matrices. A fused vendor operator may be one."""
    return PRODUCTS.get(node.op_type, 0) if node.domain == "" else len(node.inputs)


def is_decision(node: ir.Node, operands: Sequence[Value], results: Sequence[Value]) -> bool:
    """Say whether the node has a step: the smallest change of a float can change its result by any amount."""
    if node.op_type in ("Shape", "Size", *QUANTIZERS) or not any(each.is_float for each in operands):
        return False
    if node.op_type.startswith("QLinear"):  # Its floats are scales.
        return False
    gives_integers = any(isinstance(each.data, np.ndarray) and is_exact(each.data) for each in results)
    return gives_integers or node.op_type in _STEPS


def is_sloped(node: ir.Node) -> bool:
    return node.op_type in _SLOPED


def adds_singly(node: ir.Node, operands: Sequence[Value]) -> bool:
    """Say whether a kernel may round its sum after every term. Tensor cores do not suit a group of one channel."""
    return node.op_type == "CumSum" or (node.op_type == "Conv" and operands[1].data.shape[1] == 1)


def terms(node: ir.Node, operands: Sequence[Value], results: Sequence[Value]) -> int:
    """Return about how many rounding errors add up in one element of the result."""
    if not (operands and operands[0].is_float and results[0].is_float):
        return 1
    name, first, size = node.op_type, operands[0].data, max(results[0].data.size, 1)
    if name in _INTERPOLATIONS:  # The error of a coordinate grows with the size of the axis.
        return int(max((*first.shape, 1)) ** 2)
    if name in ("Conv", "ConvTranspose"):
        return int(operands[1].data.size // max(results[0].data.shape[1], 1))
    if name == "Gemm":
        return int(first.size // max(len(results[0].data), 1))
    if name in ("MatMul", *_NORMALIZATIONS):
        return int(first.shape[-1]) if first.ndim else 1
    if name == "CumSum":
        return int(first.shape[operands[1].data.item()])
    if factors(node):
        return int(max((*first.shape, 1)))
    if name in _WHOLE_IMAGES:
        return int(math.prod(first.shape[-2:]))
    if name in ("AveragePool", "LpPool"):
        return math.prod(node.attributes["kernel_shape"].as_ints())
    return int(first.size // size) if name.startswith(("Reduce", "Global")) else 1
