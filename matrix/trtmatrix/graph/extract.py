"""Indexes the nodes of a graph, and extracts a subgraph of any of them as a model."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import onnx
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from trtmatrix.graph import dataflow, queries
from trtmatrix.graph.arrays import Arrays
from trtmatrix.verdict.attempt import Record

#: Positions in `GraphIndex.nodes`, in ascending order.
Nodes = tuple[int, ...]


class TensorType(NamedTuple):
    #: ONNX's number for the type. 0 if it is unknown, or the value is not a tensor.
    element_type: int = 0
    #: Each axis is a size, a name, or None. The shape is None if the rank is unknown.
    shape: Sequence[int | str | None] | None = None


class IndexedNode(NamedTuple):
    #: Its position in the file.
    place: int
    name: str
    op_type: str
    #: Its inputs, and the outer tensors that its subgraphs read.
    reads: tuple[str, ...]
    outputs: tuple[str, ...]
    #: Whether it is a custom operator, which no reference runtime has.
    is_custom: bool
    domain: str = ""
    #: The nodes of its subgraphs, or of the local function that it calls: each one's name, operator and first output.
    inner: tuple[tuple[str, str, str], ...] = ()

    @property
    def label(self) -> str:
        return self.name or next(iter(self.outputs), self.op_type)

    @property
    def names(self) -> set[str]:
        """What TensorRT may call the node or a node inside it. A nameless node may become ``node_of_OUTPUT``."""
        outputs = [*self.outputs, *(output for _, _, output in self.inner)]
        generated = (f"node_of_{output}" for output in outputs)
        return {self.name, *(name for name, _, _ in self.inner), *outputs, *generated} - {""}


class GraphIndex(Record):
    """The structure of a graph without its weights. A worker makes it, so the main process need not parse the file."""

    #: In topological order. Constant nodes count as weights, and a node with subgraphs is kept or dropped whole.
    nodes: tuple[IndexedNode, ...]
    inputs: dict[str, TensorType]
    outputs: tuple[str, ...]
    weights: tuple[str, ...]
    #: The types that the file declares, or that shape inference found.
    types: dict[str, TensorType]
    #: The strings, sequences, maps and optionals. A subgraph cannot be given one as an input.
    non_numeric: frozenset[str] = frozenset()

    def inputs_of(self, nodes: Nodes) -> list[str]:
        """Return the tensors that a subgraph reads from the rest of the graph, except weights."""
        own = {*self.weights, *self._produced_by(nodes)}
        return [name for name in dict.fromkeys(self._read_by(nodes)) if name not in own]

    def outputs_of(self, nodes: Nodes) -> list[str]:
        """Return a subgraph's outputs: the graph's own, and those whose values only the rest of the graph needs.

        A tensor that the subgraph reads only for its shape is an output too, or the builder would drop its nodes.
        """
        inside = set(nodes)
        wanted = set(self._read_by(tuple(each for each in range(len(self.nodes)) if each not in inside)))
        outputs: set[str] = set()
        needed: set[str] = set()
        for node in (self.nodes[position] for position in reversed(nodes)):
            outputs.update(
                name for name in node.outputs if name in self.outputs or (name in wanted and name not in needed)
            )
            if node.op_type not in queries.SHAPE_READERS and any(
                name in outputs or name in needed for name in node.outputs
            ):
                needed.update(node.reads)
        produced, read = self._produced_by(nodes), set(self._read_by(nodes))
        return [name for name in produced if name in outputs] or [name for name in produced if name not in read]

    def ancestors(self, names: Iterable[str], known: Container[str] = ()) -> Nodes:
        """Return the nodes that it takes to compute these tensors, given the `known` tensors."""
        found: set[int] = set()
        pending = list(names)
        while pending:
            position = self._producers.get(pending.pop())
            if position is not None and position not in found:
                found.add(position)
                pending += [name for name in self.nodes[position].reads if name not in known]
        return tuple(sorted(found))

    def descendants(self, nodes: Nodes) -> Nodes:
        """Return the nodes whose outputs depend on these nodes, without these nodes themselves."""
        reached, found = set(self._produced_by(nodes)), []
        for position, node in enumerate(self.nodes):
            if not reached.isdisjoint(node.reads) and reached.isdisjoint(node.outputs):
                reached.update(node.outputs)
                found.append(position)
        return tuple(found)

    def bypassed(self, replacements: Mapping[str, str]) -> GraphIndex:
        """Return the graph in which the readers of each of these tensors read its replacement instead."""
        nodes = (node._replace(reads=tuple(replacements.get(name, name) for name in node.reads)) for node in self.nodes)
        return GraphIndex(**{name: getattr(self, name) for name in GraphIndex.model_fields} | {"nodes": tuple(nodes)})

    def producer(self, name: str) -> IndexedNode | None:
        return self.nodes[self._producers[name]] if name in self._producers else None

    def with_neighbours(self, nodes: Nodes) -> Nodes:
        """Return these nodes with those that feed them and those that they feed."""
        produced = set(self._produced_by(nodes))
        before = {self._producers[name] for name in self.inputs_of(nodes) if name in self._producers}
        after = {position for position, node in enumerate(self.nodes) if not produced.isdisjoint(node.reads)}
        return tuple(sorted({*nodes, *before, *after}))

    @cached_property
    def input_dependent(self) -> set[str]:
        """The tensors that depend on the inputs' values. The others follow from weights and shapes."""
        found = set(self.inputs)
        for node in self.nodes:
            if node.op_type not in queries.SHAPE_READERS and not found.isdisjoint(node.reads):
                found.update(node.outputs)
        return found

    @cached_property
    def constants(self) -> set[str]:
        """The tensors that follow from the weights alone."""
        found = set(self.weights)
        for node in self.nodes:
            if found.issuperset(node.reads) and node.op_type not in queries.RANDOM_OPERATORS:
                found.update(node.outputs)
        return found

    @cached_property
    def after_custom_op(self) -> set[str]:
        """The tensors that depend on a custom operator, so that no reference runtime can compute them."""
        found: set[str] = set()
        for node in self.nodes:
            if node.is_custom or not found.isdisjoint(node.reads):
                found.update(node.outputs)
        return found

    @cached_property
    def _producers(self) -> dict[str, int]:
        return {name: position for position, node in enumerate(self.nodes) for name in node.outputs}

    def _read_by(self, nodes: Nodes) -> list[str]:
        return [name for position in nodes for name in self.nodes[position].reads]

    def _produced_by(self, nodes: Nodes) -> list[str]:
        return [name for position in nodes for name in self.nodes[position].outputs]


