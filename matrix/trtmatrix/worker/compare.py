"""Compares outputs with a reference, element by element.

It lives in the worker's package so that a reproducer ships the same code that gave the verdict.
"""

import itertools
from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from .rows import Rules, aligned
from .tensors import POISON, is_exact
from .tolerance import FP16_MAX, SMALLEST_MASK, Allowance, Scales, Tolerance, chunks, passing_wrong_output


class OutputDifference(NamedTuple):
    """How one output of one sample compares."""

    name: str
    sample: int
    #: The mismatch, in words that follow the output's name. Empty if there is none.
    problem: str = ""
    #: Why a match would prove nothing, worded in the same way. Empty if the output could be checked.
    doubt: str = ""
    #: The largest difference as a fraction of its scale, and the fraction that was allowed for that element.
    error: Optional[float] = None
    tolerance: Optional[float] = None
    max_abs: Optional[float] = None
    #: The largest difference as a fraction of what its element was allowed. Above 1 it is a mismatch.
    allowance_used: Optional[float] = None
    #: How many values are beyond their limit.
    wrong: int = 0


class Difference(NamedTuple):
    #: For each output, the sample in which it did worst.
    outputs: List[OutputDifference]

    @property
    def worst(self) -> OutputDifference:
        return max(self.outputs, key=_severity, default=OutputDifference("", 1, error=0.0, max_abs=0.0))

    @property
    def problem(self) -> str:
        """The worst mismatch, in words. Empty if there is none."""
        worst = self.worst
        place = f", in sample {worst.sample}" if worst.sample > 1 else ""
        return f"output '{worst.name}' {worst.problem}{place}" if worst.problem else ""

    @property
    def doubt(self) -> str:
        """Why an output could not be checked. Empty if every output could."""
        return next((f"output '{each.name}' {each.doubt}" for each in self.outputs if each.doubt), "")


def compare_samples(
    actual: Iterable[Dict[str, Any]],
    expected: Iterable[Dict[str, Any]],
    rules: Rules,
    allowances: Sequence[Dict[str, Allowance]] = (),
) -> Difference:
    """Compare the outputs of each sample. An output with no allowance is compared with the fixed tolerance."""
    by_name: Dict[str, List[OutputDifference]] = {}
    samples = zip(actual, expected, allowances or itertools.repeat({}))
    for number, (outputs, references, allowed) in enumerate(samples, 1):
        outputs = aligned(outputs, references, rules)
        for name, reference in references.items():
            found = _compare_output(outputs.get(name), reference, rules.tolerance, allowed.get(name))
            by_name.setdefault(name, []).append(OutputDifference(name, number, **found))
    return Difference([_over_samples(each) for each in by_name.values()])


def _severity(each: OutputDifference) -> Tuple[bool, float]:
    unmeasured = np.inf if each.problem else -1.0
    return bool(each.problem), unmeasured if each.error is None else each.error


def _over_samples(samples: List[OutputDifference]) -> OutputDifference:
    """Return the worst sample. The output counts as checked if any one sample could check it."""
    worst = max(samples, key=_severity)
    is_checked = worst.problem or not all(each.doubt for each in samples)
    return worst._replace(doubt="") if is_checked else worst


def _compare_output(
    actual: Any, reference: Any, tolerance: Tolerance, allowance: Optional[Allowance]
) -> Dict[str, Any]:
    if actual is None:
        return {"problem": "is missing"}
    if actual.shape != reference.shape:
        if allowance is not None and allowance.any_shape and actual.ndim == reference.ndim:
            return {"doubt": "has a shape that depends on a near tie"}
        return {"problem": f"has shape {list(actual.shape)}, expected {list(reference.shape)}"}
    if is_exact(actual) != is_exact(reference):
        return {"problem": f"has type {actual.dtype}, expected {reference.dtype}"}
    if not reference.size:
        return {"error": 0.0, "max_abs": 0.0}
    scan = _Scan(actual, reference, tolerance, allowance)
    found = scan.figures()
    if allowance is not None and not scan.wrong and (allowance.limits is not None or scan.tied):
        fake = passing_wrong_output(reference, scan.limits, scan.ties if scan.tied else False)
        if fake:
            found["doubt"] = "depends on a near tie" if scan.tied else "would also pass with " + fake
    return found


class _Element(NamedTuple):
    is_wrong: bool
    error: float
    tolerance: float
    position: int
    found: Any
    wanted: Any


