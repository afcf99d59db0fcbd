"""Rules for matrix products and determinants."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import element_count, operands, part, positions, require_float, widen
from trtmatrix.graph.rewrites.rule import (
    attribute,
    input_of,
    require,
    require_rank,
    require_size,
    require_type,
    static_size,
)

#: Each row of a matrix adds about 30 nodes to its determinant.
_MAX_ROWS = 32


@replaces("Gemm")
def gemm_as_matmul(op: Builder, node: ir.Node) -> Replacement:
    """Gemm is written as a MatMul and an Add."""
    return gemm(op, node)


@replaces("MatMul")
def vector_as_matrix(op: Builder, node: ir.Node) -> Replacement:
    """A vector that MatMul reads becomes a matrix of one row or one column."""
    first, second = operands(node, 2)
    is_row, is_column = require_rank(first) == 1, require_rank(second) == 1
    require(is_row or is_column, "it reads no vector")
    rank = max(2, require_rank(first), require_rank(second))
    first = op.Unsqueeze(first, axes=[0]) if is_row else first
    second = op.Unsqueeze(second, axes=[1]) if is_column else second
    return op.Squeeze(op.MatMul(first, second), axes=[rank - 2] * is_row + [rank - 1] * is_column)


@replaces("Einsum")
def expand_einsum(op: Builder, node: ir.Node) -> Replacement:
    """Einsum is written as transpositions, sums and one MatMul for each operand after the first."""
    terms, output = _parse(attribute(node, "equation"), operands(node, len(node.inputs)))
    result, *rest = (term.without_repeats(op) for term in terms)
    while rest:
        following = rest.pop(0)
        result = _contract(op, result, following, {*output, *(label for term in rest for label in term.labels)})
    return result.summed(op, {*output}).ordered(op, output)


@replaces("Det")
def expand_determinant(op: Builder, node: ir.Node) -> Replacement:
    """Det of small matrices is written as Gaussian elimination with row pivoting."""
    (x,) = operands(node, 1)
    dtype, rank, size = require_float(x), require_rank(x), require_size(x, -1)
    require(0 < size <= _MAX_ROWS, f"its matrices do not have 1 to {_MAX_ROWS} rows")
    matrix, rows, columns = widen(op, x), rank - 2, rank - 1
    factors = []
    for left in range(size, 1, -1):
        index = op.ArgMax(op.Abs(part(op, matrix, columns, 0, 1)), axis=rows)
        is_pivot = op.Equal(index, np.arange(left, dtype=np.int64)[:, None])
        row = op.ReduceSum(op.Where(is_pivot, matrix, 0.0), axes=[rows])
        others = part(op, op.Where(is_pivot, part(op, matrix, rows, 0, 1), matrix), rows, 1)
        pivot = part(op, row, columns, 0, 1)
        factors.append(op.Where(op.Equal(index, 0), pivot, op.Neg(pivot)))
        ratios = op.Div(part(op, others, columns, 0, 1), op.Where(op.Equal(pivot, 0.0), 1.0, pivot))
        matrix = op.Sub(part(op, others, columns, 1), op.Mul(ratios, part(op, row, columns, 1)))
    for factor in factors:
        matrix = op.Mul(matrix, factor)
    return op.cast(op.Squeeze(matrix, axes=[rows, columns]), dtype)


def gemm(op: Builder, node: ir.Node) -> ir.Value:
    """Write the product and the bias of a node that has the operands and attributes of Gemm."""
    require(op.opset >= 7, f"Add does not broadcast in opset {op.opset}")
    bias, beta = input_of(node, 2), attribute(node, "beta", 1.0)
    product = scaled_matmul(op, node, *operands(node, 2))
    return product if bias is None or beta == 0 else op.Add(product, _times(op, bias, beta))


def scaled_matmul(op: Builder, node: ir.Node, first: ir.Value, second: ir.Value) -> ir.Value:
    """Multiply as the node's `transA`, `transB` and `alpha` say."""
    first = _swap_last_axes(op, first) if attribute(node, "transA") else first
    second = _swap_last_axes(op, second) if attribute(node, "transB") else second
    return _times(op, op.MatMul(first, second), attribute(node, "alpha", 1.0))


def _times(op: Builder, x: ir.Value, factor: float) -> ir.Value:
    if factor == 1:
        return x
    require(require_type(x).is_floating_point(), "it scales integers by a floating-point number")
    return op.Mul(x, factor)


