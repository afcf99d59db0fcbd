"""Shows that the rows which a mask selects are computed independently of each other.

``y[mask] = f(x[mask])`` is exported with NonZero, which gives one row for each selected element. If no row affects
another, and their number is used only as a size, then `f` can run on all rows and the mask can be applied afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from enum import Enum, auto

import onnx_ir as ir

from trtmatrix.graph.dataflow import values_read
from trtmatrix.graph.rewrites.known import ELEMENTWISE
from trtmatrix.graph.rewrites.row_sizes import COUNT, Sizes, expect
from trtmatrix.graph.rewrites.rule import (
    NotApplicableError,
    attribute,
    input_of,
    require,
    require_rank,
    require_type,
    static_size,
    static_sizes,
)


class Kind(Enum):
    """What a tensor holds. Except for COLUMNS, its first axis has one row for each selected element."""

    COLUMNS = auto()  # NonZero's own result.
    COORDINATES = auto()  # The element's place in the mask.
    DATA = auto()  # Something computed from that element alone.
    UNIFORM = auto()  # The same in each row.
    ROW_NUMBER = auto()
    OWN_ROW_INDEX = auto()  # Indices for ScatterND or GatherND: the row's number, then the same in each row.
    UNSTABLE = auto()  # It changes when more rows are computed, so only its shape may be used.


REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
_STABLE = (Kind.COORDINATES, Kind.DATA, Kind.UNIFORM)
#: The default of `axis`, for operators that work along one axis or from it to the last.
_DEFAULT_AXIS = {"Softmax": -1, "LogSoftmax": -1, "LayerNormalization": -1, "TopK": -1, "ArgMax": 0, "ArgMin": 0}
_DEFAULT_AXIS |= {"Split": 0, "Gather": 0, "GatherElements": 0, "Concat": 0, "LpNormalization": -1}


class Rows:
    """Follows the results of NonZero nodes with one mask. Raises `NotApplicableError` where rows may be mixed."""

    def __init__(self, graph: ir.Graph, sources: Collection[ir.Node], opset: int) -> None:
        self.kinds = {node.outputs[0]: Kind.COLUMNS for node in sources}
        #: The nodes that scatter the rows back or reduce them, after which the number of rows no longer matters.
        self.ends: list[ir.Node] = []
        #: The Slice nodes that take as many rows from another tensor as are selected.
        self.prefixes: list[ir.Node] = []
        #: The nodes whose indices may be out of range in a row that is not selected.
        self.lookups: list[ir.Node] = []
        self._sizes, self._mask_rank = Sizes(opset), require_rank(next(iter(sources)).inputs[0])
        for node in graph:
            if node not in sources:
                self._visit(node)
        for value in graph.outputs:
            require(
                not self._depends(value), f"the size or the value of the output '{value.name}' depends on the count"
            )

    def _depends(self, value: ir.Value | None) -> bool:
        return value in self.kinds or self._sizes.has_count(value)

    def _visit(self, node: ir.Node) -> None:
        if not any(map(self._depends, values_read(node))):
            self._sizes.follow_independent(node)
            return
        try:
            expect(node.domain == "")
            if node.op_type == "Shape" and (value := node.inputs[0]) in self.kinds:
                self._sizes.follow_shape(node, axis=int(self.kinds[value] == Kind.COLUMNS))
                return
            is_size = not any(each in self.kinds for each in node.inputs) and self._sizes.follow(node)
            if not is_size and (kind := self._kind(node)) is not None:
                self.kinds.update(dict.fromkeys(node.outputs, kind))
        except NotApplicableError as error:
            place = f"the {node.op_type} that computes '{node.outputs[0].name}'"
            raise NotApplicableError(f"at {place}, {error}") from None

    def _kind(self, node: ir.Node) -> Kind | None:
        """Return what the node's outputs hold, or None if they have no rows."""
        operator, kinds = node.op_type, [self.kinds.get(each) if each else None for each in node.inputs]
        if Kind.COLUMNS in kinds:
            return self._from_columns(node)
        if operator in ("Range", "ConstantOfShape", "Expand", "Reshape", "Slice"):
            expect(not any(kinds[1:]))
            return self._resized(node, kinds[0])
        expect(not any(map(self._sizes.has_count, node.inputs)))
        if operator in ("ScatterND", "GatherND"):
            return self._indexed(node, kinds)
        derived = Kind.DATA if all(kind in (None, *_STABLE) for kind in kinds) else Kind.UNSTABLE
        if operator in ELEMENTWISE:
            expect(not (operator in ("Div", "Mod") and kinds[1] and require_type(node.inputs[1]).is_integer()))
            rank = max(require_rank(each) for each in node.inputs if each)
            expect(all(self._lines_up(each, rank) for each in node.inputs if each))
            return derived
        if operator == "Gather" and kinds[0] is None:
            expect(attribute(node, "axis", 0) == 0)
            self.lookups += [node] * (kinds[1] != Kind.COORDINATES)
            return derived
        expect(all(kinds) if operator in ("Concat", "GatherElements") else not any(kinds[1:]))
        if 0 in self._axes(node):
            expect(operator in REDUCTIONS and derived == Kind.DATA)
            self.ends.append(node)
            return None
        self.lookups += [node] * (operator == "GatherElements")
        if operator in ("Squeeze", "Unsqueeze"):
            return self._rearranged(kinds[0])
        is_last = operator == "Concat" and self._axes(node) == [require_rank(node.inputs[0]) - 1]
        is_index = is_last and kinds[0] == Kind.ROW_NUMBER and static_size(node.inputs[0], -1) == 1
        return Kind.OWN_ROW_INDEX if is_index and set(kinds[1:]) <= {Kind.UNIFORM} else derived

    def _axes(self, node: ir.Node) -> list[int]:
        """Return the axes that the node changes or mixes."""
        operator, rank = node.op_type, require_rank(node.inputs[0])
        if operator in _DEFAULT_AXIS:
            expect(operator != "LayerNormalization" or all(require_rank(each) < rank for each in node.inputs[1:]))
            axes = [attribute(node, "axis", _DEFAULT_AXIS[operator])]
        elif operator in ("Squeeze", "Unsqueeze", "CumSum") or operator.startswith("Reduce"):
            given = input_of(node, 1)
            axes = attribute(node, "axes", []) if given is None else self._sizes.require(given).reshape(-1).tolist()
            expect(axes or not attribute(node, "noop_with_empty_axes"))
            rank += len(axes) * (operator == "Unsqueeze")
            axes = axes or [0]
        elif operator == "Transpose":
            axes = [axis for axis, source in enumerate(attribute(node, "perm", range(rank)[::-1])) if axis != source]
        elif operator == "Pad":
            expect(input_of(node, 3) is None)
            pads = attribute(node, "pads") or self._sizes.require(input_of(node, 1))
            axes = [axis for axis in range(rank) if pads[axis] or pads[axis + rank]]
        else:
            expect(operator in ("MatMul", "Gemm") and not attribute(node, "transA"))
            expect(require_rank(node.inputs[1]) <= 2 and all(self._lines_up(x, 2) for x in node.inputs[2:] if x))
            axes = [-1]
        return [axis % rank for axis in axes]

    def _lines_up(self, value: ir.Value | None, rank: int) -> bool:
        """Whether broadcasting to this rank keeps the rows first, or gives each row the same of another tensor."""
        if value in self.kinds:
            return require_rank(value) == rank
        return require_rank(value) < rank or (require_rank(value) == rank and static_size(value, 0) == 1)

    def _rearranged(self, kind: Kind | None) -> Kind:
        """Return the kind of a tensor whose rows keep their elements in another shape."""
        if kind == Kind.COORDINATES and self._mask_rank > 1:
            return Kind.DATA
        return Kind.UNSTABLE if kind in (None, Kind.OWN_ROW_INDEX) else kind

    def _from_columns(self, node: ir.Node) -> Kind:
        expect(not any(map(self._depends, node.inputs[1:])))
        if node.op_type == "Transpose" and tuple(attribute(node, "perm", (1, 0))) == (1, 0):
            return Kind.COORDINATES
        if node.op_type == "Gather":
            expect(attribute(node, "axis", 0) == 0 and require_rank(node.inputs[1]) == 0)
        else:
            is_flat = node.op_type == "Reshape" and self._sizes.require(node.inputs[1]).tolist() == [-1]
            has_axes = len(node.inputs) + len(node.attributes) > 1
            expect(
                self._mask_rank == 1
                and (is_flat or (node.op_type == "Squeeze" and has_axes and self._axes(node) == [0]))
            )
        return self._rearranged(Kind.COORDINATES)

    def _resized(self, node: ir.Node, kind: Kind | None) -> Kind:
        """Judge the operators that may take the number of rows as a size."""
        x, sizes = node.inputs[0], self._sizes
        if node.op_type == "Range":
            expect([sizes.require(each).item() for each in node.inputs] == [0, COUNT, 1])
            return Kind.ROW_NUMBER
        if node.op_type == "Slice":
            return self._sliced(node, kind)
        first, *rest = sizes.of(node.inputs[-1]).tolist() or [0]
        expect(COUNT not in rest and (node.op_type == "ConstantOfShape" or not sizes.has_count(x)))
        if node.op_type == "ConstantOfShape":
            return Kind.UNIFORM
        if node.op_type == "Expand":
            rank = len(rest) + 1
            is_shorter = kind is not None and first != COUNT and rank < require_rank(x)
            expect(is_shorter or (first in (COUNT, 1) and self._lines_up(x, rank)))
            return Kind.UNIFORM if kind is None else Kind.DATA if kind == Kind.COORDINATES else self._rearranged(kind)
        row = static_sizes(x)[1:]
        keeps_row = (
            all(row) and all(size > 0 for size in rest) and math.prod(size or 0 for size in row) == math.prod(rest)
        )
        is_copied = first == 0 and not attribute(node, "allowzero") and sizes.of(node.inputs[1]).size
        expect(kind and (first == COUNT or is_copied or (first == -1 and keeps_row)))
        return self._rearranged(kind)

    def _sliced(self, node: ir.Node, kind: Kind | None) -> Kind:
        sizes, rank = self._sizes, require_rank(node.inputs[0])
        expect(len(node.inputs) >= 3 and not sizes.has_count(node.inputs[0]))
        starts, ends = (sizes.of(each).tolist() for each in node.inputs[1:3])
        axes = range(len(starts)) if input_of(node, 3) is None else sizes.require(node.inputs[3]).tolist()
        steps = [1] if input_of(node, 4) is None else sizes.require(node.inputs[4]).tolist()
        if (starts, ends, [axis % rank for axis in axes], steps) == ([0], [COUNT], [0], [1]):
            self.prefixes += [node] * (kind is None)
            return kind or Kind.DATA
        expect(not any(map(sizes.has_count, node.inputs)) and all(axis % rank for axis in axes))
        return Kind.DATA if kind in _STABLE else Kind.UNSTABLE

    def _indexed(self, node: ir.Node, kinds: list[Kind | None]) -> Kind | None:
        expect(not attribute(node, "batch_dims") and attribute(node, "reduction", "none") == "none")
        expect(require_rank(node.inputs[1]) >= 2)
        if kinds[1] == Kind.OWN_ROW_INDEX:
            expect(all(kind in _STABLE for kind in (kinds[0], *kinds[2:])))
            return Kind.DATA
        expect(kinds[:2] == [None, Kind.COORDINATES] and require_rank(node.inputs[1]) == 2)
        if node.op_type == "GatherND":
            return Kind.DATA
        expect(kinds[2] in (None, *_STABLE))
        self.ends.append(node)
        return None
