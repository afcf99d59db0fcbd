"""Follows the number of selected rows through the small integer tensors from which a model builds its shapes."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.arrays import Array
from trtmatrix.graph.rewrites.constants import evaluate
from trtmatrix.graph.rewrites.known import Known
from trtmatrix.graph.rewrites.rule import NotApplicableError, attribute, require, require_shape, static_sizes

# Numbers that no shape has stand for what is not known. They are only moved, and never computed with.
#: The number of selected rows.
COUNT = -(1 << 50)
#: The size of a dynamic axis, and any other number. Neither depends on the number of rows.
_SIZE, _NUMBER = COUNT - 1, COUNT - 2
_MARKS = (COUNT, _SIZE, _NUMBER)
#: The inputs whose elements each operator moves.
_DATA_INPUTS = {"Concat": slice(None), "Where": slice(1, None)}
_DATA_INPUTS |= dict.fromkeys(("Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Identity"), slice(1))


def expect(condition: object) -> None:
    require(condition, "the selected elements may be mixed, or their number may be used")


class Sizes:
    def __init__(self, opset: int) -> None:
        self._opset, self._known = opset, Known(opset)
        self._arrays: dict[ir.Value | None, Array] = {}

    def has_count(self, value: ir.Value | None) -> bool:
        return value in self._arrays and bool((self._arrays[value] == COUNT).any())

    def of(self, value: ir.Value | None) -> Array:
        """Return the elements of a small integer tensor, with marks for those that are not known."""
        array = self._arrays[value] if value in self._arrays else self._known.get(value)
        if array is None:
            expect(np.prod(shape := require_shape(value)) <= 64)
            return np.full(shape, _NUMBER)
        return array

    def require(self, value: ir.Value | None) -> Array:
        """Return the elements, each of which is known or is the number of rows."""
        require(not np.isin(array := self.of(value), (_SIZE, _NUMBER)).any(), f"'{value and value.name}' is not known")
        return array

    def follow_shape(self, node: ir.Node, axis: int) -> None:
        """Record the Shape of a tensor that has the rows along this axis."""
        sizes = [_SIZE if size is None else size for size in static_sizes(node.inputs[0])]
        sizes[axis] = COUNT
        self._arrays[node.outputs[0]] = np.array(sizes[attribute(node, "start") : attribute(node, "end")], np.int64)

    def follow(self, node: ir.Node) -> bool:
        """Record the result of a node that only moves or measures sizes. Return whether it is such a node."""
        if node.op_type == "Slice" and not self.has_count(node.inputs[0]):
            return False
        if node.op_type == "Reshape" and self.has_count(node.inputs[1]):
            return False
        if node.op_type == "Cast" and attribute(node, "to") == ir.DataType.INT64:
            result = self.of(node.inputs[0])
        elif node.op_type == "Equal":  # PyTorch's `expand` compares the sizes with -1.
            first, second = map(self.of, node.inputs)
            expect((second == -1).all() and _NUMBER not in first)
            result = first == second
        elif node.op_type in ("Shape", "Size"):
            (result,) = evaluate(node, [self.of(node.inputs[0])], self._opset)
        elif node.op_type in _DATA_INPUTS:
            arrays = [None if each is None else self.of(each) for each in node.inputs]
            moved = range(len(arrays))[_DATA_INPUTS[node.op_type]]
            others = [each for position, each in enumerate(arrays) if position not in moved and each is not None]
            expect(not any(np.isin(each, _MARKS).any() for each in others))
            (result,) = evaluate(node, arrays, self._opset)
        else:
            return False
        self._arrays[node.outputs[0]] = np.asarray(result)
        return True

    def follow_independent(self, node: ir.Node) -> None:
        """Record what can be known about a node that reads followed sizes, but not the number of rows."""
        if any(each in self._arrays for each in node.inputs):
            with suppress(NotApplicableError):
                arrays = [None if each is None else self.require(each) for each in node.inputs]
                if len(node.outputs) == 1:
                    (self._arrays[node.outputs[0]],) = evaluate(node, arrays, self._opset, max_bytes=512)