def _swap_last_axes(op: Builder, x: ir.Value) -> ir.Value:
    rank = require_rank(x)
    return op.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2]) if rank > 1 else x


@dataclass
class _Term:
    """An operand of Einsum, with a label for each axis. The axes of an ellipsis are "1", "2" and so on from its end."""

    value: ir.Value
    labels: list[str]

    def without_repeats(self, op: Builder) -> _Term:
        """Take the diagonal of each two axes that have the same label."""
        label = next((label for label in self.labels if self.labels.count(label) > 1), None)
        if label is None:
            return self
        pair = [axis for axis, each in enumerate(self.labels) if each == label][:2]
        others = [axis for axis in range(len(self.labels)) if axis not in pair]
        moved = op.Transpose(self.value, perm=[*others, *pair])
        flat = op.Reshape(moved, op.sizes(*[0] * len(others), element_count(op, self.value, pair)))
        places = op.Mul(positions(op, self.value, pair[0]), op.Add(op.size(self.value, pair[0]), 1))
        labels = [*(self.labels[axis] for axis in others), label]
        return _Term(op.Gather(flat, places, axis=len(others)), labels).without_repeats(op)

    def summed(self, op: Builder, kept: set[str]) -> _Term:
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        value = op.ReduceSum(self.value, axes=axes, keepdims=0) if axes else self.value
        return _Term(value, [label for label in self.labels if label in kept])

    def ordered(self, op: Builder, labels: Sequence[str]) -> ir.Value:
        order = [self.labels.index(label) for label in labels]
        return self.value if order == sorted(order) else op.Transpose(self.value, perm=order)

    def as_matrices(self, op: Builder, batch: list[str], rows: list[str], columns: list[str]) -> ir.Value:
        value = self.ordered(op, [*batch, *rows, *columns])
        if len(rows) == len(columns) == 1:
            return value
        sizes = (element_count(op, self.value, list(map(self.labels.index, each))) for each in (rows, columns))
        return op.Reshape(value, op.sizes(*[0] * len(batch), *sizes))


def _contract(op: Builder, first: _Term, second: _Term, kept: set[str]) -> _Term:
    first, second = first.summed(op, {*kept, *second.labels}), second.summed(op, {*kept, *first.labels})
    batch = [label for label in first.labels if label in second.labels and label in kept]
    inner = [label for label in first.labels if label not in kept]
    rows = [label for label in first.labels if label not in second.labels]
    columns = [label for label in second.labels if label not in first.labels]
    product = op.MatMul(first.as_matrices(op, batch, rows, inner), second.as_matrices(op, batch, inner, columns))
    if not len(rows) == len(columns) == 1:
        free = ((term, label) for term, labels in ((first, rows), (second, columns)) for label in labels)
        sizes = [op.size(term.value, term.labels.index(label)) for term, label in free]
        product = op.Reshape(product, op.sizes(*[0] * len(batch), *sizes))
    return _Term(product, [*batch, *rows, *columns])


def _parse(equation: str, values: list[ir.Value]) -> tuple[list[_Term], list[str]]:
    """Return the operands and the labels of the output."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    is_valid = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text) for text in (*texts, right))
    require(is_valid and len(texts) == len(values), f"its equation is '{equation}'")
    terms = [_Term(value, _labels(text, require_rank(value))) for text, value in zip(texts, values, strict=True)]
    counts = Counter(label for term in terms for label in term.labels)
    unnamed = sum(map(str.isdigit, counts))
    if not arrow:
        right = "..." + "".join(sorted(label for label, count in counts.items() if count == 1 and label.isalpha()))
    require("..." in right or not unnamed, "it sums over the axes of an ellipsis")
    output = _labels(right, len(right.replace("...", "")) + unnamed)
    require(len({*output} & {*counts}) == len(output), f"its equation is '{equation}'")
    for label in filter(str.isalpha, counts):
        places = ((term, axis) for term in terms for axis, each in enumerate(term.labels) if each == label)
        sizes = {static_size(term.value, axis) for term, axis in places}
        require(len(sizes - {None}) < 2 and sizes != {1, None}, f"it may broadcast the axis '{label}'")
    return terms, output


def _labels(text: str, rank: int) -> list[str]:
    before, ellipsis, after = text.partition("...")
    unnamed = rank - len(before + after)
    require(unnamed == 0 or (ellipsis and unnamed > 0), f"'{text}' does not suit a tensor of rank {rank}")
    return [*before, *map(str, range(unnamed, 0, -1)), *after]
