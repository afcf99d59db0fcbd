"""Turns a plan into an ONNX model and its sample inputs."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Array, Arrays, numpy_type
from trtmatrix.sources.generated.choices import Chooser, UnfitError
from trtmatrix.sources.generated.draft import NodeDraft, Tensor
from trtmatrix.sources.generated.plan import GraphPlan, Step
from trtmatrix.sources.generated.recipes.registry import complete

_ONNX_ERRORS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)


class GeneratedGraph(NamedTuple):
    model: ModelProto
    samples: list[Arrays]
    #: False if the specification leaves the values of an output open.
    is_defined: bool


class GraphDraft:
    """A graph that grows by one node at a time. Its methods raise UnfitError."""

    def __init__(self, opset: int, seed: int, grown_axes: str = "none") -> None:
        self.opset, self._seed, self._grown_axes = opset, seed, grown_axes
        self.steps: list[Step] = []
        self.nodes: list[NodeProto] = []
        #: The options that each step was offered.
        self.offered: list[Mapping[str, list[str]]] = []
        #: What a later node can read: the first input and the outputs of each node, if their shapes are known.
        self.tensors: dict[str, Tensor] = {}
        self.inputs: Arrays = {}
        self.constants: Arrays = {}
        self.is_defined = True

    @classmethod
    def of(cls, plan: GraphPlan, grown_axes: str = "none") -> GraphDraft:
        draft = cls(plan.opset, plan.seed, grown_axes)
        for step in plan.steps:
            draft.add(step, Chooser(step.choices))
        return draft

    def copy(self) -> GraphDraft:
        other = GraphDraft(self.opset, self._seed, self._grown_axes)
        vars(other).update(
            {name: each.copy() if isinstance(each, list | dict) else each for name, each in vars(self).items()}
        )
        return other

    def add(self, step: Step, chooser: Chooser) -> None:
        if step.source is not None and step.source not in self.tensors:
            raise UnfitError(f"there is no tensor {step.source}")
        source, earlier = self.tensors.get(step.source or ""), list(self.tensors.values())
        node = complete(NodeDraft(step.name, step.operator, self.opset, chooser, source, earlier, self._grown_axes))
        if source is not None and source not in node.inputs:
            raise UnfitError(f"{step.operator} reads no tensor")
        operands = [each for each in (*node.inputs, *node.outer_inputs) if each]
        for tensor in (each for each in operands if each.values and each.name not in self.inputs):
            (self.constants if tensor.is_constant else self.inputs)[tensor.name] = self._draw(tensor)
        outputs = [
            (f"{step.name}_{at}" if at else step.name) * is_present for at, is_present in enumerate(node.outputs)
        ]
        inputs = [each.name if each else "" for each in node.inputs]
        self.nodes.append(helper.make_node(step.operator, inputs, outputs, **node.attributes))
        self.tensors |= {each.name: each._replace(values=None) for each in operands if each.name == f"{step.name}_in"}
        self.tensors |= {each.name: each for each in self._outputs(self.nodes[-1], operands)}
        self.steps.append(step.model_copy(update={"choices": chooser.taken}))
        self.offered.append(chooser.offered)
        self.is_defined &= node.is_defined

    def model(self, other_inputs: Arrays | None = None) -> ModelProto:
        """An axis is dynamic if it has another size in `other_inputs`."""
        read = {name for node in self.nodes for name in node.input}
        kept = {step.name for step in self.steps if step.is_output}
        names = [name for node in self.nodes for name in node.output if name and (name not in read or name in kept)]
        inputs = [_declaration(name, each, (other_inputs or self.inputs)[name]) for name, each in self.inputs.items()]
        constants = [numpy_helper.from_array(each, name) for name, each in self.constants.items()]
        graph = helper.make_graph(self.nodes, "g", inputs, [], constants)
        version, imports = queries.ir_version_for(self.opset), [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=imports, ir_version=version)
        try:
            inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph.value_info
        except _ONNX_ERRORS as error:
            raise UnfitError(str(error)) from None
        known = {each.name: each for each in inferred}
        model.graph.output.extend(known.get(name, onnx.ValueInfoProto(name=name)) for name in names)
        return model

    def _draw(self, tensor: Tensor) -> Array:
        assert tensor.values is not None
        rng = np.random.RandomState(zlib.crc32(f"{self._seed} {tensor.name}".encode()))
        values, dtype = (
            np.asarray(tensor.values(rng, tensor.shape, tensor.dtype)),
            numpy_type(element_type(tensor.dtype)),
        )
        if values.dtype == np.int64 and dtype == np.int32:  # The open end of a slice.
            values = np.clip(values, -(2**31 - 1), 2**31 - 1)
        return np.asarray(values).astype(dtype)

    def _outputs(self, node: NodeProto, operands: list[Tensor]) -> Iterator[Tensor]:
        types = {each.name: helper.make_tensor_type_proto(element_type(each.dtype), each.shape) for each in operands}
        data = {name: numpy_helper.from_array(self.constants[name], name) for name in types if name in self.constants}
        imports = [helper.make_opsetid("", self.opset)]
        with suppress(*_ONNX_ERRORS, KeyError):
            schema = onnx.defs.get_schema(node.op_type, self.opset)
            for name, kind in onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, imports).items():
                shape = tuple(axis.dim_value for axis in kind.tensor_type.shape.dim)
                if name and kind.tensor_type.HasField("shape") and all(size > 0 for size in shape):
                    dtype = TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()
                    yield Tensor(name, dtype, shape, node.op_type)


def element_type(name: str) -> int:
    return int(TensorProto.DataType.Value(name.upper()))


def _declaration(name: str, values: Array, other: Array) -> onnx.ValueInfoProto:
    """Axes that have the same two sizes get the same name."""
    sizes = [size if size == more else f"n{size}_{more}" for size, more in zip(values.shape, other.shape, strict=True)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), sizes)


def build(plan: GraphPlan) -> GeneratedGraph:
    """With dynamic axes there are two samples of different sizes. Raises UnfitError."""
    draft = GraphDraft.of(plan)
    with suppress(UnfitError):
        if plan.dynamic != "none" and _is_same_graph(draft, grown := GraphDraft.of(plan, plan.dynamic)):
            return GeneratedGraph(draft.model(grown.inputs), [draft.inputs, grown.inputs], draft.is_defined)
    return GeneratedGraph(draft.model(), [draft.inputs], draft.is_defined)


def _is_same_graph(one: GraphDraft, other: GraphDraft) -> bool:
    """Say whether they differ only in the sizes of their inputs."""
    if one.nodes != other.nodes or one.inputs.keys() != other.inputs.keys():
        return False
    pairs = [(each, other.inputs[name]) for name, each in one.inputs.items()]
    return (
        all(np.array_equal(each, other.constants[name]) for name, each in one.constants.items())
        and all(small.ndim == large.ndim and all(map(operator.le, small.shape, large.shape)) for small, large in pairs)
        and any(small.shape != large.shape for small, large in pairs)
    )
