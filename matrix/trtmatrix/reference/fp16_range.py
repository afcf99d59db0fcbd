"""Runs a graph accurately, and lists every node whose values are too large or too small for FP16."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trtmatrix.enums import Precision
from trtmatrix.graph.arrays import Array, Arrays
from trtmatrix.reference import operators
from trtmatrix.reference.evaluator import Evaluator, Value, widen
from trtmatrix.reference.overflow import OVERFLOWS_AT, peak_of
from trtmatrix.reference.rounding import SMALLEST_STEP, storage_of

#: Below this, FP16 has fewer digits.
_SMALLEST_NORMAL = 2.0**-14
#: The operand that must not round to zero.
_DIVISORS = {"Div": 1, "Reciprocal": 0, "Log": 0}


class RangeCheck:
    """`precision` is that of the graph's FP32 nodes. Each node is listed with its worst value."""

    def __init__(self, evaluator: Evaluator, precision: Precision) -> None:
        self.overflows: dict[ir.Node, float] = {}
        self.underflows: dict[ir.Node, float] = {}
        self._evaluator, self._precision = evaluator, precision
        #: Values that are beyond the range because of a constant or an input, such as an attention mask.
        self._masked: set[ir.Value | None] = set()

    def run(self, sample: Arrays) -> None:
        """Raises NodeError."""
        self._evaluator.run({name: widen(array) for name, array in sample.items()}, self._step)

    def _step(self, node: ir.Node, operands: list[Value]) -> list[Value]:
        results = self._evaluator.compute(node, operands)
        given = [(source, each.data) for source, each in zip(node.inputs, operands, strict=True) if each.is_float]
        if (position := _DIVISORS.get(node.op_type)) is not None and self._is_fp16(operands[position]):
            producer = source.producer() if (source := node.inputs[position]) else None
            if producer and producer.op_type != "Constant" and (lost := _smallest(operands[position].data)):
                self.underflows.setdefault(producer, lost)
        for output, value in zip(node.outputs, results, strict=False):
            peak = peak_of(value.data) if value.is_float else 0.0
            if peak >= OVERFLOWS_AT and (not given or any(self._is_mask(*each) for each in given)):
                self._masked.add(output)
            elif self._is_fp16(value) and node.op_type not in operators.EXACT:
                if peak >= OVERFLOWS_AT:
                    self.overflows[node] = max(peak, self.overflows.get(node, 0.0))
                elif 0 < peak < _SMALLEST_NORMAL and any(peak_of(data) >= _SMALLEST_NORMAL for _, data in given):
                    self.underflows.setdefault(node, peak)
        return results

    def _is_mask(self, source: ir.Value | None, data: Array) -> bool:
        is_given = source is None or source.producer() is None
        return source in self._masked or (is_given and peak_of(data) >= OVERFLOWS_AT)

    def _is_fp16(self, value: Value) -> bool:
        return value.is_float and storage_of(value, self._precision) == "fp16"


def _smallest(data: Array) -> float:
    """Return the smallest magnitude that is not zero, if FP16 rounds it to zero."""
    smallest = float(np.abs(data).min(initial=np.inf, where=data != 0))
    return smallest if smallest <= SMALLEST_STEP["fp16"] / 2 else 0.0
