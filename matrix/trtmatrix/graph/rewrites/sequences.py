"""Rules for sequences and optionals, which TensorRT does not have."""

from __future__ import annotations

from itertools import accumulate

import onnx_ir as ir

from trtmatrix.graph.rewrites.bodies import Inliner
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replace_nodes, replaces
from trtmatrix.graph.rewrites.known import Known
from trtmatrix.graph.rewrites.rule import (
    Context,
    NotApplicableError,
    attribute,
    input_of,
    is_one_of,
    require,
    require_shape,
    require_size,
    rule,
)

_MAKERS = ("SequenceEmpty", "SequenceConstruct", "SplitToSequence", "SequenceInsert", "SequenceErase", "SequenceMap")
_READERS = ("SequenceAt", "SequenceLength", "ConcatFromSequence")


@rule(*_MAKERS, *_READERS)
def sequence_as_tensors(context: Context, node: ir.Node) -> None:
    """A sequence of known length is replaced by its tensors."""
    readers = _readers(node)
    require(readers, "nothing reads the sequence")
    elements = _Elements(context.opset)
    replace_nodes(context, [each for each in context.model.graph.all_nodes() if each in readers], elements.read)


def _is_sequence(value: ir.Value | None) -> bool:
    return value is not None and isinstance(value.type, ir.SequenceType)


def _readers(start: ir.Node) -> set[ir.Node]:
    """Return the nodes that take tensors out of the sequences that are connected to `start`."""
    found, stack = {start}, [start]
    while stack:
        node = stack.pop()
        require(is_one_of(node, {*_MAKERS, *_READERS, "Identity"}), f"the sequence passes through a {node.op_type}")
        for value in (each for each in (*node.inputs, *node.outputs) if each is not None and _is_sequence(each)):
            require(value.producer() and not value.is_graph_output(), f"'{value.name}' is an input or an output")
            stack += (new := {each for each in (value.producer(), *value.consumers()) if each is not None} - found)
            found |= new
    return {node for node in found if node.op_type in _READERS}


class _Elements:
    """Finds the tensors of sequences. Those that need nodes are added before the first reader in each graph."""

    def __init__(self, opset: int) -> None:
        self._known = Known(opset)
        self._found: dict[ir.Graph | None, dict[ir.Value, list[ir.Value]]] = {}

    def read(self, op: Builder, node: ir.Node) -> ir.Value:
        items = self._of(op, node.inputs[0], self._found.setdefault(node.graph, {}))
        if node.op_type == "SequenceLength":
            return op.constant(len(items), ir.DataType.INT64)
        require(items, "the sequence is empty")
        if node.op_type == "SequenceAt":
            return op.Identity(items[self._position(node.inputs[1], len(items), len(items) - 1)])
        axis = attribute(node, "axis")
        return op.Concat(
            *(op.Unsqueeze(x, axes=[axis]) if attribute(node, "new_axis") else x for x in items), axis=axis
        )

    def _of(self, op: Builder, sequence: ir.Value | None, found: dict[ir.Value, list[ir.Value]]) -> list[ir.Value]:
        if sequence is None:
            raise NotApplicableError("it has no sequence")
        # A stack, since an unrolled loop gives a chain that is deeper than Python's limit on recursion.
        stack = [sequence]
        while stack:
            if (node := stack[-1].producer()) is None:
                raise NotApplicableError("the length of the sequence is not known")
            if waiting := [each for each in node.inputs if each and _is_sequence(each) and each not in found]:
                stack += waiting
            elif stack.pop() not in found:
                found.update(zip(node.outputs, self._made_by(op, node, found), strict=True))
        return found[sequence]

    def _made_by(self, op: Builder, node: ir.Node, found: dict[ir.Value, list[ir.Value]]) -> list[list[ir.Value]]:
        inputs = [each for each in node.inputs if each is not None]
        if node.op_type in ("SequenceEmpty", "SequenceConstruct"):
            return [inputs]
        if node.op_type == "SplitToSequence":
            return [self._split(op, node)]
        items = list(found[inputs[0]])
        if node.op_type == "SequenceInsert":
            items.insert(self._position(input_of(node, 2), len(items), len(items)), inputs[1])
        elif node.op_type == "SequenceErase":
            require(items, "the sequence is empty")
            del items[self._position(input_of(node, 1), len(items), len(items) - 1)]
        elif node.op_type == "SequenceMap":
            require(all(len(found.get(each, items)) == len(items) for each in inputs), "its sequences differ in length")
            inliner, columns = Inliner(op), [found.get(each, [each] * len(items)) for each in inputs]
            rows = [inliner.inline(attribute(node, "body"), row) for row in zip(*columns, strict=True)]
            return [[row[position] for row in rows] for position in range(len(node.outputs))]
        return [items]

    def _position(self, value: ir.Value | None, length: int, last: int) -> int:
        position: int = last if value is None else self._known.require(value, "a position in the sequence").item()
        require(-length <= position <= last, "a position is outside the sequence")
        return position + length * (position < 0)

    def _split(self, op: Builder, node: ir.Node) -> list[ir.Value]:
        x, split, axis = node.inputs[0], input_of(node, 1), attribute(node, "axis", 0)
        if split is None and not attribute(node, "keepdims", 1):
            return [op.Gather(x, index, axis=axis) for index in range(require_size(x, axis))]
        sizes = 1 if split is None else None if (array := self._known.get(split)) is None else array.tolist()
        if sizes is None:
            require(len(shape := require_shape(split)) == 1, "the number of parts depends on the data")
            return op.several("Split", shape[0], x, split=split and op.cast(split, ir.DataType.INT64), axis=axis)
        if isinstance(sizes, int):
            require(sizes > 0, "its parts are empty")
            sizes = [sizes] * -(-require_size(x, axis) // sizes)
        ends = list(accumulate(sizes))
        return [op.Slice(x, [end - size], [end], [axis]) for size, end in zip(sizes, ends, strict=True)]


@replaces("OptionalHasElement", "OptionalGetElement")
def resolve_optional(op: Builder, node: ir.Node) -> Replacement:
    """An optional that is known to be present or missing is replaced by its element, or by the answer."""
    value = input_of(node, 0)
    while value is not None and (source := value.producer()) and is_one_of(source, {"Optional", "Identity"}):
        value = input_of(source, 0)
    is_known = value is None or isinstance(value.type, ir.TensorType | ir.SequenceType)
    require(is_known, "whether it has an element is decided when the model runs")
    if node.op_type == "OptionalHasElement":
        return op.constant(value is not None)
    require(value is not None, "it has no element")
    return op.Identity(value)
