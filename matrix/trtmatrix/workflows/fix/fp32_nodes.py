"""Finds the fewest nodes that must stay in FP32, by simulating FP16 values. This runs in the ONNX worker."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.arrays import Array, Arrays
from trtmatrix.graph.rewrites.mixed_precision import Operands, constant_in_fp16
from trtmatrix.graph.rewrites.replay import first_output
from trtmatrix.reference import operators
from trtmatrix.reference.evaluator import Evaluator, NodeError, Step, Value, widen
from trtmatrix.worker import channel
from trtmatrix.worker.compare import compare_samples
from trtmatrix.worker.rows import Rules
from trtmatrix.worker.tolerance import FP16_MAX
from trtmatrix.workflows.ddmin import ddmin

#: Other inputs give other values, so a node must stay this many times below the end of the range.
MARGIN = 2
#: After this time, the set of nodes is not made any smaller.
_SECONDS = 180
#: A tensor whose largest value is below this has lost most of its digits in FP16.
_TINY = 2.0**-14
#: Small errors of their operands become large errors of their results.
_SENSITIVE = {"Div", "Reciprocal", "Sqrt", "Pow", "Exp", "Log", "Softmax", "LogSoftmax", "CumSum", "Sin", "Cos"}


class Fp32Search:
    """Nodes are named by their first output. `convertible` has the nodes that can compute in either type."""

    def __init__(
        self, path: Path, convertible: Mapping[str, Operands], samples: Sequence[Arrays], rules: Rules
    ) -> None:
        """Raises NodeError if the graph cannot be run."""
        self._evaluator, self._convertible, self._samples, self._rules = Evaluator(path), convertible, samples, rules
        #: The nodes that read or compute values outside the range.
        self._outside: set[str] = set()
        self._operators: dict[str, str] = {}
        self._fp16: Collection[str] = ()
        self._expected = [self._run(sample, self._measure) for sample in samples]

    def run(self, kept: Collection[str]) -> list[str]:
        """Return the nodes to add to those that are `kept` in FP32 already."""
        names = [name for name in self._convertible if name not in kept]
        if self._is_accurate(names, self._rules):
            return []
        # A set that only just passes here would fail on a GPU, whose rounding errors are different ones.
        tolerance = self._rules.tolerance
        rules = self._rules._replace(tolerance=tolerance._replace(rtol=tolerance.rtol / 2, atol=tolerance.atol / 2))
        deadline = time.monotonic() + _SECONDS

        def is_enough(positions: tuple[int, ...]) -> bool:
            channel.step(f"simulating FP16 with {len(positions)} nodes in FP32")
            fp16 = {*names} - {names[each] for each in positions}
            return time.monotonic() < deadline and self._is_accurate(fp16, rules)

        hints = (tuple(at for at, name in enumerate(names) if name in hint) for hint in self._hints())
        return [names[each] for each in ddmin(tuple(range(len(names))), is_enough, hints)]

    def _hints(self) -> Iterator[set[str]]:
        """Matrix products are taken last, since they gain the most from FP16."""
        by_name = self._operators.items()
        yield self._outside
        sensitive = {name for name, each in by_name if each in _SENSITIVE or "Reduce" in each or "Norm" in each}
        yield self._outside | sensitive
        yield self._outside | {name for name, each in by_name if each not in operators.PRODUCTS}

    def _is_accurate(self, fp16: Collection[str], rules: Rules) -> bool:
        self._fp16 = {*fp16}
        for sample, expected in zip(self._samples, self._expected, strict=True):
            try:
                actual = self._run(sample, self._round)
            except NodeError:  # Such as an index that became infinite.
                return False
            if compare_samples([actual], [expected], rules).problem:
                return False
        return True

    def _run(self, sample: Arrays, step: Step) -> Arrays:
        outputs = self._evaluator.run({name: widen(array) for name, array in sample.items()}, step)
        return {name: each.data for name, each in outputs.items() if isinstance(each.data, np.ndarray)}

    def _measure(self, node: ir.Node, operands: list[Value]) -> list[Value]:
        name, results = first_output(node), self._evaluator.compute(node, operands)
        self._operators[name] = node.op_type
        peaks = [np.abs(each.data).max(initial=0) for each in (*operands, *results) if each.is_float]
        if any(peak * MARGIN > FP16_MAX or 0 < peak < _TINY for peak in peaks):
            self._outside.add(name)
        return results

    def _round(self, node: ir.Node, operands: list[Value]) -> list[Value]:
        name = first_output(node)
        if name not in self._fp16:
            results = self._evaluator.compute(node, operands)
            is_fixed = name not in self._convertible  # Such as a Cast of a graph that is in FP16 already.
            return [
                _in_fp16(each) if is_fixed and each.narrow == "fp16" and each.is_float else each for each in results
            ]
        positions = self._convertible[name]
        for at in positions.inputs:
            source = node.inputs[at]
            if source is not None and ir.convenience.get_const_tensor(source) is not None:
                operands[at] = operands[at]._replace(data=constant_in_fp16(operands[at].data).astype(np.float32))
            else:
                operands[at] = _in_fp16(operands[at])
        results = self._evaluator.compute(node, operands)
        return [_in_fp16(each) if at in positions.outputs else each for at, each in enumerate(results)]


def _in_fp16(value: Value) -> Value:
    """Negative values get no margin, since a mask lies at the very end of the range."""
    data: Array = np.where(value.data * MARGIN > FP16_MAX, np.inf, value.data)
    return value._replace(data=data.astype(np.float16).astype(np.float32))
