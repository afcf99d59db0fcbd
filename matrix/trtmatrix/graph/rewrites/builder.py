"""Writes the nodes that replace a node, in the model's own opset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import zip_longest
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxscript

from trtmatrix.enums import Allow
from trtmatrix.graph.rewrites.rule import (
    Context,
    NotApplicableError,
    Rule,
    bodies,
    constant,
    is_used,
    require,
    require_type,
    rule,
    static_size,
)

#: One value for each output of the node. An output that nothing reads may be None, or left out at the end.
Replacement = ir.Value | Sequence[ir.Value | None]
Replace = Callable[["Builder", ir.Node], Replacement]

_FEATURES = onnxscript.BuilderFeature.CONSTANT_PROPAGATION | onnxscript.BuilderFeature.INFER_SHAPES


class Builder:
    """``op.Add(x, 1.0)`` adds a node. A Python number or list becomes a constant of the type that the operator needs.

    An operator that the model's opset lacks raises `NotApplicableError`. Give an argument that moved from an attribute
    to an input by keyword, as in ``op.ReduceSum(x, axes=[1])``, and it is written as the opset has it.
    """

    def __init__(self, context: Context, node: ir.Node) -> None:
        """The added nodes are named after `node`, which they will replace."""
        self.context, self.opset, self._node = context, context.opset, node
        self._tape = onnxscript.TapeBuilder(features=_FEATURES)
        self._bodies: list[Builder] = []

    def __getattr__(self, operator: str) -> Callable[..., ir.Value]:
        return lambda *inputs, **arguments: self.several(operator, 1, *inputs, **arguments)[0]

    def several(self, operator: str, outputs: int, /, *inputs: Any, **arguments: Any) -> list[ir.Value]:
        """Add a node with this many outputs."""
        require(onnx.defs.has(operator, self.opset), f"opset {self.opset} has no {operator}")
        schema = onnx.defs.get_schema(operator, self.opset)
        given = {name: value for name, value in arguments.items() if value is not None}
        values = [*inputs, *(given.pop(each.name, None) for each in schema.inputs[len(inputs) :])]
        while values and values[-1] is None:
            values.pop()
        for name, value in given.items():
            require(name in schema.attributes, f"{operator} has no '{name}' in opset {self.opset}")
            require(not isinstance(value, ir.Value), f"{operator} needs a constant '{name}' in opset {self.opset}")
        return self._add("", operator, self._as_values(schema, values), outputs, given)

    def constant(self, value: Any, dtype: ir.DataType | None = None) -> ir.Value:
        array = np.asarray(value, None if dtype is None else dtype.numpy())
        return self.Constant(value=ir.tensor(array))

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        return value if value.dtype == dtype else self.Cast(value, to=int(dtype))

    def size(self, value: ir.Value, axis: int) -> ir.Value:
        """Return the size of an axis as a vector of one element, which is a constant if the axis is static."""
        if (size := static_size(value, axis)) is not None:
            return self.constant([size], ir.DataType.INT64)
        return self.Gather(self.Shape(value), [axis])

    def sizes(self, *parts: int | ir.Value) -> ir.Value:
        """Join numbers and int64 vectors into one vector, such as a shape. It is a constant if they all are."""
        known = [np.array([part]) if isinstance(part, int) else constant(part) for part in parts]
        if all(each is not None for each in known):
            return self.constant([size for each in known if each is not None for size in each], ir.DataType.INT64)
        return self.Concat(*(self.sizes(part) if isinstance(part, int) else part for part in parts), axis=0)

    def subgraph(self, inputs: Sequence[ir.Value], build: Callable[[Builder], Sequence[ir.Value]]) -> ir.Graph:
        """Return a body for If, Loop or Scan. `build` adds its nodes, and returns its outputs."""
        inner = Builder(self.context, self._node)
        self._bodies.append(inner)
        outputs = [inner.Identity(value) for value in build(inner)]
        return ir.Graph(inputs, outputs, nodes=inner._tape.nodes, name=self.context.new_name("body"))

    def like(
        self, node: ir.Node, inputs: Sequence[ir.Value | None], outputs: int = 1, **changes: Any
    ) -> list[ir.Value]:
        """Add a node with the operator and the attributes of `node`. An attribute that is set to None is left out."""
        attributes = {name: each for name, each in (dict(node.attributes) | changes).items() if each is not None}
        return self._add(node.domain, node.op_type, inputs, outputs, attributes)

    def discard(self) -> None:
        """Drop the added nodes, so that they do not count as readers of the model's values."""
        for body in self._bodies:
            body.discard()
        for node in self._tape.nodes:
            for position in range(len(node.inputs)):
                node.replace_input_with(position, None)

    def replace(self, replacement: Replacement) -> None:
        """Put the added nodes in the place of the node. Its outputs keep their names."""
        node, given = self._node, [replacement] if isinstance(replacement, ir.Value) else list(replacement)
        old, new = [], list[ir.Value]()
        for output, value in zip_longest(node.outputs, given[: len(node.outputs)]):
            if value is None:
                require(not is_used(output), f"its output '{output.name}' is used")
            elif output.name:
                old.append(output)
                # A value that exists already must keep its own name.
                is_new = value.producer() in self._tape.nodes and value not in new
                new.append(value if is_new else self.Identity(value))
        if node.graph is None or not new or (last := new[0].producer()) is None:
            raise NotApplicableError("it has no outputs")
        last.name = node.name
        self.insert()
        ir.convenience.replace_nodes_and_values(node.graph, node, [node], [], old, new)
        # The nodes in its bodies no longer count as readers of the values around them.
        for inner in (each for body in bodies(node) for each in body.all_nodes()):
            for position in range(len(inner.inputs)):
                inner.replace_input_with(position, None)

    def insert(self) -> None:
        """Put the added nodes before the node, which stays."""
        for added in self._tape.nodes:
            added.metadata_props.clear()
        self._node.prepend(self._tape.nodes)

    def _add(
        self, domain: str, operator: str, inputs: Sequence[Any], outputs: int, attributes: dict[str, Any]
    ) -> list[ir.Value]:
        stem = next(filter(None, (value.name for value in self._node.outputs)), self._node.op_type)
        names = [self.context.new_name(f"{stem}/{operator}") for _ in range(outputs)]
        version = self.context.model.opset_imports.get(domain, self.opset)
        added = self._tape.call_op(operator, inputs, attributes, domain, version, names, names[0])
        return [added] if isinstance(added, ir.Value) else list(added)

    def _as_values(self, schema: onnx.defs.OpSchema, inputs: Sequence[Any]) -> list[ir.Value | None]:
        kinds = [schema.inputs[min(position, len(schema.inputs) - 1)].type_str for position in range(len(inputs))]
        bound = {kind: value for kind, value in zip(kinds, inputs, strict=True) if isinstance(value, ir.Value)}

        def as_value(kind: str, value: Any) -> ir.Value | None:
            if value is None or isinstance(value, ir.Value):
                return value
            if isinstance(value, np.ndarray | np.generic):
                return self.constant(value)
            if kind in bound:
                return self.constant(value, require_type(bound[kind]))
            is_float = kind == "tensor(float)" or (np.size(value) and np.asarray(value).dtype.kind == "f")
            return self.constant(
                value, ir.DataType.FLOAT if is_float else None if np.size(value) else ir.DataType.INT64
            )

        return list(map(as_value, kinds, inputs))


