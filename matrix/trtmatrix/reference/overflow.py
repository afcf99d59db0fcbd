"""Runs a graph with the range of FP16, and finds the node that overflows."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trtmatrix.enums import Precision
from trtmatrix.graph.arrays import Array, Arrays, clamped_to_fp16, with_tiny_values_raised
from trtmatrix.graph.dataflow import node_name
from trtmatrix.reference import operators
from trtmatrix.reference.evaluator import Evaluator, NodeError, Value, widen
from trtmatrix.reference.rounding import storage_of
from trtmatrix.reference.simulation import Overflow
from trtmatrix.worker.tolerance import FP16_MAX, SMALLEST_MASK

#: From here on, FP16 rounds to infinity.
OVERFLOWS_AT = 65520.0


class Fp16Run:
    """ONNX Runtime computes most FP16 nodes in FP32, which hides an overflow. Here every value is cast."""

    def __init__(self, evaluator: Evaluator, precision: Precision, sample: Arrays) -> None:
        self._evaluator, self._precision = evaluator, precision
        #: The first node whose arithmetic left the range, and the first that was given a value beyond it.
        self.computed: Overflow | None = None
        self.given: Overflow | None = None
        #: None if the overflow stopped the run, as an infinite index does.
        self.outputs: Arrays | None = None
        try:
            outputs = evaluator.run({name: widen(array) for name, array in sample.items()}, self._step)
        except NodeError:
            return
        self.outputs = {name: value.data for name, value in outputs.items()}

    @property
    def overflow(self) -> Overflow | None:
        return self.computed or self.given

    def _step(self, node: ir.Node, operands: list[Value]) -> list[Value]:
        parameters = operators.PARAMETERS.get(node.op_type, ())
        has_mask = False
        for position, value in enumerate(operands):
            if self._is_fp16(value) and position not in parameters:
                if not value.is_rounded and (peak := peak_of(value.data)) >= OVERFLOWS_AT:
                    self.given = self.given or _overflow(node, "reads", peak)
                    # TensorRT and the FP16 converters clamp a constant. An input is cast, and becomes infinite.
                    source = node.inputs[position]
                    if source is not None and (source.const_value is not None or not source.is_graph_input()):
                        value = value._replace(data=clamped_to_fp16(value.data))
                if not value.is_rounded:
                    value = value._replace(data=with_tiny_values_raised(value.data))
                operands[position] = _cast(value)
                has_mask = has_mask or (self.given is not None and _has_mask(operands[position].data))
        results = self._evaluator.compute(node, operands)
        if node.op_type in ("Constant", "ConstantOfShape"):
            return results
        for position, value in enumerate(results):
            if self._is_fp16(value):
                if (peak := peak_of(value.data)) >= OVERFLOWS_AT:
                    may_be_mask = has_mask or (node.op_type in ("Cast", "CastLike") and _looks_like_mask(value.data))
                    if may_be_mask and not (value.data >= OVERFLOWS_AT).any():
                        self.given = self.given or _overflow(node, "reads", peak)
                    else:
                        self.computed = self.computed or _overflow(node, "computes", peak)
                results[position] = _cast(value)
        return results

    def _is_fp16(self, value: Value) -> bool:
        return value.is_float and storage_of(value, self._precision) == "fp16"


def _overflow(node: ir.Node, verb: str, peak: float) -> Overflow:
    name = node_name(node)
    place = f"at node '{name}' ({node.op_type}), which {verb} values up to {peak:.3g}"
    return Overflow(f"the model overflows in FP16 {place}", name, node.op_type)


def peak_of(data: Array) -> float:
    return float(np.abs(data).max(initial=0.0, where=np.isfinite(data)))


def _has_mask(data: Array) -> bool:
    return bool((data <= -FP16_MAX / 2).any())


def _looks_like_mask(data: Array) -> bool:
    """A mask that was made in FP32 has no values between the ordinary ones and the huge ones."""
    size = np.abs(data)
    return not ((size > SMALLEST_MASK) & (size < OVERFLOWS_AT)).any()


def _cast(value: Value) -> Value:
    data = value.data if value.is_rounded else value.data.astype(np.float16).astype(value.data.dtype)
    return Value(data, value.narrow, is_rounded=True)
