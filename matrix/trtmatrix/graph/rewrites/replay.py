"""Applies a list of edits to a model file, finds the next rule that fits, and saves the result."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import onnx_ir as ir
from onnx import ModelProto

from trtmatrix.graph import dataflow, queries
from trtmatrix.graph.arrays import Array
from trtmatrix.graph.edits import Edit, Scope
from trtmatrix.graph.files import save_model, serialize
from trtmatrix.graph.rewrites.apply import apply_rule, infer_shapes
from trtmatrix.graph.rewrites.catalog import all_rules
from trtmatrix.graph.rewrites.rule import Context, Rule

#: The longest chain of rules that each rewrite what the one before added.
_MAX_CHAIN = 4
_NEIGHBOUR_STEPS = 2
#: A protobuf message ends at 2 GiB.
_MAX_INLINE_BYTES = 3 << 29


def first_output(node: ir.Node) -> str:
    return next(filter(None, (value.name for value in node.outputs)), node.op_type)


class Replay:
    """The same edits on the same file always give the same graph. An edit that no longer fits is left out."""

    def __init__(self, path: Path, sample: Mapping[str, Array], edits: Sequence[Edit] = ()) -> None:
        self._folder, self._original = path.parent, queries.load_graph(path)
        names = {node.name for node in queries.all_nodes(self._original)}
        self.model = ir.from_proto(self._original)
        ir.external_data.set_base_dir(self.model.graph, path.parent)
        self._generated_names = {node.name for node in self.model.graph.all_nodes()} - names
        self.model.graph.sort()
        infer_shapes(self.model)
        self._output_types = {value.name: (value.type, copy.copy(value.shape)) for value in self.model.graph.outputs}
        self.context = Context(self.model, sample)
        self.applied: list[Edit] = []
        #: The edit that added each node, by its first output and its operator.
        self._owners: dict[tuple[str, str], Edit] = {}
        for (name, _), group in groupby(edits, lambda each: (each.rule, len(each.lineage))):
            self._apply(all_rules()[name], list(group))

    def label(self, node: ir.Node) -> str:
        return node.name if node.name and node.name not in self._generated_names else first_output(node)

    @property
    def owners(self) -> dict[str, Edit]:
        """The edit that added each node, by the node's label."""
        return {self.label(node): self._owners[key] for key, node in self._nodes() if key in self._owners}

    def select(self, labels: Collection[str], scope: Scope) -> list[ir.Node]:
        nodes = list(self.model.graph.all_nodes())
        chosen = {node for node in nodes if scope == "all" or self.label(node) in labels}
        if scope == "operator":
            operators = {node.op_type for node in chosen}
            chosen = {node for node in nodes if node.op_type in operators}
        for _ in range(_NEIGHBOUR_STEPS if scope == "neighbours" else 0):
            producers = {value.producer() for node in chosen for value in dataflow.values_read(node)}
            chosen |= {*filter(None, producers), *(each for node in chosen for each in node.successors())}
        return [node for node in nodes if node in chosen]

    def edit(self, rule: str, node: ir.Node) -> Edit:
        output = first_output(node)
        parent = self._owners.get((output, node.op_type))
        return Edit(rule=rule, output=output, operator=node.op_type, label=self.label(node), parent=parent)

    def try_rule(self, rule: Rule, nodes: Iterable[ir.Node], excluded: Collection[Edit]) -> dict[Edit, str]:
        """Apply a rule to the nodes that it starts from. Return why each edit does not fit, or "" if it was made."""
        edits = {node: self.edit(rule.name, node) for node in nodes if rule.starts_from(node)}
        open_nodes = [node for node, edit in edits.items() if edit not in excluded and len(edit.lineage) <= _MAX_CHAIN]
        outcomes = apply_rule(self.context, rule, open_nodes) if open_nodes else {}
        return {edits[node]: reason for node, reason in outcomes.items()}

    def save(self, destination: Path) -> None:
        """Write the model. External weights are copied beside it."""
        spare = destination.with_name(f"{destination.name}.new-weights")
        weights = [value.const_value for graph in self.model.graphs() for value in graph.initializers.values()]
        in_memory = (each.nbytes for each in weights if each is not None and not isinstance(each, ir.ExternalTensor))
        if sum(in_memory) > _MAX_INLINE_BYTES:
            ir.external_data.unload_from_model(self.model, spare.parent, spare.name, size_threshold_bytes=1024)
        proto = serialize(self.model, self._folder)
        self._restore(proto)
        save_model(proto, Path(), destination)
        spare.unlink(missing_ok=True)

    def _nodes(self) -> Iterator[tuple[tuple[str, str], ir.Node]]:
        return (((first_output(node), node.op_type), node) for node in self.model.graph.all_nodes())

    def _apply(self, rule: Rule, edits: Sequence[Edit]) -> None:
        by_key = {(each.output, each.operator): each for each in edits}
        wanted = {node: by_key[key] for key, node in self._nodes() if key in by_key}

        def recording_owners() -> Iterator[ir.Node]:
            known = {key for key, _ in self._nodes()}
            for node, edit in wanted.items():
                yield node  # The rule runs on it before the next line.
                added = {key for key, _ in self._nodes()} - known
                self._owners |= dict.fromkeys(added, edit)
                known |= added

        outcomes = apply_rule(self.context, rule, recording_owners())
        self.applied += dict.fromkeys(wanted[node] for node, reason in outcomes.items() if not reason)

    def _restore(self, proto: ModelProto) -> None:
        """Undo what onnx-ir and shape inference did on their own, so that only the rules' changes are left."""
        original = self._original
        for node in queries.all_nodes(proto):
            if node.name in self._generated_names:
                node.ClearField("name")
        described = {value.name for graph in queries.all_graphs(original) for value in graph.value_info}
        for graph in queries.all_graphs(proto):
            kept = [value for value in graph.value_info if value.name in described]
            del graph.value_info[:]
            graph.value_info.extend(kept)
        declared = {value.name: value for value in original.graph.output}
        for value, output in zip(self.model.graph.outputs, proto.graph.output, strict=True):
            if self._output_types.get(value.name) == (value.type, value.shape):
                output.CopyFrom(declared[output.name])
        proto.graph.sparse_initializer.extend(original.graph.sparse_initializer)