def replace_nodes(context: Context, nodes: Iterable[ir.Node], function: Replace) -> None:
    """Replace all the nodes, or none. A new value may have another type, if all readers of the old one are replaced."""
    planned: list[tuple[Builder, ir.Node, Replacement]] = []
    builders: list[Builder] = []
    try:
        for node in nodes:
            builders.append(Builder(context, node))
            planned.append((builders[-1], node, function(builders[-1], node)))
    except NotApplicableError:
        for builder in builders:
            builder.discard()
        raise
    for builder, node, replacement in planned:
        given = [replacement] if isinstance(replacement, ir.Value) else replacement
        for old, new in zip(node.outputs, given, strict=False):
            if new is not None and new.dtype not in (None, old.dtype):
                old.type = new.type
        builder.replace(replacement)


def replaces(*operators: str, needs: Allow | None = None, domain: str = "") -> Callable[[Replace], Rule]:
    """Make a rule of a function that returns the new values of a node's outputs."""

    def make(function: Replace) -> Rule:
        @wraps(function)
        def rewrite(context: Context, node: ir.Node) -> None:
            builder = Builder(context, node)
            try:
                builder.replace(function(builder, node))
            except NotApplicableError:
                builder.discard()
                raise

        return rule(*operators, needs=needs, domain=domain)(rewrite)

    return make
