"""Turns the spread of the noisy runs into the difference that each element is allowed."""

from __future__ import annotations

import math

import numpy as np

from trtmatrix.enums import Precision
from trtmatrix.graph.arrays import Array, is_exact
from trtmatrix.reference.rounding import BITS, SMALLEST_STEP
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
