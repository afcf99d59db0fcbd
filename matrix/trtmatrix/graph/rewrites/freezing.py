"""Rules that fix the model's dynamic axes, or one of its inputs, as the sample has them."""

from __future__ import annotations

import onnx_ir as ir

from trtmatrix.enums import Allow
from trtmatrix.graph.dataflow import values_read
from trtmatrix.graph.rewrites.inference import real_inputs, sample_sizes, with_sizes
from trtmatrix.graph.rewrites.rule import Context, require, rule

#: A larger input, or a matrix, is data, not a setting.
_MAX_FROZEN_ELEMENTS = 16


@rule(needs=Allow.STATIC_SHAPES, is_global=True)
def fix_dynamic_axes(context: Context, node: ir.Node) -> None:
    """The dynamic axes of the inputs are fixed at the sample's sizes."""
    model, sizes = context.model, sample_sizes(context)
    dynamic = [
        value
        for value in real_inputs(model)
        if isinstance(value.type, ir.TensorType) and (value.shape is None or not value.shape.is_static())
    ]
    require(dynamic, "no input has a dynamic axis")
    require(all(value.name in context.sample for value in dynamic), "there is no sample that gives the sizes")
    for value in dynamic:
        value.shape = ir.Shape(shape := context.sample[str(value.name)].shape)
        context.notes.append(f"The input '{value.name}' now has the fixed shape {list(shape)}.")
    for value in (output for each in model.graph.all_nodes() for output in each.outputs):
        value.shape = with_sizes(value.shape, sizes)


@rule(needs=Allow.FREEZE_INPUT)
def freeze_input(context: Context, node: ir.Node) -> None:
    """A small input from which the node gets a size or a setting becomes a constant, with the sample's value.

    The input that is nearest to the node is taken, so the rule can be applied again for the next one.
    """
    graph = context.model.graph
    inputs = real_inputs(context.model)
    small = [
        value
        for value in _sources(node)
        if value in inputs and value.name in context.sample and _is_setting(value, context)
    ]
    require(
        small, f"it depends on no scalar or static vector of up to {_MAX_FROZEN_ELEMENTS} elements that has a sample"
    )
    require(len(inputs) > 1, "the model would have no input left")
    require((value := small[0]) not in graph.outputs, "the input is an output too")
    name = str(value.name)
    context.frozen[name] = array = context.sample[name]
    context.notes.append(f"The input '{name}' is gone. It is now the constant {array.tolist()}.")
    frozen = ir.node("Constant", [], {"value": ir.tensor(array)}, name=context.new_name(f"{name}/Constant"))
    value.replace_all_uses_with(result := frozen.outputs[0])
    graph.inputs.remove(value)
    result.name, result.type, result.shape = name, value.type, value.shape
    graph.insert_before(graph[0], frozen)


def _is_setting(value: ir.Value, context: Context) -> bool:
    is_static = isinstance(value.type, ir.TensorType) and value.shape is not None and value.shape.is_static()
    array = context.sample[str(value.name)]
    return is_static and array.ndim <= 1 and array.size <= _MAX_FROZEN_ELEMENTS


def _sources(node: ir.Node) -> list[ir.Value]:
    """Return all values that the node depends on, the nearest first. A node's first input, its data, comes last."""
    found: list[ir.Value] = []
    seen: set[ir.Value] = set()
    read = list(values_read(node))
    for start in (read[1:], read[:1]):
        level = start
        while level := [value for value in dict.fromkeys(level) if value not in seen]:
            found += level
            seen.update(level)
            level = [value for each in level if (producer := each.producer()) for value in values_read(producer)]
    return found