class _Scan:
    """One pass over an output, a chunk at a time."""

    def __init__(self, actual: Any, reference: Any, tolerance: Tolerance, allowance: Optional[Allowance]) -> None:
        self._shape, self._is_exact, self._is_bool = reference.shape, is_exact(reference), actual.dtype == np.bool_
        self._fixed = None if allowance is not None or self._is_exact else tolerance.limit
        allowance = allowance or Allowance()
        self._saturates = allowance.saturates
        self.limits = 0.0 if allowance.limits is None else allowance.limits
        self.ties = allowance.any_shape or (False if allowance.ties is None else allowance.ties)
        #: How many values are wrong, how many of those were never written, and how many differ only by a near tie.
        self.wrong = self._unwritten = self.tied = 0
        self._max_abs = self._used = 0.0
        self._worst = _Element(False, -1.0, 0.0, 0, 0, 0)
        if self._is_bool:  # As bytes, because a boolean that was never written would otherwise read as true.
            actual = actual.view(np.uint8)
        # Not as floats, which cannot tell large 64-bit integers apart.
        kind: Any = np.int64 if self._is_exact else np.complex128 if reference.dtype.kind == "c" else np.float64
        self._poison = np.frombuffer(bytes([POISON]) * actual.itemsize, actual.dtype).astype(kind)[0]
        self._scales = None if self._is_exact else Scales(reference, tolerance)
        peaks = self._scales.peaks if self._scales else [_largest(reference)]
        arrays = [actual, reference, self.limits, self.ties, *peaks]
        start = 0
        with np.errstate(all="ignore"):
            for pieces in chunks(arrays, [kind, kind, np.float64, np.bool_] + [np.float64] * len(peaks)):
                self._add(start, *pieces)
                start += len(pieces[0])

    def _add(self, start: int, found: Any, wanted: Any, limit: Any, tied: Any, *peaks: Any) -> None:
        unwritten = found == self._poison
        if self._is_bool:
            found = np.where(unwritten, found, found != 0)
        alike = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
        if self._saturates:
            alike |= (wanted < -FP16_MAX) & (found <= -SMALLEST_MASK)
        gap = np.maximum(np.abs(found - wanted.astype(np.float64)), 1) if self._is_exact else np.abs(found - wanted)
        distance = np.where(alike, 0.0, np.where(np.isnan(gap), np.inf, gap))
        scale = self._scales.of(wanted, peaks) if self._scales else peaks[0]
        limit = limit if self._fixed is None else self._fixed * scale
        wrong = (distance > limit) | np.isinf(distance)
        excused = wrong & tied & np.isfinite(found) & ~unwritten
        wrong, distance = wrong & ~excused, np.where(excused, 0.0, distance)
        errors = np.where(distance == 0, 0.0, distance / scale)
        self.wrong += int(wrong.sum())
        self.tied += int(excused.sum())
        self._unwritten += int((wrong & unwritten).sum())
        self._max_abs = max(self._max_abs, float(distance.max()))
        self._used = max(self._used, float(np.where(distance == 0, 0.0, distance / limit).max()))
        at = int(np.argmax(np.where(wrong, errors, -1.0) if wrong.any() else errors))
        element = _Element(
            bool(wrong[at]), float(errors[at]), float(limit[at] / scale[at]), start + at, found[at], wanted[at]
        )
        self._worst = max(self._worst, element, key=lambda each: each[:2])

    def figures(self) -> Dict[str, Any]:
        worst, count = self._worst, f"{self.wrong} of {int(np.prod(self._shape))} values"
        figures = {"error": worst.error, "tolerance": worst.tolerance, "max_abs": self._max_abs}
        figures.update(allowance_used=self._used, wrong=self.wrong)
        if not self.wrong:
            return figures
        if self._unwritten == self.wrong:
            return {"problem": f"was never written ({count})", "wrong": self.wrong}
        place = [int(index) for index in np.unravel_index(worst.position, self._shape or (1,))][: len(self._shape)]
        example = f"at {place} it is {worst.found:.6g}, expected {worst.wanted:.6g} ({count} differ)"
        if not np.isfinite(worst.found) or not np.isfinite(worst.wanted):
            return {"problem": "differs in NaN or infinity: " + example, "wrong": self.wrong}
        size = "" if self._is_exact else f" by {100 * worst.error:.3g}%"
        return dict(figures, problem=f"is wrong{size}: {example}")


def _largest(integers: Any) -> float:
    return max(1.0, *(float(np.abs(values).max()) for (values,) in chunks([integers], [np.float64])))
