"""How far an element may lie from its reference."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trtmatrix.catalog.case import Comparison
from trtmatrix.comparing.arrays import Array
from trtmatrix.vocabulary import Precision

#: With fewer non-zero values than this, a slice may be small by chance, and its peak is no scale to go by.
CHANNEL_MINIMUM = 8


class Tolerance(NamedTuple):
    #: A share of the element's scale.
    rtol: float
    #: On top of that. It shrinks with a tensor whose largest value is below 1, so a faint output cannot pass as zeros.
    atol: float
    #: The least scale of a slice with too few values, as a share of the tensor's largest value.
    coarse: float

    @property
    def limit(self) -> float:
        """`rtol`, kept above zero so that it can be divided by."""
        return max(self.rtol, 1e-38)


#: From the tightest to the loosest.
DEFAULTS: dict[Precision, Tolerance] = {
    "fp32": Tolerance(1e-3, 1e-5, 0.02),
    "tf32": Tolerance(1e-2, 5e-4, 0.5),
    "fp16": Tolerance(3e-2, 2e-3, 0.5),
    "bf16": Tolerance(1e-1, 1e-2, 0.5),
    "int8": Tolerance(1e-1, 1e-2, 1.0),
}


def loosest(*precisions: Precision) -> Precision:
    return max(precisions, key=list(DEFAULTS).index)


def tolerance_for(precision: Precision, rules: Comparison) -> Tolerance:
    return DEFAULTS[precision]._replace(**rules.model_dump(include={"rtol", "atol"}, exclude_none=True))


def scales(reference: Array, tolerance: Tolerance) -> Array:
    """Return each element's scale, such that it may differ by ``rtol`` times that.

    One scale for the whole tensor would hide zeroed class scores beside pixel coordinates. Which axis holds the
    channels is not known, so each axis is tried: an element's scale is the smallest peak of a slice through it.
    """
    size = np.where(np.isfinite(reference), np.abs(reference), 0.0)
    peak = float(size.max(initial=0.0))
    scale = np.full(reference.shape, peak)
    for axis in range(reference.ndim):
        others = tuple(other for other in range(reference.ndim) if other != axis)
        peaks = size.max(axis=others, keepdims=True, initial=0.0)
        few = np.count_nonzero(size, axis=others, keepdims=True) < CHANNEL_MINIMUM
        scale = np.minimum(scale, np.where(few, np.maximum(peaks, tolerance.coarse * peak), peaks))
    floor = tolerance.atol * (min(peak, 1.0) or 1.0)
    return np.asarray(scale + floor / tolerance.limit)
