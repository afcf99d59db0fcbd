"""What can be known about a value without running the model: its elements, or that it has another value's shape."""

from __future__ import annotations

import onnx_ir as ir

from trtmatrix.graph.arrays import Array
from trtmatrix.graph.rewrites.constants import _Folder
from trtmatrix.graph.rewrites.rule import NotApplicableError, constant, is_one_of

#: Each element of their result depends only on the elements at the same place in their inputs, which broadcast.
ELEMENTWISE = {
    *("Abs", "Acos", "Acosh", "Add", "And", "Asin", "Asinh", "Atan", "Atanh", "Cast", "Ceil", "Celu", "Clip", "Cos"),
    *("Cosh", "Div", "Elu", "Equal", "Erf", "Exp", "Floor", "Gelu", "Greater", "GreaterOrEqual", "HardSigmoid"),
    *("HardSwish", "Identity", "IsInf", "IsNaN", "LeakyRelu", "Less", "LessOrEqual", "Log", "Max", "Mean", "Min"),
    *("Mish", "Mod", "Mul", "Neg", "Not", "Or", "PRelu", "Pow", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid"),
    *("Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Sub", "Sum", "Swish", "Tan", "Tanh", "Where", "Xor"),
}


class Known:
    """Gives the elements of values that follow from constants and static shapes."""

    def __init__(self, opset: int) -> None:
        self._folder = _Folder(opset)

    def get(self, value: ir.Value | None) -> Array | None:
        if value is None or (array := constant(value)) is not None:
            return constant(value)
        producer = value.producer()
        return self._folder.values[value] if producer is not None and self._folder.can_fold(producer) else array

    def require(self, value: ir.Value | None, what: str) -> Array:
        if (array := self.get(value)) is None:
            raise NotApplicableError(f"{what} is not a constant")
        return array


def have_same_shape(first: ir.Value, second: ir.Value) -> bool:
    """Whether the shapes are equal for every input. They are if they have the same numbers and names, or one origin."""
    return _origins(first) == _origins(second) or _is_equal(first.shape, second.shape)


def _is_equal(first: ir.Shape | None, second: ir.Shape | None) -> bool:
    return first is not None and not first.has_unknown_dim() and first == second


def shape_source(value: ir.Value | None) -> ir.Value | None:
    """Return the tensor of which this value is the whole shape."""
    node = None if value is None else value.producer()
    return node.inputs[0] if node is not None and is_one_of(node, {"Shape"}) and not node.attributes else None


def _origins(value: ir.Value) -> set[ir.Value]:
    """Return the earliest tensors whose shapes broadcast to this value's. Scalars are left out."""
    origins: set[ir.Value] = set()
    stack, seen = [value], {value}
    while stack:
        current = stack.pop()
        sources = _broadcast_sources(current.producer())
        if sources is None and (current.shape is None or len(current.shape)):
            origins.add(current)
        stack += (new := {each for each in sources or () if each is not None} - seen)
        seen |= new
    return origins


def _broadcast_sources(node: ir.Node | None) -> list[ir.Value | None] | None:
    if node is None:
        return None
    if is_one_of(node, ELEMENTWISE):
        return list(node.inputs)
    if is_one_of(node, {"ScatterND", "ScatterElements", "Softmax", "LogSoftmax", "CumSum"}):
        return [node.inputs[0]]
    if is_one_of(node, {"ConstantOfShape", "Expand"}) and (source := shape_source(node.inputs[-1])) is not None:
        return [*node.inputs[:-1], source]
    return None
