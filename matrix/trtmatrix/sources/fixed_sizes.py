"""Finds the node that keeps a model from running at a size that it declares."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trtmatrix.enums import Outcome, Reason, Stage
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.input_hints import Input
from trtmatrix.sources.check_options import Shapes
from trtmatrix.sources.user_inputs import SampleSpec, dtype_of
from trtmatrix.verdict.attempt import Attempt

#: An input with at most this many values may hold sizes or candidates.
_MAX_SIZES = 8
#: What ONNX Runtime puts before the cause: a status, the name of a node, and a place in its source.
_PREAMBLE = re.compile(r".*Status Message: (?:\S+:\d+ .*?\) (?:const )?(?=.*was false)(?:.*?was false\. ?)?)?")


class FailingNode(NamedTuple):
    name: str
    operator: str
    cause: str
    #: Whether it reads an input that may hold sizes and whose values we chose. Then the fault may be ours.
    reads_guess: bool

    def __str__(self) -> str:
        return f"node '{self.name}' ({self.operator}) fails: {self.cause}"

    def verdict(self, summary: str) -> Attempt:
        return Attempt(
            outcome=Outcome.FAIL,
            stage=Stage.VERIFY,
            reason=Reason.FIXED_SIZE,
            message=f"{summary}, {self}",
            node=self.name,
            operator=self.operator,
        )


def failing_node(path: Path, sample: Arrays, guessed: Collection[str]) -> FailingNode | None:
    """Return the node that neither reference runtime can run on the sample, if there is one."""
    from trtmatrix.reference.evaluator import Evaluator, NodeError

    try:
        Evaluator(path).run_arrays(sample)
    except NodeError as error:
        cause = _PREAMBLE.sub("", str(error)) or str(error)
        return FailingNode(error.node, error.operator, cause, not error.inputs.isdisjoint(guessed))
    except Exception:  # It has run out of memory, or the graph breaks a rule. Neither shows anything about sizes.
        return None
    return None


def size_like_inputs(inputs: Sequence[Input]) -> set[str]:
    """Return the inputs whose values may have to agree with the sizes of the others."""
    return {
        port.name
        for port in inputs
        if not port.is_dynamic
        and len(port.axes or ()) <= 1
        and math.prod(axis.size or 1 for axis in port.axes or ()) <= _MAX_SIZES
        and dtype_of(port).kind != "b"
    }


class BatchAxes:
    """The dynamic batch axes of a model's inputs, and the axes that share a name with one."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        dynamic = [(port.name, at, axis) for port in inputs for at, axis in enumerate(port.axes or ())]
        self._dynamic = [each for each in dynamic if each[2].size is None]
        names = {axis.name for _, _, axis in self._dynamic if axis.role == "batch"} - {""}
        self._axes = [(port, at) for port, at, axis in self._dynamic if axis.role == "batch" or axis.name in names]
        ports = {port.name: port for port in inputs}
        self.keys = {ports[port].key(at) for port, at in self._axes}

    def size_in(self, shapes: Shapes) -> int | None:
        return next((shapes[port][at] for port, at in self._axes), None)

    def rows(self, sample: Arrays, numbers: Sequence[int]) -> Arrays:
        """Return these rows of the sample. A number beyond the last row starts again at the first."""
        taken = dict(sample)
        for port, at in self._axes:
            taken[port] = np.take(taken[port], numbers, axis=at, mode="wrap")
        return taken

    def others(self, shapes: Shapes, given: SampleSpec) -> Iterator[tuple[Shapes, SampleSpec]]:
        """Yield the sample at other batch sizes. The rows of given values are repeated."""
        own = self.size_in(shapes) or 1
        sizes = [size for size in dict.fromkeys((own + 1, 1, 2 * own, 4 * own)) if size != own]
        for size in sizes:
            yield self._resized(shapes, given, self._axes, size)
        # Another axis may have to equal the batch though its name does not say so.
        alike = [(port, at) for port, at, _ in self._dynamic if shapes[port][at] == own]
        for axes in (alike, [(port, at) for port, at, _ in self._dynamic]):
            if axes != self._axes:
                yield self._resized(shapes, given, axes, sizes[0])

    @staticmethod
    def _resized(
        shapes: Shapes, given: SampleSpec, axes: Sequence[tuple[str, int]], size: int
    ) -> tuple[Shapes, SampleSpec]:
        shapes, values = dict(shapes), dict(given.values)
        for port, at in axes:
            shapes[port] = (*shapes[port][:at], size, *shapes[port][at + 1 :])
            if port in values and values[port].shape[at]:
                values[port] = np.take(values[port], range(size), axis=at, mode="wrap")
        return shapes, SampleSpec(shapes, values)
