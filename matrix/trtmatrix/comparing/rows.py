"""Lines up outputs whose rows may come in any order, or are padded to a fixed number."""

from __future__ import annotations

import numpy as np

from trtmatrix.catalog.case import Comparison
from trtmatrix.comparing.arrays import Array, Arrays, is_exact, widened
from trtmatrix.comparing.tolerance import Tolerance, scales


def aligned(actual: Arrays, expected: Arrays, rules: Comparison, tolerance: Tolerance) -> tuple[Arrays, Arrays]:
    """Return both without padding, and with `actual`'s rows in `expected`'s order. Their shapes must be equal."""
    actual, expected = dict(actual), dict(expected)
    images: dict[str, Array] = {}
    for name, counter in rules.counts.items():
        valid = np.arange(expected[name].shape[1]) < expected[counter].reshape(-1, 1)
        actual[name], expected[name], images[name] = actual[name][valid], expected[name][valid], np.nonzero(valid)[0]
    for group in rules.sets:
        order = _match(
            [actual[name] for name in group], [expected[name] for name in group], images.get(group[0]), tolerance
        )
        actual |= {name: actual[name][order] for name in group}
    return actual, expected


def check_rules(expected: Arrays, rules: Comparison) -> None:
    """Raise ValueError if the rules do not fit the outputs."""
    for name in (*rules.counts, *rules.counts.values(), *(name for group in rules.sets for name in group)):
        if name not in expected:
            raise ValueError(f"`compare` names '{name}', and the outputs are {', '.join(expected)}")
    for name, counter in rules.counts.items():
        if expected[name].ndim < 2 or expected[counter].size != len(expected[name]):
            raise ValueError(
                f"`compare.counts` needs '{name}' as [batch, rows, ...] and one '{counter}' for each image"
            )
    for group in rules.sets:
        rows = {(expected[name].shape[: 2 if name in rules.counts else 1], rules.counts.get(name)) for name in group}
        if len(rows) != 1 or any(expected[name].ndim == 0 for name in group):
            raise ValueError(f"`compare.sets` needs the same rows in each of {', '.join(group)}")


def _match(actual: list[Array], expected: list[Array], images: Array | None, tolerance: Tolerance) -> Array:
    """Give each expected row the nearest actual row of its image that is still free."""
    count = len(expected[0])
    order = np.zeros(count, dtype=np.int64)
    if count == 0:
        return order

    def table(arrays: list[Array]) -> Array:
        return np.concatenate([widened(array).reshape(count, -1) for array in arrays], axis=1)

    found, wanted = table(actual), table(expected)
    # A difference of one in an integer outweighs any difference that floats are allowed.
    units = table([np.ones(each.shape) if is_exact(each) else scales(widened(each), tolerance) for each in expected])
    free = np.ones(count, dtype=bool)
    for row in range(count):
        candidates = np.flatnonzero(free if images is None else free & (images == images[row]))
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            distances = np.abs(found[candidates] - wanted[row]) / units[row]
        alike = (found[candidates] == wanted[row]) | (np.isnan(found[candidates]) & np.isnan(wanted[row]))
        distances = np.where(alike, 0.0, np.nan_to_num(distances, nan=np.inf))
        order[row] = candidates[np.argmin(distances.max(axis=1, initial=0.0))]
        free[order[row]] = False
    return order
