"""Rules that remove an If."""

from __future__ import annotations

import onnx_ir as ir

from trtmatrix.graph.rewrites.bodies import Inliner
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.expressions import Expression
from trtmatrix.graph.rewrites.inference import is_consistent
from trtmatrix.graph.rewrites.known import ELEMENTWISE, Known, have_same_shape
from trtmatrix.graph.rewrites.rule import attribute, constant, is_one_of, require, require_rank, require_type

#: They cannot fail because of the values that they read, if their other inputs are constants.
_SAFE_ON_FIRST_INPUT = {
    "Reshape",
    "Slice",
    "Squeeze",
    "Unsqueeze",
    "Pad",
    "Resize",
    "Gather",
    "Expand",
    "Tile",
    "Split",
}
_SAFE = {*ELEMENTWISE, "Constant", "Transpose", "Concat", "Flatten", "MatMul", "Gemm", "Conv", "Softmax", "LogSoftmax"}
_SAFE |= {"BatchNormalization", "LayerNormalization", "MaxPool", "AveragePool", "GlobalAveragePool", "Shape"}


def _branches(node: ir.Node) -> tuple[ir.Graph, ir.Graph]:
    return attribute(node, "then_branch"), attribute(node, "else_branch")


@replaces("If")
def take_constant_branch(op: Builder, node: ir.Node) -> Replacement:
    """An If whose condition follows from constants and static shapes becomes the branch that it takes."""
    return Inliner(op).inline(_branches(node)[not Known(op.opset).require(node.inputs[0], "its condition").item()])


@replaces("If")
def take_declared_branch(op: Builder, node: ir.Node) -> Replacement:
    """An If whose branches differ in rank becomes the only branch that agrees with the rest of the model.

    PyTorch exports `squeeze` of a dynamic axis like this. The other branch makes a later node invalid, or gives an
    output another rank than the model declares.
    """
    branches, model = _branches(node), op.context.model
    require(node.graph is model.graph, "it is inside another body")
    ranks = [[require_rank(value) for value in branch.outputs] for branch in branches]
    require(ranks[0] != ranks[1], "its branches have the same ranks")
    fits = [is_consistent(model, {}, dict(zip(node.outputs, each.outputs, strict=True))) for each in branches]
    require(fits.count(True) == 1, "the model does not show which branch is meant")
    op.context.notes.append(
        f"The If that computes '{node.outputs[0].name}' now always takes its {'then' if fits[0] else 'else'} branch. "
        "The other branch gave a rank that the rest of the model does not allow."
    )
    return Inliner(op).inline(branches[fits[1]])


@replaces("If")
def select_between_branches(op: Builder, node: ir.Node) -> Replacement:
    """Both branches of an If are computed, and Where picks the result."""
    branches = _branches(node)
    for each in (each for branch in branches for each in branch):
        require(_is_safe(each), f"the {each.op_type} in a branch could fail when the branch is not taken")
    pairs = list(zip(*(branch.outputs for branch in branches), strict=True))
    require(all(isinstance(each.type, ir.TensorType) for pair in pairs for each in pair), "it gives no tensors")
    require(all(have_same_shape(*pair) for pair in pairs), "its branches may give different shapes")
    condition = Expression(op, node.inputs[0]).reshape()
    results = zip(*(Inliner(op).inline(branch) for branch in branches), strict=True)
    return [condition.where(Expression(op, first), Expression(op, second)).value for first, second in results]


def _is_safe(node: ir.Node) -> bool:
    if node.op_type in ("Div", "Mod") and require_type(node.inputs[0]).is_integer():
        return (divisor := constant(node.inputs[1])) is not None and bool(divisor.all())
    if is_one_of(node, _SAFE_ON_FIRST_INPUT) or (node.domain == "" and node.op_type.startswith("Reduce")):
        is_static = (data := node.inputs[0]) is not None and data.shape is not None and data.shape.is_static()
        checks_sizes = node.op_type in ("Reshape", "Squeeze", "Gather", "Expand", "Split")
        return all(each is None or constant(each) is not None for each in node.inputs[1:]) and is_static >= checks_sizes
    return is_one_of(node, _SAFE)
