"""Makes more samples from one that a model is known to run on: other sizes, shifted and scaled values, new values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from trtmatrix.errors import InputError
from trtmatrix.graph.arrays import Array, Arrays, is_exact
from trtmatrix.graph.input_hints import Input
from trtmatrix.sources.axis_sizes import SIZE_CANDIDATES, DimSizes, shapes_at
from trtmatrix.sources.fixed_sizes import BatchAxes, size_like_inputs
from trtmatrix.sources.random_inputs import random_sample
from trtmatrix.sources.user_inputs import SampleSpec, check_bytes

#: Each is a factor and an offset. A large offset shows a formula that subtracts two large numbers.
_SCALINGS = ((1, 1000), (30, 0), (0.01, 0), (1, -5))


def shapes_of(sample: Arrays) -> dict[str, tuple[int, ...]]:
    return {name: value.shape for name, value in sample.items()}


def shifted_and_scaled(inputs: Sequence[Input], sample: Arrays) -> Iterator[Arrays]:
    data = _float_data(inputs, sample)
    for factor, offset in _SCALINGS if data else ():
        yield sample | {name: (sample[name] * factor + offset).astype(sample[name].dtype) for name in data}


def with_new_values(inputs: Sequence[Input], sample: Arrays, seed: int, *, integers: bool = True) -> Arrays:
    """Shuffle and move the values, so that they stay in the range that the model is known to take.

    Integers may be indices, so they are only rotated along their last axis. Those that may be sizes are kept.
    """
    random, changed = np.random.default_rng(seed), dict(sample)
    for name in _float_data(inputs, sample):
        changed[name] = _redrawn(sample[name], random)
    for name, values in sample.items() if integers else ():
        if is_exact(values) and values.size > 1 and name not in size_like_inputs(inputs):
            changed[name] = np.roll(values, 1 + seed % max(1, values.shape[-1] - 1), axis=-1)
    return changed


def at_other_batches(inputs: Sequence[Input], sample: Arrays) -> Iterator[Arrays]:
    """The rows differ from each other, so that a graph that mixes them is noticed."""
    axes, shapes = BatchAxes(inputs), shapes_of(sample)
    others = axes.others(shapes, SampleSpec(shapes, sample)) if axes.keys else iter(())
    for seed, (_, given) in enumerate(islice(others, 2)):
        yield with_new_values(inputs, given.values, seed)


def at_other_sizes(inputs: Sequence[Input], sample: Arrays) -> Iterator[Arrays]:
    """An image never gets smaller, since ONNX does not define a pooling window that is larger than its input."""
    axes = [(axis, sample[port.name].shape[at]) for port in inputs for at, axis in port.dynamic_axes.items()]
    side = max((size for axis, size in axes if axis.role == "side"), default=SIZE_CANDIDATES[0].side)
    given = SampleSpec(values={port.name: sample[port.name] for port in inputs if not port.dynamic_axes})
    for seed, sizes in enumerate((DimSizes(2, side + 32, 24), DimSizes(1, side + 5, 37))):
        shapes = shapes_at(inputs, sizes, given)
        try:
            check_bytes(inputs, shapes)
        except InputError:
            continue
        if any(axis.role != "batch" for axis, _ in axes):
            yield random_sample(inputs, shapes, given, "varied", 1000 + seed)


def _float_data(inputs: Sequence[Input], sample: Arrays) -> list[str]:
    """A single number or a list of scales is a parameter, and other values of it may ask for huge outputs."""
    floats = (port for port in inputs if not is_exact(sample[port.name]) and sample[port.name].size > 1)
    return [port.name for port in floats if not port.scale and port.limit is None]


def _redrawn(values: Array, random: np.random.Generator) -> Array:
    shuffled = random.permutation(values.ravel()).reshape(values.shape)
    if np.unique(shuffled.ravel()[:1000]).size <= 2:  # A mask.
        return shuffled
    return np.asarray(shuffled * random.uniform(0.9, 1.0, values.shape)).astype(values.dtype)
