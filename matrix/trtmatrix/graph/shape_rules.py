"""Says which sizes of a node's operands must be equal for the node to run."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx_ir as ir

from trtmatrix.graph.readers import integer_attribute

_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Sum", "Mean", "Min", "Max", "Where", "PRelu", "And", "Or"}
_BROADCASTING |= {"Xor", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_BROADCASTING |= {"LayerNormalization", "RMSNormalization"}

_Shape = tuple[int, ...]


class SizePair(NamedTuple):
    one: int
    other: int
    #: They may differ if one of them is 1 and is broadcast, or if a Reshape can divide one by the other.
    may_differ: bool = False
    #: Whether any multiple of `other` would do, as for a Reshape with -1.
    allows_multiple: bool = False

    @property
    def is_met(self) -> bool:
        return self.one == self.other or self.may_differ

    def side(self, number: int) -> int:
        return self.other if number else self.one


def equal_sizes(node: ir.Node, operands: Sequence[Any]) -> list[SizePair]:
    """`operands` are arrays. A pair keeps its position while their ranks do. Unknown operators give no pairs."""
    shapes: list[_Shape] = [getattr(each, "shape", ()) for each in operands]
    try:
        return _pairs(node, operands, shapes)
    except (IndexError, ValueError, TypeError, AttributeError, ZeroDivisionError):  # Even the ranks are wrong.
        return []


def _pairs(node: ir.Node, operands: Sequence[Any], shapes: list[_Shape]) -> list[SizePair]:
    first, axis = shapes[0], integer_attribute(node, "axis", 0)
    match node.op_type:
        case name if name in _BROADCASTING:
            return [pair for both in itertools.combinations(shapes, 2) for pair in _broadcast(*both)]
        case "Expand":
            return _broadcast(first, operands[1].tolist())
        case "MatMul" | "MatMulInteger":
            return [SizePair(first[-1], shapes[1][-2:][0]), *_broadcast(first[:-2], shapes[1][:-2])]
        case "Gemm":
            left, right = integer_attribute(node, "transA", 0), integer_attribute(node, "transB", 0)
            return [SizePair(first[1 - left], shapes[1][right])]
        case "Conv" | "ConvInteger":
            return [SizePair(first[1], shapes[1][1] * integer_attribute(node, "group", 1))]
        case "ConvTranspose" | "BatchNormalization" | "InstanceNormalization":
            return [SizePair(first[1], shapes[1][0])]
        case "LSTM" | "GRU" | "RNN":
            return [SizePair(first[2], shapes[1][2])]
        case "Concat":
            kept = [at for at in range(len(first)) if at != axis % len(first)]
            return [SizePair(first[at], shape[at]) for shape in shapes[1:] for at in kept]
        case "Split":
            parts = operands[1].tolist() if len(operands) > 1 else getattr(node.attributes.get("split"), "value", None)
            return [SizePair(first[axis], sum(parts))] if parts else []
        case "Squeeze":
            axes = operands[1].tolist() if len(operands) > 1 else getattr(node.attributes.get("axes"), "value", ())
            return [SizePair(first[at], 1) for at in axes]
        case "Reshape":
            target = [size or first[at] for at, size in enumerate(operands[1].tolist())]
            have, want = math.prod(first), abs(math.prod(target))
            return [SizePair(have, want, -1 in target and have % want == 0, -1 in target)]
        case "Einsum":
            terms = node.attributes["equation"].as_string().replace(" ", "").partition("->")[0].split(",")
            sized = [each for term, shape in zip(terms, shapes, strict=True) for each in _labelled(term, shape)]
            pairs = itertools.combinations(sized, 2)
            return [
                pair for (label, one), (same, other) in pairs if label == same for pair in _broadcast([one], [other])
            ]
    return []


def _broadcast(one: Sequence[int], other: Sequence[int]) -> list[SizePair]:
    return [SizePair(*sizes, 1 in sizes) for sizes in zip(reversed(one), reversed(other), strict=False)]


def _labelled(term: str, shape: _Shape) -> list[tuple[str, int]]:
    before, _, after = term.partition("...")
    return [*zip(before, shape, strict=False), *zip(reversed(after), reversed(shape), strict=False)]
