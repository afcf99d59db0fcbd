"""Rules that put the body of a function in the place of a node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.constants import evaluate, static_shape_part
from trtmatrix.graph.rewrites.formulas import log1p, log_softmax, part
from trtmatrix.graph.rewrites.rule import (
    Context,
    NotApplicableError,
    attribute,
    constant,
    require,
    require_type,
    rule,
)
from trtmatrix.graph.rewrites.translation import translate

#: Their bodies subtract large numbers from each other, or overflow where the operator does not.
_UNSTABLE = {"LayerNormalization", "GroupNormalization", "MeanVarianceNormalization", "ReduceLogSumExp", "Softplus"}
#: Their bodies are random, or are loops that no release is more likely to accept.
_USELESS = {"Bernoulli", "Range", "SequenceMap"}
#: Shapes and scalars are folded, and larger tensors are left to the release.
_MAX_FOLDED_BYTES = 1024

_Operands = Sequence[ir.Value | None]


@rule()
def inline_function(context: Context, node: ir.Node) -> None:
    """A function that the model defines is replaced by its body, wherever it is called."""
    called = node.op_identifier()
    require(called in context.model.functions, "it calls no function of the model")
    function = context.model.functions[called]
    is_renaming = len({*function.inputs, *function.outputs}) < len(function.inputs) + len(function.outputs)
    require(not is_renaming, "the function returns one tensor under two names")
    inline = InlinePass(lambda each: each.identifier() == called)
    try:
        inline(context.model.clone())  # It may stop halfway, so it is tried on a copy, which shares the weights.
    except (ValueError, ir.passes.PassError, ir.passes.InvariantError) as error:
        raise NotApplicableError(f"the function cannot be inlined ({error})") from error
    inline(context.model)


@replaces()
def expand_function(op: Builder, node: ir.Node) -> Replacement:
    """The operator is replaced by the simpler ones with which ONNX defines it."""
    require(node.op_identifier() not in op.context.model.functions, "it calls a function of the model")
    require(node.op_type not in _UNSTABLE, "ONNX's definition of it is numerically unstable")
    require(node.op_type not in _USELESS, "ONNX does not define it by simpler operators")
    return _expand(op, node, op.context.model.opset_imports.get(node.domain, op.opset))


def _expand(op: Builder, node: ir.Node, version: int) -> list[ir.Value | None]:
    require(onnx.defs.has(node.op_type, version, node.domain), "ONNX does not define it")
    schema = onnx.defs.get_schema(node.op_type, version, node.domain)
    function = _function_of(node, schema, version)
    defaults = [each.default_value for each in schema.attributes.values() if each.default_value.type]
    attributes = {each.name: ir.serde.deserialize_attribute(each) for each in defaults} | dict(node.attributes)
    body = _Body(function.opset_imports.get("", op.opset), attributes)
    body.values.update(zip(function.inputs, [*node.inputs, *[None] * len(function.inputs)], strict=False))
    # A graph in an attribute becomes part of the body, and may read the tensors around the node.
    require(not any(map(_is_open, node.attributes.values())), "its subgraph reads a tensor from outside")
    results = body.write(op, function.graph)
    # Some definitions have vectors of one element as constants, and would turn a scalar into a vector.
    return [
        op.Reshape(new, []) if new is not None and old.shape == [] and new.shape != [] else new
        for old, new in zip(node.outputs, results, strict=False)
    ]


def _is_open(attribute: ir.Attr) -> bool:
    if attribute.type != ir.AttributeType.GRAPH:
        return False
    graphs = {attribute.value, *attribute.value.subgraphs()}
    return any(value and value.graph not in graphs for node in attribute.value.all_nodes() for value in node.inputs)


def _function_of(node: ir.Node, schema: onnx.defs.OpSchema, opset: int) -> ir.Function:
    fixed = schema.function_opset_versions  # type: ignore[attr-defined]
    versions = fixed or schema.context_dependent_function_opset_versions  # type: ignore[attr-defined]
    require(versions, "ONNX does not define it by simpler operators")
    version = max((each for each in versions if each <= opset), default=min(versions))
    if fixed:
        data = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        for value in filter(None, node.inputs):
            require_type(value)
        types = [ir.serde.serialize_value(each).type if each else onnx.TypeProto() for each in node.inputs]
        data = b""
        with suppress(ValueError, RuntimeError, onnx.defs.SchemaError):
            data = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                version, ir.to_proto(node).SerializeToString(), [each.SerializeToString() for each in types]
            )
    proto = onnx.FunctionProto.FromString(data)
    require(proto.node, "ONNX has no definition for these types and attributes")
    # The function also lists the optional outputs that this node does not ask for.
    written = {name for each in proto.node for name in each.output}
    while proto.output[-1] not in written:
        proto.output.pop()
    require(written.issuperset(proto.output), "ONNX has no definition that omits these outputs")
    return ir.serde.deserialize_function(proto)


@dataclass
class _Body:
    """Copies the nodes of a function into the model, and resolves what the types and the static shapes decide."""

    opset: int
    attributes: Mapping[str, ir.Attr]
    #: The model's value for each value of the function.
    values: dict[ir.Value, ir.Value | None] = field(default_factory=dict)

    def write(self, op: Builder, graph: ir.Graph) -> list[ir.Value | None]:
        for weight in graph.initializers.values():
            self.values[weight] = op.constant(constant(weight))
        for node in graph:
            # The copy reads the model's values, so that the preconditions see their types and shapes.
            inputs = [None if each is None else self.values.get(each) for each in node.inputs]
            outputs = [ir.Value(name=each.name) for each in node.outputs]
            bound = ir.Node(node.domain, node.op_type, inputs, self._bind(node), outputs=outputs)
            try:
                self.values.update(zip(node.outputs, self._write_node(op, bound), strict=False))
            finally:
                for position in range(len(inputs)):
                    bound.replace_input_with(position, None)
        return [self.values.get(each) for each in graph.outputs]

    def _bind(self, node: ir.Node) -> list[ir.Attr]:
        given = {
            name: self.attributes.get(each.ref_attr_name) if each.ref_attr_name else each
            for name, each in node.attributes.items()
        }
        return [ir.Attr(name, each.type, each.value) for name, each in given.items() if each is not None]

    def _write_node(self, op: Builder, node: ir.Node) -> _Operands:
        require(node.domain == "", f"its definition uses {node.domain}")
        if node.op_type == "Constant":
            return [op.constant(constant(node.outputs[0]))]
        if (simpler := self._simplify(op, node)) is not None:
            return simpler
        if all(each is None or _is_small(each) for each in node.inputs) and all(each.name for each in node.outputs):
            with suppress(NotApplicableError):
                arrays = list(map(constant, node.inputs))
                return [op.constant(each) for each in evaluate(node, arrays, self.opset, _MAX_FOLDED_BYTES)]
        if call := translate(node, self.opset, op.opset):
            return call.write(op, len(node.outputs))
        graphs = {name: each.value for name, each in node.attributes.items() if each.type == ir.AttributeType.GRAPH}
        bodies = {name: self._subgraph(op, node, graph) for name, graph in graphs.items()}
        return op.like(node, node.inputs, len(node.outputs), **bodies)

    def _simplify(self, op: Builder, node: ir.Node) -> _Operands | None:
        """Avoid the operators and attributes that some release refuses or gets wrong."""
        if not node.inputs or (x := node.inputs[0]) is None:
            return None
        match node.op_type:
            case "Identity":
                return [x]
            case "CastLike" | "Cast" if not {"saturate", "round_mode"} & {*node.attributes}:
                dtype = ir.DataType(attribute(node, "to") or require_type(node.inputs[1]))
                if x.dtype != dtype and _is_small(x):
                    with suppress(NotApplicableError):
                        cast = ir.node("Cast", [], {"to": int(dtype)}, outputs=[ir.Value(name="cast")])
                        return [op.constant(evaluate(cast, [constant(x)], op.opset)[0])]
                return [op.cast(x, dtype)]
            case "Shape" if (sizes := static_shape_part(node, x)) is not None and None not in sizes:
                return [op.constant(sizes, ir.DataType.INT64)]
            case "Shape" if node.attributes:
                return [part(op, op.Shape(x), 0, attribute(node, "start", 0), attribute(node, "end"))]
            case "Size" if x.shape is not None and x.shape.is_static():
                return [op.constant(np.prod(x.shape.numpy()), ir.DataType.INT64)]
            case "If" if (condition := constant(x)) is not None:
                return self.write(op, attribute(node, "then_branch" if condition.item() else "else_branch"))
            case "Range" if any(each is not None and each.shape == [1] for each in node.inputs):
                return [op.Range(*(op.Reshape(each, []) for each in node.inputs))]
            case "Log1p":
                return [log1p(op, x)]
            case "LogSoftmax" if self.opset >= 13:
                return [log_softmax(op, x, [attribute(node, "axis", -1)])]
            case "NegativeLogLikelihoodLoss" | "Gelu" | "Swish" if onnx.defs.has(node.op_type, op.opset):
                return _expand(op, node, op.opset)
        return None

    def _subgraph(self, op: Builder, node: ir.Node, graph: ir.Graph) -> ir.Graph:
        inputs = [ir.Value(name=op.context.new_name(each.name or "input"), type=each.type) for each in graph.inputs]
        if node.op_type == "Scan" and "scan_input_axes" not in node.attributes:
            states = len(inputs) - attribute(node, "num_scan_inputs")
            for position, (inner, outer) in enumerate(zip(inputs, node.inputs, strict=True)):
                inner.dtype = require_type(outer)
                if outer is not None and outer.shape is not None:
                    inner.shape = ir.Shape(outer.shape[position >= states :])
        self.values.update(zip(graph.inputs, inputs, strict=True))
        return op.subgraph(inputs, lambda inner: list(filter(None, self.write(inner, graph))))


def _is_small(value: ir.Value) -> bool:
    tensor = ir.convenience.get_const_tensor(value)
    return tensor is not None and tensor.nbytes <= _MAX_FOLDED_BYTES
