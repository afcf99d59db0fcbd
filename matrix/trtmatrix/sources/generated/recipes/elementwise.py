"""Operators that compute each element by itself."""

from __future__ import annotations

from onnx import TensorProto

from trtmatrix.sources.generated import values as draw
from trtmatrix.sources.generated.draft import TYPES, NodeDraft
from trtmatrix.sources.generated.recipes.registry import recipe

_UNARY = {
    **dict.fromkeys(("Abs", "Neg", "Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Expm1", "Sin", "Cos"), draw.normal),
    **dict.fromkeys(("Atan", "Asinh", "Sinh", "Cosh", "Softplus", "Softsign", "HardSwish", "Mish"), draw.normal),
    **dict.fromkeys(("Elu", "Selu", "Celu", "LeakyRelu", "HardSigmoid", "Swish", "Gelu", "Identity"), draw.normal),
    **dict.fromkeys(("Not", "BitwiseNot", "ThresholdedRelu", "Shrink"), draw.normal),
    **dict.fromkeys(("Ceil", "Floor", "Round", "Sign"), draw.quarters),
    **dict.fromkeys(("Log", "Log1p", "Sqrt"), draw.positive),
    **dict.fromkeys(("Acos", "Asin", "Atanh", "Tan"), draw.below_one),
    **dict.fromkeys(("IsNaN", "IsInf"), draw.with_infinities),
    "Acosh": draw.above_one,
    "Reciprocal": draw.nonzero,
}
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_LOGICAL = ("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")


@recipe(*_UNARY, models=32)
def unary(node: NodeDraft) -> None:
    x = node.first(values=_UNARY[node.operator])
    node.attribute("approximate", ("none", "tanh"))
    if node.operator == "Shrink" and not draw.is_float(x.dtype):
        node.attribute("bias", (1.0,))
        node.attribute("lambd", (2.0,))


@recipe("Add", "Mul", "Sub", *_COMPARISONS, *_LOGICAL, models=64)
def binary(node: NodeDraft) -> None:
    values = draw.quarters if node.operator in _COMPARISONS else draw.normal
    x = node.first(values=values)
    if node.operator == "Sub" and x.dtype.startswith("uint") and x.values:  # The difference must not be negative.
        node.inputs[0] = x._replace(values=draw.above_one)
        node.operand(node.broadcastable(x.shape))
        return
    node.operand(node.broadcastable(x.shape), values)
    if node.choose("order", ("as written", "swapped"), (2, 1)) == "swapped":
        node.inputs.reverse()


@recipe("Div", "Mod", models=80)
def division(node: NodeDraft) -> None:
    x = node.first()
    node.operand(node.broadcastable(x.shape), draw.nonzero)
    if draw.is_float(x.dtype) and node.schema.version < 28:
        node.set("fmod", 1)
    else:
        node.attribute("fmod", (0, 1))


@recipe("Pow", models=80)
def power(node: NodeDraft) -> None:
    exponent = node.choose("exponent", (2, 3, 1, 0, 0.5, -1, "positive"))
    x = node.first(values=draw.normal if exponent in (2, 3, 1) else draw.positive)
    is_whole = exponent in (2, 3, 1, 0) or not draw.is_float(x.dtype)
    values = draw.exactly(exponent if exponent in (2, 3, 1, 0) else 2) if is_whole else draw.exactly(exponent)
    y = node.operand(node.broadcastable(x.shape), draw.positive if exponent == "positive" and not is_whole else values)
    if y and y.values and exponent == -1 and y.dtype.startswith("uint"):
        node.inputs[1] = y._replace(values=draw.exactly(1))


@recipe("BitShift", models=32)
def bit_shift(node: NodeDraft) -> None:
    x = node.first(values=draw.positive)
    node.operand(node.broadcastable(x.shape), draw.positive)
    node.attribute("direction", ("LEFT", "RIGHT"))


@recipe("PRelu")
def parametric_relu(node: NodeDraft) -> None:
    node.weight("slope", node.broadcastable(node.first().shape, both_ways=False), draw.normal)


@recipe("SwiGLU", "GeGLU", models=24)
def gated(node: NodeDraft) -> None:
    node.operand(node.first().shape)
    node.attribute("approximate", ("none", "tanh"))


@recipe("Max", "Min", "Sum", "Mean", models=64)
def variadic(node: NodeDraft) -> None:
    x = node.first()
    for number in range(1, node.choose("operands", (2, 3, 1), (3, 2, 1))):
        node.operand(node.broadcastable(x.shape, f"broadcast {number}") if node.opset >= 8 else x.shape)


@recipe("Where", models=80)
def where(node: NodeDraft) -> None:
    condition = node.first()
    node.operand(node.broadcastable(condition.shape))
    node.operand(node.broadcastable(condition.shape, "broadcast of Y"))


@recipe("Clip", models=80)
def clip(node: NodeDraft) -> None:
    x = node.first()
    bounds = [(0, 2), (1, 1), *([] if x.dtype.startswith("uint") else [(-1, 3)])]
    bounds += [(3, 1)] if node.opset >= 13 else []  # Older opsets do not say what happens then.
    for name, bound in zip(("min", "max"), node.choose("bounds", bounds), strict=True):
        node.parameter(name, float(bound), needed=False)


@recipe("Cast", models=260)
def cast(node: NodeDraft) -> None:
    x = node.first()
    types = [name for name in TYPES if name != "bfloat16" or node.opset >= 13]
    to = node.choose("to", types, [min(TYPES[name] * 4, 2) for name in types])
    node.set("to", TensorProto.DataType.Value(to.upper()))
    if to.startswith("uint") and x.dtype != "bool":  # A negative value is out of range.
        node.inputs[0] = x._replace(values=x.values and draw.positive)
        node.is_defined = bool(x.values) or not draw.is_float(x.dtype)


@recipe("CastLike", models=80)
def cast_like(node: NodeDraft) -> None:
    node.first(values=draw.positive)
    node.operand((1,))


@recipe("Dropout", models=40)
def dropout(node: NodeDraft) -> None:
    node.first()
    node.parameter("ratio", 0.25, needed=False)
    node.parameter("training_mode", False, needed=False)
    node.outputs = [True] * (node.choose("outputs", (1, 2)) if node.opset >= 12 else 1)
