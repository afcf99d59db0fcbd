"""Works out the size that a graph demands of an axis that it declares as dynamic.

The graph runs until a node fails, and that node shows two numbers that must be equal, such as the frames of a tensor
and the rows of a table. The axis that moves one of them is then varied until they are. Run this in a worker.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import onnx_ir as ir

from trtmatrix.errors import InputError
from trtmatrix.graph.input_hints import Input
from trtmatrix.graph.shape_rules import SizePair, equal_sizes
from trtmatrix.reference.evaluator import Evaluator, NodeError, Value, widen
from trtmatrix.sources.axis_sizes import DimSizes, shapes_at
from trtmatrix.sources.random_inputs import random_sample
from trtmatrix.sources.user_inputs import SampleSpec, check_bytes, sizes_by_key

#: The later ones are for graphs whose first nodes need a long input.
_STARTS = (DimSizes(1, 224, 16), DimSizes(1, 224, 1024), DimSizes(1, 224, 16000))
#: For an area that is no square.
_HEIGHTS = (32, 48, 64, 96, 128, 192, 256)
_MAX_NODES = 8
_MAX_RUNS = 200
_MAX_GUESSES = 40
_MAX_GROWTH = 8
#: If an earlier node refuses a size, the nearest multiples of these are tried.
_STRIDES = (1, 2, 8, 32, 14, 10)

#: Returns the number that an axis moves, at a size of that axis. None if the graph does not get that far.
Measure = Callable[[int], int | None]


class _Stop(Exception):
    """Ends a run at a node."""

    def __init__(self, node: ir.Node, operands: list[Value]) -> None:
        self.node, self.pairs = node, equal_sizes(node, [each.data for each in operands])


class _Mismatch(NamedTuple):
    node: ir.Node
    #: Which of the node's pairs it is.
    position: int
    pair: SizePair


def solve_sizes(path: Path, inputs: Sequence[Input], given: SampleSpec, *, is_last_resort: bool) -> DimSizes | None:
    """Return sizes at which every node runs, if they can be found. The sizes that the user gave do not change.

    Only the last resort tries very long inputs and images that are not square. It also takes the smallest size where
    any multiple would do.
    """
    try:
        solver = _Solver(path, inputs, given, is_last_resort)
        starts = _STARTS if is_last_resort else _STARTS[:-1]
        return next(filter(None, map(solver.solve, starts)), None) if solver.free_axes else None
    except Exception:  # The graph breaks a rule, or a guess takes too much memory. The caller has its own message.
        return None


class _Solver:
    def __init__(self, path: Path, inputs: Sequence[Input], given: SampleSpec, is_last_resort: bool) -> None:
        self._is_last_resort = is_last_resort
        self._inputs, self._given, self._runs = inputs, given, 0
        self._evaluator = cache(partial(Evaluator, path))
        known = sizes_by_key(inputs, given)
        places = [(port, at, axis) for port in inputs for at, axis in port.dynamic_axes.items() if not axis.terms]
        # A size that the weights suggest, and then the batch, are the last to be changed.
        places.sort(key=lambda each: (each[2].role == "batch", isinstance(each[2].role, int)))
        self.free_axes = {port.key(at): (port, at) for port, at, _ in places if port.key(at) not in known}

    def solve(self, sizes: DimSizes) -> DimSizes | None:
        for _ in range(_MAX_NODES):
            stop = self._run(sizes)
            if stop is None:
                return sizes if sizes.solved else None
            found = (_Mismatch(stop.node, at, pair) for at, pair in enumerate(stop.pairs) if not pair.is_met)
            mismatch = next(found, None)
            if mismatch is None or (mismatch.pair.allows_multiple and not self._is_last_resort):
                return None
            repaired = next(self._repairs(sizes, mismatch), None)
            if repaired is None:
                return None
            sizes = repaired
        return None

    def _repairs(self, sizes: DimSizes, mismatch: _Mismatch) -> Iterator[DimSizes]:
        shapes = shapes_at(self._inputs, sizes, self._given)
        now = {key: shapes[port.name][at] for key, (port, at) in self.free_axes.items()}
        # By axis: the side of the pair that it moves. An axis that moves both sides cannot make them equal.
        moves: dict[str, int] = {}
        for key in now:
            pair = self._pair(sizes.with_solved({key: 2 * now[key]}), mismatch) or mismatch.pair
            moved = [side for side in (0, 1) if pair.side(side) != mismatch.pair.side(side)]
            moves |= {key: moved[0]} if len(moved) == 1 else {}
        roles = {key: port.dynamic_axes[at].role for key, (port, at) in self.free_axes.items()}
        sides = [key for key in moves if roles[key] == "side"]
        is_area = len(sides) > 1 and len({moves[key] for key in sides}) == 1  # Then a square is the best guess.
        tries = [(sizes, sides)] * is_area + [(sizes, [key]) for key in moves]
        if is_area and self._is_last_resort:
            tries += [(sizes.with_solved({sides[0]: height}), sides[1:]) for height in _HEIGHTS]
        for start, keys in tries:
            side = moves[keys[0]]
            measure = cache(partial(self._measure, start, mismatch, keys, side))
            if (size := find_size(measure, mismatch.pair.side(1 - side), now[keys[0]])) is not None:
                yield start.with_solved(dict.fromkeys(keys, size))

    def _measure(self, sizes: DimSizes, mismatch: _Mismatch, keys: list[str], side: int, size: int) -> int | None:
        pair = self._pair(sizes.with_solved(dict.fromkeys(keys, size)), mismatch)
        return None if pair is None else pair.side(side)

    def _pair(self, sizes: DimSizes, mismatch: _Mismatch) -> SizePair | None:
        try:
            stop = self._run(sizes, until=mismatch.node)
        except InputError:  # The inputs would be too large.
            return None
        is_reached = stop is not None and stop.node is mismatch.node and mismatch.position < len(stop.pairs)
        return stop.pairs[mismatch.position] if stop and is_reached else None

    def _run(self, sizes: DimSizes, until: ir.Node | None = None) -> _Stop | None:
        """Run until a node fails, or until the given one is next. Return None if the whole graph runs."""
        self._runs += 1
        if self._runs > _MAX_RUNS:
            raise TimeoutError
        evaluator, shapes = self._evaluator(), shapes_at(self._inputs, sizes, self._given)
        check_bytes(self._inputs, shapes)

        def step(node: ir.Node, operands: list[Value]) -> list[Value]:
            if node is until or node.op_type == "Split":  # onnx.reference accepts parts that do not add up.
                stop = _Stop(node, operands)
                if node is until or not all(pair.is_met for pair in stop.pairs):
                    raise stop
            try:
                return evaluator.compute(node, operands)
            except NodeError:
                raise _Stop(node, operands) from None

        sample = random_sample(self._inputs, shapes, self._given, "varied", 0)
        try:
            evaluator.run({name: widen(array) for name, array in sample.items()}, step)
        except _Stop as stop:
            return stop.with_traceback(None)  # The frames hold every live tensor.
        return None


def find_size(measure: Measure, wanted: int, start: int) -> int | None:
    """Return a size at which `measure`, which must not fall as the size grows, gives `wanted`."""
    seen = {size: value for size in (start, 2 * start) if (value := measure(size)) is not None}
    for number in range(_MAX_GUESSES if seen and wanted > 0 else 0):
        if found := [size for size, value in seen.items() if value == wanted]:
            return _multiple_of_stride(measure, wanted, found[0])
        low = max((size for size, value in seen.items() if value < wanted), default=0)
        high = min((size for size, value in seen.items() if value > wanted), default=None)
        guess = _guess(seen, wanted, low, high, halve=number % 3 == 2)
        near = (max(1, round(guess / stride)) * stride for stride in _STRIDES)
        sizes = [size for size in dict.fromkeys(near) if low < size < (high or math.inf)]
        point = next(((size, value) for size in sizes if (value := measure(size)) is not None), None)
        if point is None and (not sizes or any(seen[size] for size in seen if size < guess)):
            return None
        seen.update([point or (guess, 0)])  # Below every size that works, it is taken to be too small.
    return None


def _guess(seen: dict[int, int], wanted: int, low: int, high: int | None, *, halve: bool) -> int:
    if high is None:  # Overshooting can take much memory, so estimate whether the number is a length or an area.
        first = min(size for size in seen if seen[size] or size == low)
        growth = math.log(seen[low] / seen[first]) / math.log(low / first) if first < low else 2
        factor: float = (wanted / max(seen[low], 1)) ** (1 / max(growth, 1))
        return max(low + 1 + low // 8, round(low * min(factor, _MAX_GROWTH)))
    share = 0.5 if halve else (wanted - seen.get(low, 0)) / (seen[high] - seen.get(low, 0))
    return min(max(low + round(share * (high - low)), low + 1), high - 1)


def _multiple_of_stride(measure: Measure, wanted: int, size: int) -> int:
    """After a stride of N, N sizes in a row give the same number. The model was made for the multiple of N."""

    def last(direction: int) -> int:
        reached, step, is_growing = size, 1, True
        while 0 < step <= size:
            trial = reached + direction * step
            fits = trial > 0 and measure(trial) == wanted
            reached, is_growing = trial if fits else reached, is_growing and fits
            step = 2 * step if is_growing else step // 2
        return reached

    low, high = last(-1), last(1)
    return high - high % (high - low + 1)
