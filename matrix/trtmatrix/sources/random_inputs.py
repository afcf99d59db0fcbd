"""Sizes for dynamic axes and values for inputs, where the user gave none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from trtmatrix.config.case import Shape
from trtmatrix.graph.arrays import Array, Arrays, is_exact
from trtmatrix.graph.input_hints import Axis, Input
from trtmatrix.sources.check_options import Shapes
from trtmatrix.sources.user_inputs import SampleSpec, dtype_of
from trtmatrix.worker.draw import Draw

#: From the values that expose the most errors to those that the most operators accept.
Distribution = Literal["varied", "positive", "zeros"]
DISTRIBUTIONS: tuple[Distribution, ...] = ("varied", "positive", "zeros")


class DimSizes(NamedTuple):
    """The size for each kind of dynamic axis."""

    batch: int
    side: int
    length: int

    def larger(self) -> list[DimSizes]:
        """Return the choices for a second sample, best first."""
        grown = DimSizes(self.batch, self.side + 32, self.length + 8)
        more = self.batch + 1
        return [
            grown._replace(batch=more),
            grown,
            self._replace(batch=more),
            DimSizes(more, 2 * self.side, 2 * self.length),
        ]


#: Tried in turn, since many models work only at multiples of a stride, or at the one size that they were traced at.
SIZE_CANDIDATES = [
    *(DimSizes(1, side, length) for side, length in ((224, 16), (256, 32), (640, 64), (512, 128), (320, 8), (416, 77))),
    *(
        DimSizes(1, side, length)
        for side, length in ((384, 256), (128, 512), (64, 4), (32, 3), (28, 1024), (300, 16000))
    ),
    *(DimSizes(batch, 224, 16) for batch in (2, 3, 4, 8, 16, 32)),
]


def shapes_at(inputs: Sequence[Input], dim_sizes: DimSizes, given: SampleSpec) -> Shapes:
    """Size every input. Axes of one name get one size, as TensorRT requires."""
    named = {axis.name: axis.role for port in inputs for axis in port.axes or () if isinstance(axis.role, int)}
    for port in inputs:
        named |= {axis.name: size for axis, size in zip(port.axes or (), given.shapes.get(port.name, ()), strict=False)}
    batches = (
        size
        for port in inputs
        for axis, size in zip(port.axes or (), given.shapes.get(port.name, ()), strict=False)
        if axis.size is None and axis.role == "batch"
    )
    dim_sizes = dim_sizes._replace(batch=next(batches, dim_sizes.batch))

    def size_of(axis: Axis) -> int:
        if axis.size is not None:
            return axis.size
        size: int = axis.role if isinstance(axis.role, int) else getattr(dim_sizes, axis.role)
        if "+" in axis.name:  # Such as "past_sequence_length + sequence_length".
            terms = [term.strip() for term in axis.name.split("+")]
            size = sum(int(term) if term.isdecimal() else named.setdefault(term, size) for term in terms)
        return named.setdefault(axis.name, size) if axis.name else size

    return {port.name: given.shapes.get(port.name, tuple(map(size_of, port.axes or ()))) for port in inputs}


def random_sample(
    inputs: Sequence[Input], shapes: Shapes, given: SampleSpec, distribution: Distribution, seed: int
) -> Arrays:
    draw = Draw(seed)
    return {
        port.name: given.values[port.name]
        if port.name in given.values
        else random_values(port, shapes[port.name], distribution, draw)
        for port in inputs
    }


def random_values(port: Input, shape: Shape, distribution: Distribution, draw: Draw) -> Array:
    dtype = dtype_of(port)
    if "mask" in port.name.lower() and shape and port.limit is None and distribution == "varied":
        values = np.ones(shape)
        values[..., shape[-1] - shape[-1] // 4 :] = 0  # Padding at the end, so that no row is masked whole.
    elif dtype == np.bool_:
        values = draw.integers(2, *shape) if distribution == "varied" else np.full(shape, distribution == "positive")
    elif is_exact(np.empty(0, dtype)) or port.limit is not None:
        values = _integers(port, shape, distribution, draw)
    else:
        values = _floats(shape, distribution, draw)
    return np.asarray(values).astype(dtype)


def _integers(port: Input, shape: Shape, distribution: Distribution, draw: Draw) -> Array:
    if distribution != "varied":
        return np.full(shape, int(distribution == "positive" and port.limit != 1))
    dtype = dtype_of(port)
    most = int(np.iinfo(dtype.name).max) + 1 if dtype.kind in "iu" else 2
    if port.limit is not None or dtype.itemsize == 1:
        return np.asarray(draw.integers(min(port.limit or most, most), *shape))
    return np.asarray(1 + draw.integers(8, *shape))  # Never zero: it may be a divisor or a size.


def _floats(shape: Shape, distribution: Distribution, draw: Draw) -> Array:
    if math.prod(shape) == 1:  # A threshold or a ratio.
        return np.full(shape, 0.5)
    if distribution != "varied":
        return np.asarray(draw.uniform(0.1, 0.9, *shape))
    if len(shape) == 4 and 0 < shape[1] <= 4 < min(shape[2:]):
        return np.asarray(draw.image(*shape))
    return np.asarray(draw.floats(*shape))
