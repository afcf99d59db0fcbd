"""Measures a model's own rounding noise by running it several times with rounding errors.

A threshold or a sort would turn noise into jumps, which say nothing about the size of other errors. So the noisy runs
keep every decision of the accurate run. Further runs then push the operands of each decision to the edge of their
allowance, and whatever changes there depends on a near tie.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from trtmatrix.enums import Precision
from trtmatrix.graph.arrays import Array, Arrays, is_exact
from trtmatrix.reference import operators
from trtmatrix.reference.evaluator import Evaluator, NodeError, Value, widen
from trtmatrix.reference.rounding import BITS, SMALLEST_STEP, Rounding, storage_of
from trtmatrix.worker.tolerance import SMALLEST_MASK

NOISY_RUNS = 8
#: An element may differ by this multiple of its spread. With eight runs, chance exceeds it for one element in 100,000,
#: and the smoothing covers those.
MULTIPLE = 10
#: A group with fewer noisy elements than this says too little about their spread.
_GROUP_MINIMUM = 16
#: How many times too small the spread of a few elements may be by chance.
_MAX_UNDERESTIMATE = 8
_CHUNK = 1 << 16


class Spread:
    """The root mean square of the differences between noisy values of a tensor and its accurate value."""

    def __init__(self, accurate: Array) -> None:
        self.accurate = accurate
        #: The elements that some run made NaN or infinite. None if there are none.
        self.non_finite: Array | None = None
        self._total = np.zeros(accurate.shape, np.float32)

    def add(self, noisy: Array) -> None:
        difference = np.subtract(noisy, self.accurate, out=np.empty_like(self._total), casting="unsafe", dtype=None)
        if not (finite := np.isfinite(difference)).all():
            difference[~finite] = 0
            if (lost := ~finite & np.isfinite(self.accurate)).any():
                self.non_finite = lost if self.non_finite is None else self.non_finite | lost
        np.hypot(self._total, difference, out=self._total)  # The square of a mask would overflow.

    @property
    def moved(self) -> Array:
        return np.asarray(self._total > 0)

    def limits(self, storage: Precision) -> Array:
        """Return each element's allowance. This uses up the spread.

        One element's spread may be small by chance, so it is raised to half the largest spread among similar elements.
        Those are the elements of about the same magnitude, or those of one slice if that gives less. Both groups keep
        a mask or a pixel coordinate from widening the allowance of the small values beside it.
        """
        spread = self._total.reshape(-1)
        spread /= math.sqrt(NOISY_RUNS)
        values = self.accurate.reshape(-1)
        pieces = [slice(start, start + _CHUNK) for start in range(0, spread.size, _CHUNK)]
        by_magnitude, counts = np.zeros(256, np.float32), np.zeros(256, np.int64)
        for piece in pieces:
            size = np.nan_to_num(np.abs(values[piece].astype(np.float32)), nan=0.0, posinf=0.0)
            if not is_exact(values):  # Even a round number may come out of a kernel one step off.
                rounding = np.maximum(size * 0.4 * 2.0 ** -BITS[storage], 0.3 * SMALLEST_STEP[storage])
                np.maximum(spread[piece], np.where(size > 0, rounding, 0), out=spread[piece])
            np.maximum.at(by_magnitude, _magnitudes(size), spread[piece])
            counts += np.bincount(_magnitudes(size), minlength=256)
        by_magnitude[1:] = _with_neighbours(by_magnitude[1:], counts[1:])
        # A zero may be a small value that Relu cut off, so zeros are allowed as much as the smallest other values.
        smallest = by_magnitude[1 : _magnitudes(np.array([SMALLEST_MASK], np.float32))[0]]
        by_magnitude[0] = max(by_magnitude[0], next(filter(None, smallest), 0))
        typical = np.empty_like(self._total)
        for piece in pieces:
            typical.reshape(-1)[piece] = by_magnitude[_magnitudes(values[piece].astype(np.float32))]
        for axis, length in enumerate(typical.shape):
            if typical.size >= length * _GROUP_MINIMUM:
                others = tuple(other for other in range(typical.ndim) if other != axis)
                has_enough = np.count_nonzero(self._total, axis=others, keepdims=True) >= _GROUP_MINIMUM
                peaks = self._total.max(axis=others, keepdims=True, initial=0)
                np.minimum(typical, np.where(has_enough, peaks, np.inf), out=typical)
        typical /= 2
        np.maximum(self._total, typical, out=self._total)
        self._total *= MULTIPLE
        return self._total


def _with_neighbours(peaks: Array, counts: Array) -> Array:
    """Let each magnitude that has few elements take the spread of the nearest others, as far as chance explains it."""
    present, widened = np.flatnonzero(counts), peaks.copy()
    for own in present[counts[present] < _GROUP_MINIMUM]:
        nearest = present[np.argsort(np.abs(present - own - 0.25))]
        group = nearest[: np.searchsorted(np.cumsum(counts[nearest]), _GROUP_MINIMUM) + 1]
        widened[own] = min(peaks[group].max(), _MAX_UNDERESTIMATE * float(peaks[own]))
    return widened


def _magnitudes(values: Array) -> Array:
    """Number the powers of two. A power of two goes with the values below it, which Clip may have turned into it."""
    patterns = np.abs(values).view(np.uint32)
    return np.asarray(np.minimum((patterns + np.uint32((1 << 23) - 1)) >> 23, 255))


#: Three pairs, in each of which the second run pushes every value the other way.
_TIE_RUNS = 6
#: Exact ties between noisy values are broken by this fraction of the largest value.
_TIE_BREAK = 1e-6

#: Only their indices are decisions. Their values change little when two of them change places.
_VALUES_AND_INDICES = ("TopK", "MaxPool")

#: One execution of a node. In a loop a node has several.
_Visit = tuple[ir.Node, int]


@dataclass
class _Decision:
    results: list[Value]
    #: By the operand's position.
    spreads: dict[int, Spread]
    storage: Precision
    pushes: dict[int, Array] = field(default_factory=dict)


class NoisyRuns:
    """The runs of one sample at one precision. Raises NodeError if the model cannot be run."""

    def __init__(
        self,
        evaluator: Evaluator,
        sample: Arrays,
        precision: Precision,
        feedback: Mapping[str, str],
        fed_back: Sequence[dict[str, Value]] = (),
    ) -> None:
        """An engine is fed its own outputs of the sample before, so each noisy run takes its own from `fed_back`."""
        self._evaluator, self._precision = evaluator, precision
        self._feeds = {name: widen(array) for name, array in sample.items()}
        self._terms: dict[ir.Node, int] = {}
        self._decisions: dict[_Visit, _Decision] = {}
        self._parameters: dict[_Visit, dict[int, Value]] = {}
        #: Whether any node may compute in FP16.
        self.has_fp16 = precision == "fp16"
        outputs = self._run(self._accurate_step)
        self.accurate: Arrays = {name: value.data for name, value in outputs.items()}
        spreads = {name: Spread(array) for name, array in self.accurate.items() if _has_spread(array)}
        #: For each noisy run, the inputs of the next sample that are outputs of this one.
        self.fed_back: list[dict[str, Value]] = []
        for run in range(NOISY_RUNS):
            self._rounding = Rounding(evaluator, precision, run)
            noisy = self._run(self._noisy_step, fed_back[run] if fed_back else {})
            self.fed_back.append({name: noisy[source] for name, source in feedback.items()})
            with np.errstate(all="ignore"):
                for name, spread in spreads.items():
                    spread.add(_as_numbers(self._rounding.stored(noisy.pop(name)).data))
        #: By output: the elements that rounding alone can make NaN or infinite.
        self.non_finite = {name: each.non_finite for name, each in spreads.items() if each.non_finite is not None}
        #: By output: each element's allowance. Integers have one only if they were quantized.
        self.limits: Arrays = {
            name: spread.limits(storage_of(outputs[name], precision))
            for name, spread in spreads.items()
            if not is_exact(spread.accurate) or spread.moved.any()
        }

    def with_ties_broken(self) -> list[Arrays | None]:
        """Return the outputs of the runs in which near ties go the other way. None stands for a run that failed."""
        for (node, _), decision in self._decisions.items():
            if node.op_type not in operators.EQUALITIES:
                decision.pushes = _pushes(node, decision)
        if not any(decision.pushes for decision in self._decisions.values()):
            return []
        found: list[Arrays | None] = []
        for self._tie_run in range(_TIE_RUNS):
            self._random = np.random.default_rng(self._tie_run // 2)
            try:
                found.append({name: value.data for name, value in self._run(self._tie_step).items()})
            except NodeError:
                found.append(None)
        return found

    def _run(
        self, step: Callable[[_Visit, list[Value]], list[Value]], fed_back: Mapping[str, Value] = {}
    ) -> dict[str, Value]:
        visits: Counter[ir.Node] = Counter()

        def counted(node: ir.Node, operands: list[Value]) -> list[Value]:
            visits[node] += 1
            return step((node, visits[node]), operands)

        return self._evaluator.run({**self._feeds, **fed_back}, counted)

    def _accurate_step(self, visit: _Visit, operands: list[Value]) -> list[Value]:
        node = visit[0]
        results = self._evaluator.compute(node, operands)
        self._terms[node] = operators.terms(node, operands, results)
        self.has_fp16 = self.has_fp16 or any(each.narrow == "fp16" for each in results)
        if positions := operators.PARAMETERS.get(node.op_type):
            self._parameters[visit] = {at: each for at, each in enumerate(operands) if at in positions}
        elif operators.is_decision(node, operands, results):
            floats = {at: each for at, each in enumerate(operands) if each.is_float}
            storage = storage_of(next(iter(floats.values())), self._precision)
            self._decisions[visit] = _Decision(results, {at: Spread(each.data) for at, each in floats.items()}, storage)
        return results

    def _noisy_step(self, visit: _Visit, operands: list[Value]) -> list[Value]:
        node, decision = visit[0], self._decisions.get(visit)
        if decision is None:
            parameters = self._parameters.get(visit, {})
            operands = [parameters.get(at, each) for at, each in enumerate(operands)]
            return self._rounding.step(node, operands, self._terms.get(node, 1))
        # An engine computes Mod from a rounded quotient.
        with_errors = self._rounding.inexact if node.op_type == "Mod" else self._rounding.stored
        noisy = {at: with_errors(operands[at]).data for at in decision.spreads}
        for at, spread in decision.spreads.items():
            spread.add(noisy[at])
        if not operators.is_sloped(node):
            return decision.results
        if node.op_type in _VALUES_AND_INDICES:
            values = self._evaluator.compute(node, [self._rounding.stored(operands[0]), *operands[1:]])[0]
            return [values, *decision.results[1:]]
        (result,) = decision.results
        if 0 not in noisy:
            return [result]
        error = noisy[0] - decision.spreads[0].accurate
        return [result._replace(data=np.asarray(result.data + np.where(result.data != 0, error, 0)))]

    def _tie_step(self, visit: _Visit, operands: list[Value]) -> list[Value]:
        node, decision = visit[0], self._decisions.get(visit)
        if decision is None or not decision.pushes:
            return self._evaluator.compute(node, operands)
        pushed = list(operands)
        for at, push in decision.pushes.items():
            data = operands[at].data
            if data.shape == push.shape:
                direction = self._direction(node, at, data) * (-1) ** self._tie_run
                pushed[at] = operands[at]._replace(data=np.asarray(data + direction * push, data.dtype))
        results = self._evaluator.compute(node, pushed)
        if node.op_type in _VALUES_AND_INDICES:
            results[0] = self._evaluator.compute(node, operands)[0]
        return results

    def _direction(self, node: ir.Node, position: int, data: Array) -> Array | int:
        """Return, as 1 or -1, which way to push each element so that near ties go the other way."""
        ranked, default_axis = operators.RANKING.get(node.op_type, (None, 0))
        if position == ranked:  # Neighbours in rank move towards each other. In a tie of three, so do the outer two.
            axis = node.attributes["axis"].as_int() if "axis" in node.attributes else default_axis
            ranks, pair = np.argsort(np.argsort(data, axis, "stable"), axis), self._tie_run // 2
            return np.asarray(((ranks + pair) // 2 if pair else ranks) % 2 * 2 - 1)
        if self._tie_run < 2:  # The two sides of a comparison move apart.
            return -1 if position else 1
        return np.asarray(self._random.choice([-1, 1], data.shape))


def _pushes(node: ir.Node, decision: _Decision) -> dict[int, Array]:
    """Return how far to push the operands that have noise. An element that no run moved is exact, and stays."""
    pushes = {}
    for position, spread in decision.spreads.items():
        if (moved := spread.moved).any():
            pushes[position] = np.where(moved, spread.limits(decision.storage), 0)
            if node.op_type in operators.RANKING:  # TensorRT does not promise how it breaks an exact tie.
                ordinary = np.abs(spread.accurate[np.isfinite(spread.accurate)])
                pushes[position] = np.where(moved, pushes[position], _TIE_BREAK * np.median(ordinary[ordinary > 0]))
    return pushes


def _has_spread(output: object) -> bool:
    return isinstance(output, np.ndarray) and output.size > 0 and output.dtype.kind in "fiu"


def _as_numbers(array: Array) -> Array:
    """Unsigned integers would wrap around when they are subtracted."""
    return array.astype(np.float64) if is_exact(array) else array
