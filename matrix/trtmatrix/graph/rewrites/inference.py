"""Asks ONNX's shape inference what a change of sizes would do, and drops shapes that a rewrite has made stale."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import onnx
import onnx_ir as ir

from trtmatrix.graph.rewrites.rule import Context, bodies

#: Shape inference reads the values of small weights only, such as shapes and axes.
_SMALL_WEIGHT = 64


def real_inputs(model: ir.Model) -> list[ir.Value]:
    return [value for value in model.graph.inputs if not value.is_initializer()]


def sample_sizes(context: Context) -> dict[str, int]:
    """Return the size that the sample gives to each named axis of the inputs."""
    return {
        axis.value: size
        for value in real_inputs(context.model)
        if value.shape is not None and value.name in context.sample
        for axis, size in zip(value.shape, context.sample[str(value.name)].shape, strict=False)
        if isinstance(axis, ir.SymbolicDim) and axis.value
    }


def with_sizes(shape: ir.Shape | None, sizes: Mapping[str, int]) -> ir.Shape | None:
    if shape is None:
        return None
    return ir.Shape([axis if isinstance(axis, int) else sizes.get(axis.value or "", axis) for axis in shape])


def is_consistent(model: ir.Model, sizes: Mapping[str, int], assumed: Mapping[ir.Value, ir.Value] = {}) -> bool:
    """Whether shape inference finds no contradiction with the declared outputs, once the named axes have these sizes.

    Each key of `assumed` is cut from the node that computes it, and has the type and the shape of its value.
    """
    graph = model.graph.clone()
    values = ir.convenience.create_value_mapping(graph)
    for name, weight in list(graph.initializers.items()):
        if weight.const_value is not None and weight.const_value.size > _SMALL_WEIGHT:
            del graph.initializers[name]
            if weight not in graph.inputs:
                graph.inputs.append(weight)
    for value in (output for node in graph.all_nodes() for output in node.outputs):
        if value not in graph.outputs:
            value.shape = None
    for old, new in assumed.items():
        graph.inputs.append(ir.Value(name=f"{old.name}/assumed", type=new.type, shape=new.shape))
        if (value := values[str(old.name)]) in graph.outputs:
            graph.append(stand_in := ir.node("Identity", [value]))
            stand_in.outputs[0].type, stand_in.outputs[0].shape, value.shape = value.type, value.shape, None
            graph.outputs[graph.outputs.index(value)] = stand_in.outputs[0]
        value.replace_all_uses_with(graph.inputs[-1])
    for value in (*graph.inputs, *graph.outputs):
        value.shape = with_sizes(value.shape, sizes)
    return _infers(ir.Model(graph, ir_version=model.ir_version, functions=list(model.functions.values())))


def _infers(model: ir.Model) -> bool:
    try:
        onnx.shape_inference.infer_shapes(ir.to_proto(model), strict_mode=True, data_prop=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def values_after(model: ir.Model, sources: Iterable[ir.Value]) -> Iterator[ir.Value]:
    """Yield the values and all that are computed from them, also through the bodies of If, Loop and Scan."""
    owners = {result: node for node in model.graph.all_nodes() for body in bodies(node) for result in body.outputs}
    stack = list(sources)
    seen = set(stack)
    while stack:
        yield (value := stack.pop())
        for node in (*value.consumers(), *([owners[value]] if value in owners else [])):
            found = {*node.outputs, *(each for body in bodies(node) for each in body.inputs)} - seen
            stack += found
            seen |= found


def forget_sizes(model: ir.Model, sources: Iterable[ir.Value]) -> None:
    """Keep only the ranks of the values and of all that follow, so that their sizes are inferred again.

    An output keeps the axes that it shares by name with an input.
    """
    names = {axis for value in model.graph.inputs for axis in value.shape or () if not isinstance(axis, int)}
    for value in values_after(model, sources):
        if value.shape is not None:
            is_output = value in model.graph.outputs
            value.shape = ir.Shape([axis if is_output and axis in names else None for axis in value.shape])
