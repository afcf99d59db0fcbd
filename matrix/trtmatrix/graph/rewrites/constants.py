"""Rules that compute ahead of time what does not depend on the model's inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Array, has_raw_form
from trtmatrix.graph.dataflow import values_read
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.rule import (
    Context,
    NotApplicableError,
    attribute,
    constant,
    require,
    require_constant,
    rule,
    static_size,
)
from trtmatrix.graph.single_node import anonymous_node, model_of_node, schema_of, with_initializers

#: The largest tensor that folding reads or writes.
MAX_BYTES = 16 << 20

# Folding a quantizer would change the precision in which the release computes the nodes after it.
_NEVER_FOLDED = {*queries.RANDOM_OPERATORS, "Dropout", "QuantizeLinear", "DequantizeLinear", "If", "Loop", "Scan"}
#: Their result has no shape that can be inferred, but it is never much larger than their input.
_SELECTIONS = {"NonZero", "Compress", "Unique"}


@replaces("Constant")
def constant_as_tensor(op: Builder, node: ir.Node) -> Replacement:
    """A Constant gets its numbers as a tensor, in the attribute `value`."""
    require({"value_int", "value_ints", "value_float", "value_floats"} & {*node.attributes}, "it is a tensor already")
    return op.constant(require_constant(node.outputs[0], "its value"))


@rule()
def fold_constants(context: Context, node: ir.Node) -> None:
    """What the node computes or reads from constants and static shapes alone is replaced by its value."""
    folder = _Folder(context.opset)
    producers = dict.fromkeys(value.producer() for value in values_read(node))
    targets = [node] if folder.can_fold(node) else [each for each in producers if each and folder.can_fold(each)]
    require(targets, f"it reads nothing of up to {MAX_BYTES >> 20} MiB that is computed from constants alone")
    for target in targets:
        op = Builder(context, target)
        op.replace([op.constant(folder.values[each]) if each.name else None for each in target.outputs])


def evaluate(node: ir.Node, inputs: Sequence[Array | None], opset: int, max_bytes: int = MAX_BYTES) -> list[Array]:
    """Return the node's named outputs for these inputs. Refuse before computing anything that is too large."""
    require(node.domain == "" and node.op_type not in _NEVER_FOLDED, f"{node.op_type} cannot be folded")
    types = [None if each is None else (False, each.dtype) for each in inputs]
    proto = anonymous_node(node, types)
    if (schema := schema_of(proto, opset)) is None:
        raise NotApplicableError(f"opset {opset} has no {node.op_type}")
    # The oldest opset with this meaning of the operator is the one that a runtime is most likely to know.
    model = model_of_node(proto, types, {"": max(schema.since_version, min(opset, 7))})
    given = {name: each for name, each in zip(proto.input, inputs, strict=True) if each is not None}
    model = onnx.shape_inference.infer_shapes(with_initializers(model, given))
    for output in map(ir.serde.deserialize_value_info_proto, model.graph.output, [None] * len(model.graph.output)):
        require(node.op_type in _SELECTIONS or _fits(output, max_bytes), "its result is too large, or no tensor")
    results = _run(model)
    require(all(map(has_raw_form, results)), "its result is no tensor of numbers")
    return [np.asarray(each) for each in results]


def static_shape_part(node: ir.Node, value: ir.Value | None) -> list[int | None] | None:
    """Return the sizes that a Shape node gives for `value`, with None for a dynamic axis."""
    if value is None or value.shape is None:
        return None
    sizes = [static_size(value, axis) for axis in range(len(value.shape))]
    return sizes[attribute(node, "start") : attribute(node, "end")]


def _fits(value: ir.Value, max_bytes: int) -> bool:
    if not isinstance(value.type, ir.TensorType) or value.dtype == ir.DataType.STRING:
        return False
    shape = value.shape
    return shape is not None and shape.is_static() and math.prod(shape.numpy()) * value.type.dtype.itemsize <= max_bytes


def _run(model: onnx.ModelProto) -> list[Any]:
    """ONNX Runtime comes first, since onnx.reference gives some old operators the meaning of their newest version."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
            return list(session.run(None, {}))
        except Exception:  # Neither has a base class for its errors.
            with np.errstate(all="ignore"):
                return list(ReferenceEvaluator(model).run(None, {}))
    except Exception as error:
        raise NotApplicableError("no reference runtime can compute it") from error


class _Folder:
    """Computes values on demand, so that only the weights that lead to a constant are loaded."""

    def __init__(self, opset: int) -> None:
        self.values: dict[ir.Value, Array] = {}
        self._opset = opset
        self._failed: set[ir.Node] = set()

    def can_fold(self, node: ir.Node) -> bool:
        if node.op_type == "Constant":
            return False
        # A stack, since a chain of shape arithmetic can be deeper than Python's limit on recursion.
        stack = [node]
        while stack and stack[-1] not in self._failed:
            current = stack[-1]
            try:
                if (waiting := self._step(current)) is None:
                    stack.pop()
                else:
                    stack.append(waiting)
            except NotApplicableError:
                break
        self._failed.update(stack)
        return not stack

    def _step(self, node: ir.Node) -> ir.Node | None:
        """Compute the node, or return a producer that must be computed first."""
        outputs = [each for each in node.outputs if each.name]
        if all(each in self.values for each in outputs):
            return None
        if (sizes := _static_sizes(node)) is not None:
            self.values[outputs[0]] = sizes
            return None
        inputs = list(node.inputs)
        source = inputs[0].producer() if node.op_type in ("Gather", "Slice") and inputs[0] else None
        shape = static_shape_part(source, source.inputs[0]) if source and _is(source, "Shape") else None
        for value in filter(None, inputs[shape is not None :]):
            if value not in self.values and not _is_small_constant(value):
                producer = value.producer()
                require(producer and producer.op_type != "Constant", "it depends on an input or a large weight")
                return producer
        arrays = [self.values[each] if each in self.values else constant(each) for each in inputs]
        if shape is not None:  # A part of a shape may be static although the rest is not.
            arrays[0] = np.array([-1 if size is None else size for size in shape], np.int64)
        results = evaluate(node, arrays, self._opset)
        require(shape is None or (results[0] >= 0).all(), "it depends on a dynamic axis")
        self.values.update(zip(outputs, results, strict=True))
        return None


def _is(node: ir.Node, *operators: str) -> bool:
    return node.domain == "" and node.op_type in operators


def _is_small_constant(value: ir.Value) -> bool:
    producer = value.producer()
    if producer is not None and "sparse_value" in producer.attributes:
        return False
    tensor = ir.convenience.get_const_tensor(value)
    return tensor is not None and tensor.dtype != ir.DataType.STRING and tensor.nbytes <= MAX_BYTES


def _static_sizes(node: ir.Node) -> Array | None:
    sizes = static_shape_part(node, node.inputs[0]) if _is(node, *queries.SHAPE_READERS) else None
    if sizes is None or None in sizes:
        return None
    array = np.array(sizes, np.int64)
    return array if node.op_type == "Shape" else np.asarray(array.prod())
