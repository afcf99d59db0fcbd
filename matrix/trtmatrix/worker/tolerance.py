"""How far an element may differ from its reference, and whether such a limit can detect a wrong engine at all."""

from typing import Any, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

FP16_MAX = 65504.0
#: With fewer non-zero values than this, a slice may be small by chance, and its peak is not a reliable scale.
CHANNEL_MINIMUM = 8
#: A mask is at least this large, and 32 times as large as any ordinary value beside it.
SMALLEST_MASK = 4096.0

_MASK_GAP_BITS = 5
_CHUNK = 1 << 14


class Tolerance(NamedTuple):
    """Defines each element's scale. Errors are reported as a fraction of it, and a fixed tolerance is one too."""

    #: A fraction of the element's scale.
    rtol: float
    #: Added to that. It is scaled down for a tensor whose largest value is below 1, so that zeros cannot pass for it.
    atol: float
    #: The minimum scale of a slice with too few values, as a fraction of the tensor's largest value.
    coarse: float
    #: Whether masks such as -1e9 are left out of the scale of other values.
    ignores_masks: bool = True

    @property
    def limit(self) -> float:
        """`rtol`, kept above zero so that it can be divided by."""
        return max(self.rtol, 1e-38)


class Allowance(NamedTuple):
    """What rounding can do to one output of a correct engine."""

    #: For each element, the largest difference from the reference. None if the output must be equal.
    limits: Optional[Any] = None
    #: True for each element that a near tie decides, and that may therefore have any finite value.
    ties: Optional[Any] = None
    #: Whether a near tie decides the output's shape.
    any_shape: bool = False
    #: Whether values below the range of FP16 are masks, which may become any large negative number or -inf.
    saturates: bool = False


def chunks(arrays: Sequence[Any], types: Sequence[Any]) -> Iterator[Tuple[Any, ...]]:
    """Yield short flat chunks of arrays that broadcast together, in the given types. No whole array is copied."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for pieces in np.nditer(arrays, flags, op_dtypes=types, order="C", casting="unsafe", buffersize=_CHUNK):
        yield (pieces,) if len(arrays) == 1 else pieces


def mask_threshold(reference: Any) -> float:
    """Return the magnitude from which values are masks, or infinity if the tensor has none."""
    exponents = set()
    for (values,) in chunks([reference], [np.float64]):
        found = np.frexp(values[np.isfinite(values) & (values != 0)])[1]
        exponents.update((np.flatnonzero(np.bincount(found + 1100)) - 1100).tolist())
    ordered = sorted(exponents)
    for below, above in zip(ordered, ordered[1:]):
        if above - below > _MASK_GAP_BITS and 2.0 ** (above - 1) >= SMALLEST_MASK:
            return float(2.0 ** (above - 1))
    return np.inf


class Scales:
    """The scale of each element of a reference.

    One scale for the whole tensor would hide zeroed class scores beside pixel coordinates. Which axis holds the
    channels is not known, so each axis is tried: an element's scale is the smallest peak of a slice through it.
    """

    def __init__(self, reference: Any, tolerance: Tolerance) -> None:
        has_masks = tolerance.ignores_masks and reference.dtype.kind != "c"
        self._masks = mask_threshold(reference) if has_masks else np.inf
        is_plain = reference.dtype.kind in "fc"
        size = np.atleast_1d(np.abs(reference if is_plain else reference.astype(np.float32)))
        with np.errstate(invalid="ignore", over="ignore"):
            size[~(size < self._masks)] = 0
        peak = float(size.max())
        self._floor = tolerance.atol * (min(peak, 1.0) or 1.0) / tolerance.limit
        self._coarse = tolerance.coarse * peak
        #: The peaks of the slices along each axis. They broadcast against the reference.
        self.peaks: List[Any] = [np.asarray(peak)]
        self._is_flat = size.size == max(size.shape)  # Each element is a slice of its own.
        for axis in () if self._is_flat else range(size.ndim):
            others = tuple(other for other in range(size.ndim) if other != axis)
            peaks = size.max(axis=others, keepdims=True)
            few: Any = size.size // size.shape[axis] < CHANNEL_MINIMUM
            if not few:
                few = (size != 0).sum(axis=others, keepdims=True, dtype=np.uint32) < CHANNEL_MINIMUM
            self.peaks.append(np.maximum(peaks, self._coarse, out=peaks, where=few))

    def of(self, values: Any, peaks: Sequence[Any]) -> Any:
        """Return the scales of some of the reference's values, given the matching parts of `self.peaks`."""
        size = np.where(np.isfinite(values), np.abs(values), 0.0)
        scale = np.maximum(size, self._coarse) if self._is_flat else peaks[0]
        for each in peaks:
            scale = np.minimum(scale, each)
        return np.where(size >= self._masks, size, scale) + self._floor


def passing_wrong_output(reference: Any, limits: Any, ties: Any) -> str:
    """Return which plainly wrong output would pass: zeros, a constant or shuffled values. Empty if none would."""
    masks = mask_threshold(reference)
    lowest, highest, at_least, at_most = np.inf, -np.inf, -np.inf, np.inf
    for values, limit, tied in chunks([reference, limits, ties], [np.float64, np.float64, np.bool_]):
        with np.errstate(invalid="ignore"):
            ordinary = np.abs(values) < masks
        checked = ordinary & ~tied
        if ordinary.any():
            lowest, highest = min(lowest, values[ordinary].min()), max(highest, values[ordinary].max())
        if checked.any():
            at_least = max(at_least, (values[checked] - limit[checked]).max())
            at_most = min(at_most, (values[checked] + limit[checked]).min())
    if lowest > highest or lowest == highest == 0:  # A wrong output that equals the reference is not wrong.
        return ""
    if at_least <= 0 <= at_most:
        return "zeros"
    if lowest == highest:
        return ""
    if at_least <= at_most:
        return "a constant"
    shifts = {1, reference.size // 3 + 1, reference.size // 2 + 1}
    return "shuffled values" if all(_passes_rotated(reference, limits, shift) for shift in shifts) else ""


def _passes_rotated(reference: Any, limits: Any, shift: int) -> bool:
    values, limit = reference.reshape(-1), np.broadcast_to(limits, reference.shape).reshape(-1)
    rest = values.size - shift
    parts = [(values[:rest], values[shift:], limit[shift:]), (values[rest:], values[:shift], limit[:shift])]
    with np.errstate(invalid="ignore"):
        return all(
            (np.abs(moved - wanted) <= allowed).all()
            for part in parts
            for moved, wanted, allowed in chunks(part, [np.float64] * 3)
        )
