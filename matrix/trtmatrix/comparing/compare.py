"""Compares outputs with a reference, element by element."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from trtmatrix.catalog.case import Comparison
from trtmatrix.comparing.arrays import Array, Arrays, is_exact, widened
from trtmatrix.comparing.rows import aligned
from trtmatrix.comparing.tolerance import Tolerance, scales, tolerance_for
from trtmatrix.vocabulary import Precision
from trtmatrix.worker.tensors import POISON


class Difference(NamedTuple):
    #: The worst mismatch, in words. Empty if the outputs match.
    problem: str = ""
    #: The largest difference as a share of its scale. None where shapes differ or nothing finite can be said.
    error: float | None = 0.0
    max_abs: float | None = 0.0
    tolerance: float | None = None

    def figures(self) -> dict[str, Any]:
        """Return the fields that an `Attempt` records."""
        return {"error": _short(self.error), "max_abs": _short(self.max_abs), "tolerance": self.tolerance}


def compare(
    actual: Iterable[Arrays], expected: Iterable[Arrays], precision: Precision, rules: Comparison
) -> Difference:
    """Compare the outputs of each sample."""
    tolerance = tolerance_for(precision, rules)
    found = [
        each._replace(problem=f"{each.problem}, in sample {number}") if each.problem and number > 1 else each
        for number, (outputs, reference) in enumerate(zip(actual, expected, strict=True), 1)
        for each in _compare_sample(outputs, reference, rules, tolerance)
    ]
    failures = [each for each in found if each.problem] or found or [Difference()]
    worst = max(failures, key=lambda each: np.inf if each.error is None else each.error)
    largest = None if worst.max_abs is None else max(each.max_abs or 0.0 for each in failures)
    return Difference(worst.problem, worst.error, largest, tolerance.rtol)


def _compare_sample(actual: Arrays, expected: Arrays, rules: Comparison, tolerance: Tolerance) -> Iterator[Difference]:
    for name, reference in expected.items():
        problem = _structural_problem(actual.get(name), reference)
        if problem:
            yield Difference(f"output '{name}' {problem}", None, None)
            return
    actual, expected = aligned(actual, expected, rules, tolerance)
    for name, reference in expected.items():
        if reference.size:
            each = _compare_values(actual[name], reference, tolerance)
            yield each._replace(problem=f"output '{name}' {each.problem}") if each.problem else each


def _structural_problem(actual: Array | None, reference: Array) -> str:
    if actual is None:
        return "is missing"
    if actual.shape != reference.shape:
        return f"has shape {list(actual.shape)}, expected {list(reference.shape)}"
    if is_exact(actual) != is_exact(reference):
        return f"has type {actual.dtype}, expected {reference.dtype}"
    return ""


def _compare_values(actual: Array, reference: Array, tolerance: Tolerance) -> Difference:
    # Looked at as bytes, because a boolean that was never written would otherwise read as true.
    as_bytes = np.ascontiguousarray(actual).reshape(-1).view(np.uint8).reshape(*actual.shape, actual.itemsize)
    unwritten = (as_bytes == POISON).all(axis=-1)
    found, wanted = widened(actual), widened(reference)
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        alike = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
        distance = np.where(alike, 0.0, np.abs(found - wanted))
        if is_exact(reference):
            # Not as floats, which cannot tell large 64-bit integers apart.
            wrong = actual.astype(np.int64) != reference.astype(np.int64)
            wrong = wrong | (unwritten & (actual.dtype == np.bool_))
            errors = distance / max(float(np.abs(wanted).max()), 1.0)
        else:
            errors = np.nan_to_num(
                np.where(alike, 0.0, distance / scales(wanted, tolerance)), nan=np.inf, posinf=np.inf
            )
            wrong = errors > tolerance.limit
    count = f"{np.count_nonzero(wrong)} of {wrong.size} values"
    if not wrong.any():
        return Difference("", float(errors.max()), float(distance.max()))
    if unwritten[wrong].all():
        return Difference(f"was never written ({count})", None, None)
    place = np.unravel_index(np.argmax(np.where(wrong, errors, -1.0)), wrong.shape)
    example = f"at {[int(index) for index in place]} it is {found[place]:.6g}, expected {wanted[place]:.6g}"
    if not np.isfinite(errors[place]):
        return Difference(f"differs in NaN or infinity: {example} ({count} differ)", None, None)
    size = "" if is_exact(reference) else f" by {100 * errors[place]:.3g}%"
    return Difference(f"is wrong{size}: {example} ({count} differ)", float(errors[place]), float(distance.max()))


def _short(value: float | None) -> float | None:
    return None if value is None or not np.isfinite(value) else float(f"{value:.3g}")
