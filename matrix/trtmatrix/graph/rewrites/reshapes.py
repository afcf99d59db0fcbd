"""Rules for Reshape, Squeeze and Unsqueeze, and for sizes that an exporter froze into them."""

from __future__ import annotations

import math

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.inference import forget_sizes, is_consistent, real_inputs, sample_sizes
from trtmatrix.graph.rewrites.rule import (
    Context,
    NotApplicableError,
    attribute,
    constant,
    input_of,
    require,
    require_constant,
    require_rank,
    require_shape,
    require_type,
    rule,
    static_sizes,
)


@rule("Reshape")
def free_reshape_size(context: Context, node: ir.Node) -> None:
    """A size that the exporter froze into a Reshape follows the input's dynamic axis again.

    The other sizes fix the number of elements, so the result is the same wherever the original runs at all.
    """
    target, sizes = _frozen_target(node), static_sizes(node.inputs[0])
    require(-1 not in target, "its shape has a free size already")
    require(len(target) <= len(sizes) or 0 not in target[len(sizes) :], "its shape copies an axis that is missing")
    # An axis that is copied is on both sides, so it counts on neither.
    source = [1 if target[axis : axis + 1] == [0] else size for axis, size in enumerate(sizes)]
    result = [size or 1 for size in target]
    require(source.count(None) == 1, "its input does not have exactly one dynamic axis that is frozen")
    axis = source.index(None)
    before, after = (math.prod(filter(None, part)) for part in (source[:axis], source[axis + 1 :]))
    rests = {
        position: (math.prod(result[:position]), math.prod(result[position + 1 :]))
        for position in range(len(target))
        if target[position]
    }
    fitting = [position for position, (left, right) in rests.items() if before % left == after % right == 0]
    require(fitting, "the dynamic axis of its input is spread over several axes of its result")
    if axis in fitting and rests[axis] == (before, after):
        target[axis] = 0
    else:
        target[fitting[0]] = -1
    _set_target(context, node, target)


@rule("Reshape")
def copy_batch_into_reshape(context: Context, node: ir.Node) -> None:
    """A batch of 1 that the exporter froze into a Reshape is copied from the input.

    It applies only if shape inference shows that the original contradicts itself with a batch of 2 and of 3.
    """
    target, x = _frozen_target(node), node.inputs[0]
    require(target[:1] == [1] and require_rank(x), "its shape does not start with 1")
    batch = x.shape[0] if x and x.shape else None
    batches = [value.shape[0] for value in real_inputs(context.model) if value.shape]
    if not isinstance(batch, ir.SymbolicDim) or not batch.value or batch not in batches:
        raise NotApplicableError("the first axis of its input is not the model's dynamic batch")
    sizes, name = sample_sizes(context), batch.value
    runs = [is_consistent(context.model, sizes | {name: size}) for size in (1, 2, 3)]
    # Inference does not count the elements of a Reshape, so a shape without -1 is judged by its other sizes.
    others = static_sizes(x)[1:]
    is_counted = -1 not in target and None not in others and math.prod(filter(None, others)) == math.prod(target)
    require(is_counted or runs == [True, False, False], "the model may be meant to join the batch into one row")
    _set_target(context, node, [0, *target[1:]])


def _frozen_target(node: ir.Node) -> list[int]:
    target: list[int] = require_constant(input_of(node, 1), "its shape").tolist()
    require(not (attribute(node, "allowzero") and 0 in target) and 0 not in static_sizes(node.inputs[0]), "it is empty")
    return target


def _set_target(context: Context, node: ir.Node, target: list[int]) -> None:
    op = Builder(context, node)
    op.replace(result := op.Reshape(node.inputs[0], target))
    forget_sizes(context.model, [result])


@replaces("Reshape")
def reshape_without_allowzero(op: Builder, node: ir.Node) -> Replacement:
    """A Reshape does without `allowzero`, since its input is either never empty or always empty."""
    require(attribute(node, "allowzero"), "it has no allowzero")
    (x, shape), target = node.inputs, constant(node.inputs[1])
    if (target is not None and target.all()) or all(static_sizes(x)):
        return op.Reshape(x, shape)
    require(target is not None and 0 in static_sizes(x), "its shape may contain 0")
    return op.cast(op.ConstantOfShape(shape), require_type(x))


@replaces("Squeeze")
def squeeze_with_axes(op: Builder, node: ir.Node) -> Replacement:
    """A Squeeze without axes is given the axes whose size is always 1."""
    require(input_of(node, 1) is None and "axes" not in node.attributes, "it has axes")
    x, (y,) = node.inputs[0], node.outputs
    sizes = static_sizes(x)
    axes = [axis for axis, size in enumerate(sizes) if size == 1]
    if None in sizes:
        kept = ir.Value(type=y.type, shape=ir.Shape([size for size in sizes if size != 1]))
        model = op.context.model
        require(
            is_consistent(model, {}, {y: kept}) or not is_consistent(model, {}),
            "the model's declared shapes need it to remove a dynamic axis",
        )
        op.context.notes.append(
            f"The Squeeze that computes '{y.name}' now keeps a dynamic axis whose size happens to be 1. "
            "The original removed it, which changed the rank."
        )
    return op.Squeeze(x, axes=axes) if axes else op.Identity(x)


@replaces("Squeeze", "Unsqueeze")
def reshape_to_declared_shape(op: Builder, node: ir.Node) -> Replacement:
    """A Squeeze or Unsqueeze with computed axes becomes a Reshape to the static shape that the model declares."""
    require((axes := input_of(node, 1)) is not None and constant(axes) is None, "its axes are not computed")
    source, result = require_shape(node.inputs[0]), require_shape(node.outputs[0])
    require(math.prod(source) == math.prod(result) > 0, "its declared shape is empty or does not fit its input")
    return op.Reshape(node.inputs[0], list(result))
