"""A graph's nodes in order, and the pieces that can be cut from it."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from trtmatrix.graph import queries

#: Positions in `GraphIndex.nodes`, in ascending order.
Nodes = tuple[int, ...]


class GraphIndex:
    """Constant nodes count as weights. A node with subgraphs is one node, which is kept or dropped whole."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}
        nodes = []
        for node in model.graph.node:
            if node.op_type == "Constant" and [attribute.name for attribute in node.attribute] == ["value"]:
                self._weights[node.output[0]] = node.attribute[0].t
            else:
                nodes.append(node)
        self.nodes = _in_order(nodes)
        self.inputs = {value.name: value for value in queries.real_inputs(model)}
        self.outputs = [value.name for value in model.graph.output]
        self._reads = [_reads(node) for node in self.nodes]
        self._producers = {name: position for position, node in enumerate(self.nodes) for name in node.output if name}
        self._fixed = {*self._weights, *(each.values.name for each in model.graph.sparse_initializer)}
        self._wanted = {*self.outputs, *(name for names in self._reads for name in names)}

    def needs(self, nodes: Nodes) -> list[str]:
        """Return the tensors that a piece reads from the rest of the graph, weights aside."""
        own = {name for position in nodes for name in self.nodes[position].output}
        read = dict.fromkeys(name for position in nodes for name in self._reads[position])
        return [name for name in read if name not in own and name not in self._fixed]

    def gives(self, nodes: Nodes) -> list[str]:
        """Return a piece's outputs: the graph's own, and those that only the rest of the graph read."""
        read = {name for position in nodes for name in self._reads[position]}
        made = [name for position in nodes for name in self.nodes[position].output if name]
        loose = [name for name in made if name in self.outputs or name not in read]
        return [name for name in loose if name in self._wanted] or loose

    def ancestors(self, names: Iterable[str]) -> Nodes:
        found: set[int] = set()
        pending = list(names)
        while pending:
            position = self._producers.get(pending.pop())
            if position is not None and position not in found:
                found.add(position)
                pending += self._reads[position]
        return tuple(sorted(found))

    def around(self, nodes: Nodes) -> Nodes:
        """Return these nodes with those that feed them and those that they feed."""
        made = {name for position in nodes for name in self.nodes[position].output}
        before = {self._producers[name] for name in self.needs(nodes) if name in self._producers}
        after = {position for position, names in enumerate(self._reads) if not made.isdisjoint(names)}
        return tuple(sorted({*nodes, *before, *after}))

    @cached_property
    def data(self) -> set[str]:
        """The tensors that depend on the inputs' values. The others follow from weights and shapes."""
        found = set(self.inputs)
        for node, names in zip(self.nodes, self._reads, strict=True):
            if node.op_type not in ("Shape", "Size") and not found.isdisjoint(names):
                found.update(node.output)
        return found

    @cached_property
    def unknowable(self) -> set[str]:
        """The tensors that come after a custom operator, which no reference runtime has."""
        local = {(function.domain, function.name) for function in self._model.functions}
        found: set[str] = set()
        for node, names in zip(self.nodes, self._reads, strict=True):
            domain = "" if node.domain in queries.STANDARD_DOMAINS else node.domain
            is_known = onnx.defs.has(node.op_type, domain) or (node.domain, node.op_type) in local
            if not (is_known or domain == "com.microsoft") or not found.isdisjoint(names):
                found.update(node.output)
        return found

    @cached_property
    def declared(self) -> dict[str, ValueInfoProto]:
        """The types and shapes that the file states, or that follow from it."""
        graph = self._model.graph
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            graph = onnx.shape_inference.infer_shapes(self._model, data_prop=True).graph
        values = (*graph.value_info, *graph.output, *graph.input)
        return {value.name: value for value in values if value.type.tensor_type.elem_type}

    def piece(
        self,
        nodes: Nodes,
        inputs: Sequence[ValueInfoProto],
        outputs: Sequence[ValueInfoProto],
        constants: Sequence[TensorProto] = (),
    ) -> ModelProto:
        """Return a model of these nodes alone, without the original's metadata."""
        original = self._model
        model = ModelProto(ir_version=max(original.ir_version, 4), opset_import=original.opset_import)
        graph, read = model.graph, dict.fromkeys(name for position in nodes for name in self._reads[position])
        graph.name = "reduced"
        graph.node.extend(self.nodes[position] for position in nodes)
        graph.input.extend(inputs)
        graph.output.extend(outputs)
        graph.initializer.extend(constants)
        for name in filter(self._weights.__contains__, read):
            graph.initializer.append(self._weights[name])
            graph.initializer[-1].name = name
        graph.sparse_initializer.extend(each for each in original.graph.sparse_initializer if each.values.name in read)
        unused = {(function.domain, function.name): function for function in original.functions}
        while called := sorted({(node.domain, node.op_type) for node in queries.all_nodes(model)} & unused.keys()):
            model.functions.extend(unused.pop(key) for key in called)
        for node in queries.all_nodes(model):  # Exporters keep stack traces there, with the author's paths.
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
        return model


def _reads(node: NodeProto) -> list[str]:
    """Return a node's inputs, and the outer tensors that its subgraphs use."""
    names = [*node.input, *(name for graph in queries.subgraphs(node) for name in _free_names(graph))]
    return list(dict.fromkeys(filter(None, names)))


def _free_names(graph: GraphProto) -> list[str]:
    own = {
        *(each.name for each in (*graph.input, *graph.initializer)),
        *(n for node in graph.node for n in node.output),
    }
    used = [*(name for node in graph.node for name in _reads(node)), *(value.name for value in graph.output)]
    return [name for name in used if name not in own]


def _in_order(nodes: list[NodeProto]) -> list[NodeProto]:
    """Sort nodes after those that feed them, and otherwise as they were. Graph editors append theirs at the end."""
    producers = {name: position for position, node in enumerate(nodes) for name in node.output}
    awaited = [{producers[name] for name in _reads(node) if name in producers} for node in nodes]
    readers = defaultdict(list)
    for position, sources in enumerate(awaited):
        for source in sources:
            readers[source].append(position)
    ready, order = [position for position, sources in enumerate(awaited) if not sources], []
    while ready:
        order.append(heapq.heappop(ready))
        for reader in readers[order[-1]]:
            awaited[reader].remove(order[-1])
            if not awaited[reader]:
                heapq.heappush(ready, reader)
    in_a_cycle = [position for position, sources in enumerate(awaited) if sources]
    return [nodes[position] for position in (*order, *in_a_cycle)]
