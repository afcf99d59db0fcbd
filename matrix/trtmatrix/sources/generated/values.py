"""The values of generated inputs and weights. Integers are small, so that no type overflows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trtmatrix.graph.arrays import Array

Shape = tuple[int, ...]
#: Given a generator, a shape and the name of an ONNX type. numpy's legacy generator is frozen, so the values are too.
Values = Callable[[np.random.RandomState, Shape, str], Any]


def is_float(dtype: str) -> bool:
    return "float" in dtype or dtype == "double"


def _signs(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    return 1 if dtype.startswith("uint") else rng.choice([-1, 1], shape)


def normal(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    if is_float(dtype):
        return 1.5 * rng.standard_normal(shape)
    return rng.randint(0, 2 if dtype == "bool" else 10, shape) * _signs(rng, shape, dtype)


def weights(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    """Scaled so that a product with them keeps the size of its input."""
    scale = 1.5 * math.sqrt(math.prod(shape[1:]) or 1)
    return normal(rng, shape, dtype) / scale if is_float(dtype) else normal(rng, shape, dtype) // 3


def quarters(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    """Many values are equal, whole, halves or zero, and every float type holds them exactly."""
    return rng.randint(-10, 11, shape) / 4 if is_float(dtype) else normal(rng, shape, dtype) // 2


def distinct(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    count = math.prod(shape)
    order = rng.permutation(count).reshape(shape)
    return (order + 0.5) * 8 / count - 4 if is_float(dtype) else order % 120 - (0 if dtype.startswith("uint") else 9)


def near_one(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    """A product of many of them stays in range."""
    sizes = (
        np.exp(0.1 * rng.standard_normal(shape)) if is_float(dtype) else 1 + (distinct(rng, shape, "int8") % 40 == 0)
    )
    return sizes * _signs(rng, shape, dtype)


def positive(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    return rng.uniform(0.25, 3, shape) if is_float(dtype) else rng.randint(1, 5, shape)


def above_one(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    return positive(rng, shape, dtype) + (1 if is_float(dtype) else 9)


def nonzero(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    return positive(rng, shape, dtype) * _signs(rng, shape, dtype)


def below_one(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    return rng.uniform(-0.95, 0.95, shape)


def with_infinities(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    return rng.choice([np.nan, np.inf, -np.inf, 1.0, -2.0, 0.0], shape)


def between(low: float, high: float) -> Values:
    return lambda rng, shape, dtype: rng.uniform(low, high, shape)


def exactly(values: object) -> Values:
    return lambda rng, shape, dtype: np.broadcast_to(np.asarray(values), shape)


def indices(limits: int | Sequence[int], *, negative: bool = False) -> Values:
    """Indices into an axis, or into several axes along the last axis of the result."""
    return lambda rng, shape, dtype: _some_negative(rng, rng.randint(0, limits, shape), limits, negative)


def distinct_indices(limit: int, axis: int, *, negative: bool = False) -> Values:
    """No index is repeated along `axis`."""

    def draw(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
        whole = [limit if each == axis % len(shape) else size for each, size in enumerate(shape)]
        found = rng.uniform(size=whole).argsort(axis).take(range(shape[axis]), axis)
        return _some_negative(rng, found, limit, negative)

    return draw


def distinct_rows(limits: Sequence[int], *, negative: bool = False) -> Values:
    """Indices into several axes, along the last axis of the result. No element is indexed twice."""

    def draw(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
        flat = rng.permutation(math.prod(limits))[: math.prod(shape[:-1])]
        return _some_negative(rng, np.stack(np.unravel_index(flat, limits), -1).reshape(shape), limits, negative)

    return draw


def _some_negative(rng: np.random.RandomState, found: Array, limits: int | Sequence[int], negative: bool) -> Any:
    every_other = np.arange(np.size(found)).reshape(np.shape(found)) % 2 == 0
    return found - np.asarray(limits) * every_other if negative else found


#: The output of any other node can take the place of these values.
UNRESTRICTED = (normal, weights, quarters, distinct)
_POSITIVE_OUTPUTS = {"Exp", "Sigmoid", "Softplus", "Cosh"}
#: For the other values: the operators whose outputs can take their place.
PRODUCERS: dict[Values, set[str]] = {
    positive: _POSITIVE_OUTPUTS,
    nonzero: _POSITIVE_OUTPUTS,
    near_one: {"Sigmoid", "Tanh"},
    below_one: {"Softsign"},
}
