"""Values for inputs, where the user gave none."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from trtmatrix.config.case import Shape
from trtmatrix.graph.arrays import Array, Arrays, is_exact
from trtmatrix.graph.input_hints import Input
from trtmatrix.sources.check_options import Shapes
from trtmatrix.sources.user_inputs import SampleSpec, dtype_of
from trtmatrix.worker.draw import Draw

#: From the values that expose the most errors to those that the most operators accept.
Distribution = Literal["varied", "positive", "zeros"]
DISTRIBUTIONS: tuple[Distribution, ...] = ("varied", "positive", "zeros")

#: Values are drawn as 64-bit numbers, through several copies. So a larger input is drawn in pieces of this many values.
_PIECE = 1 << 22


def random_sample(
    inputs: Sequence[Input], shapes: Shapes, given: SampleSpec, distribution: Distribution, seed: int
) -> Arrays:
    draw, sample = Draw(seed), {}
    for port in inputs:
        if port.name in given.values:
            sample[port.name] = given.values[port.name]
        elif port.length_of is not None and dtype_of(port) != np.bool_:
            measured, position = port.length_of
            sample[port.name] = _lengths(port, shapes[port.name], shapes[measured][position], distribution)
        else:
            sample[port.name] = random_values(port, shapes[port.name], distribution, draw)
    return sample


def _lengths(port: Input, shape: Shape, full: int, distribution: Distribution) -> Array:
    """The first row fills its axis. Later ones are shorter, so that padding is tested, and in falling order."""
    dtype, rows = dtype_of(port), math.prod(shape)
    shortest = {"varied": full - full // 4, "positive": full, "zeros": 1}[distribution]
    values = np.linspace(1 if distribution == "zeros" else full, shortest, rows).round()
    return np.minimum(values, np.iinfo(dtype.name).max if dtype.kind in "iu" else np.inf).reshape(shape).astype(dtype)


def random_values(port: Input, shape: Shape, distribution: Distribution, draw: Draw) -> Array:
    values = np.empty(shape, dtype_of(port))
    if "mask" in port.name.lower() and shape and port.limit is None and distribution == "varied":
        values[...] = 1
        values[..., shape[-1] - shape[-1] // 4 :] = 0  # Padding at the end, so that no row is masked whole.
    else:
        _fill(values, lambda piece: _piece(port, piece, distribution, draw))
    return values


def _fill(values: Array, make: Callable[[Shape], Array]) -> None:
    """Halve the longest axis until the pieces are small. An image is drawn on a square of its longer side."""
    shape = values.shape
    if (math.prod(shape[:2]) * max(shape[2:]) ** 2 if _is_image(shape) else values.size) <= _PIECE:
        values[...] = make(shape)
    else:
        for half in np.array_split(values, 2, axis=shape.index(max(shape))):
            _fill(half, make)


def _is_image(shape: Shape) -> bool:
    return len(shape) == 4 and 0 < shape[1] <= 4 < min(shape[2:])


def _piece(port: Input, shape: Shape, distribution: Distribution, draw: Draw) -> Array:
    dtype = dtype_of(port)
    if dtype == np.bool_ and math.prod(shape) == 1 and "cache" in port.name.lower():
        values = np.full(shape, distribution != "zeros")  # The sizes of a decoder's mask count its cache.
    elif dtype == np.bool_:
        values = draw.integers(2, *shape) if distribution == "varied" else np.full(shape, distribution == "positive")
    elif is_exact(np.empty(0, dtype)) or port.limit is not None:
        values = _integers(port, shape, distribution, draw)
    elif port.scale == "resize" and len(shape) == 1:  # The batch and the channels keep their sizes.
        values = np.where(np.arange(shape[0]) < (2 if shape[0] > 2 else 0), 1.0, 2.0)
    elif port.scale and math.prod(shape) > 1:
        values = draw.uniform(0.5, 1.0, *shape)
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
    if _is_image(shape):
        return np.asarray(draw.image(*shape))
    return np.asarray(draw.floats(*shape))
