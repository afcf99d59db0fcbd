"""Copies the body of an If, a Loop or a Scan into the graph around it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder


class Inliner:
    """A body's weights are copied once, however often the body is."""

    def __init__(self, op: Builder, outer: Mapping[ir.Value, ir.Value] = {}) -> None:
        """`outer` has the copies of the values that a body reads from the bodies around it."""
        self._op, self._shared = op, dict(outer)

    def inline(self, body: ir.Graph, inputs: Sequence[ir.Value] = ()) -> list[ir.Value]:
        """Add the body's nodes for these inputs, and return its outputs."""
        for weight in body.initializers.values():
            if weight not in self._shared:
                self._shared[weight] = self._op.Constant(value=weight.const_value)
        copies = self._shared | dict(zip(body.inputs, inputs, strict=False))
        for node in body:
            if node.op_type == "Constant" and node.outputs[0] in copies:
                continue
            nested = {
                name: self._nested(each.as_graph(), copies)
                for name, each in node.attributes.items()
                if each.type == ir.AttributeType.GRAPH
            }
            arguments = [None if value is None else copies.get(value, value) for value in node.inputs]
            for old, new in zip(node.outputs, self._op.like(node, arguments, len(node.outputs), **nested), strict=True):
                new.type, copies[old] = new.type or old.type, new
                if node.op_type == "Constant":
                    self._shared[old] = new
        return [copies.get(value, value) for value in body.outputs]

    def _nested(self, body: ir.Graph, outer: Mapping[ir.Value, ir.Value]) -> ir.Graph:
        inputs = new_inputs(self._op, body)
        return self._op.subgraph(inputs, lambda op: Inliner(op, outer).inline(body, inputs))


def new_inputs(op: Builder, body: ir.Graph) -> list[ir.Value]:
    """Return the inputs for a copy of a body."""
    return [
        ir.Value(name=op.context.new_name(str(each.name)), type=each.type, shape=each.shape) for each in body.inputs
    ]