def index_graph(model: ModelProto, *, infer_shapes: bool) -> GraphIndex:
    """ONNX's shape inference can crash the process."""
    graph = dataflow.for_analysis(model).graph
    places = {node: place for place, node in enumerate(graph)}
    with suppress(ValueError):  # A graph with a cycle keeps its order.
        graph.sort()  # Graph editors append their nodes at the end.
    local = queries.local_functions(model)
    nodes = []
    for node in graph:
        proto = model.graph.node[places[node]]
        if not _is_weight(proto):
            reads = tuple(dict.fromkeys(value.name for value in dataflow.values_read(node) if value.name))
            is_known = node.domain == "com.microsoft" or onnx.defs.has(node.op_type, node.domain)
            is_custom = not is_known and (proto.domain, proto.op_type) not in local
            outputs = tuple(filter(None, proto.output))
            inner = tuple((each.name, each.op_type, [*each.output, ""][0]) for each in _inner_nodes(proto, local))
            place = places[node]
            nodes.append(IndexedNode(place, proto.name, proto.op_type, reads, outputs, is_custom, proto.domain, inner))
    typed = model.graph
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        typed = onnx.shape_inference.infer_shapes(model, data_prop=True).graph if infer_shapes else typed
    values = (*typed.value_info, *typed.output, *typed.input)
    types = {name: TensorType(tensor.data_type, list(tensor.dims)) for name, tensor in _weights(model).items()}
    types |= {value.name: _tensor_type(value) for value in values if value.type.tensor_type.elem_type}
    containers = {value.name for value in values if value.type.WhichOneof("value") not in (None, "tensor_type")}
    return GraphIndex(
        nodes=tuple(nodes),
        inputs={value.name: _tensor_type(value) for value in queries.real_inputs(model)},
        outputs=tuple(value.name for value in model.graph.output),
        weights=(*_weights(model), *(each.values.name for each in model.graph.sparse_initializer)),
        types=types,
        non_numeric=frozenset(containers | {name for name in types if types[name][0] == onnx.TensorProto.STRING}),
    )


def _inner_nodes(node: NodeProto, functions: Mapping[tuple[str, str], onnx.FunctionProto]) -> Iterator[NodeProto]:
    called = functions.get((node.domain, node.op_type))
    others = {key: each for key, each in functions.items() if each is not called} if called else functions
    for inner in (*(each for body in queries.subgraphs(node) for each in body.node), *(called.node if called else ())):
        yield inner
        yield from _inner_nodes(inner, others)


def extract_subgraph(
    original: ModelProto,
    nodes: Sequence[IndexedNode],
    inputs: Mapping[str, TensorType],
    outputs: Mapping[str, TensorType],
    constants: Arrays,
    replacements: Mapping[str, str],
) -> ModelProto:
    """Return a model of these nodes alone, without the original's metadata. Its own inputs keep their declarations.

    Nodes are copied unchanged, since the failure that is being reduced may lie in how one is written.
    """
    model = ModelProto(ir_version=max(original.ir_version, 4), opset_import=original.opset_import)
    graph, read = model.graph, dict.fromkeys(name for node in nodes for name in node.reads)
    declared, weights = {value.name: value for value in original.graph.input}, _weights(original)
    graph.name = "reduced"
    graph.node.extend(original.graph.node[node.place] for node in nodes)
    for copied in queries.all_nodes(model) if replacements else ():
        copied.input[:] = [replacements.get(name, name) for name in copied.input]
    graph.input.extend(declared.get(name) or _value_info(name, kind) for name, kind in inputs.items())
    graph.output.extend(_value_info(name, kind) for name, kind in outputs.items())
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    for name in filter(weights.__contains__, read):
        graph.initializer.append(weights[name])
        graph.initializer[-1].name = name
    graph.sparse_initializer.extend(each for each in original.graph.sparse_initializer if each.values.name in read)
    unused = queries.local_functions(original)
    while called := sorted({(node.domain, node.op_type) for node in queries.all_nodes(model)} & unused.keys()):
        model.functions.extend(unused.pop(key) for key in called)
    queries.clear_metadata(queries.all_nodes(model))  # Exporters keep stack traces there, with the author's paths.
    return model


def _is_weight(node: NodeProto) -> bool:
    return node.op_type == "Constant" and [attribute.name for attribute in node.attribute] == ["value"]


def _weights(model: ModelProto) -> dict[str, onnx.TensorProto]:
    constants = {node.output[0]: node.attribute[0].t for node in model.graph.node if _is_weight(node)}
    return {tensor.name: tensor for tensor in model.graph.initializer} | constants


def _tensor_type(value: ValueInfoProto) -> TensorType:
    tensor = value.type.tensor_type
    shape = [axis.dim_value if axis.HasField("dim_value") else axis.dim_param or None for axis in tensor.shape.dim]
    return TensorType(tensor.elem_type, shape if tensor.HasField("shape") else None)


def _value_info(name: str, kind: TensorType) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, *kind) if kind.element_type else ValueInfoProto(name=name)
