"""Lines up outputs whose rows may come in any order, or are padded to a fixed number."""

from typing import Any, Dict, List, NamedTuple, Sequence

import numpy as np

from .tensors import is_exact
from .tolerance import Scales, Tolerance


class Rules(NamedTuple):
    tolerance: Tolerance
    #: Groups of outputs whose rows belong together and may come in any order.
    sets: Sequence[Sequence[str]]
    #: For padded outputs: the output that says how many rows of each image are valid.
    counts: Dict[str, str]


def valid_rows(name: str, expected: Dict[str, Any], rules: Rules) -> Any:
    """Return a mask over an output's rows: one axis, or two for a padded output."""
    if name not in rules.counts:
        return np.ones(len(expected[name]), dtype=bool)
    return np.arange(expected[name].shape[1]) < expected[rules.counts[name]].reshape(-1, 1)


def row_orders(actual: Dict[str, Any], expected: Dict[str, Any], rules: Rules) -> Dict[str, Any]:
    """For each unordered output, return which valid actual row goes with each valid expected row."""
    orders = {}
    for group in rules.sets:
        if all(name in actual and actual[name].shape == expected[name].shape for name in group):
            valid = valid_rows(group[0], expected, rules)
            images = np.nonzero(valid)[0] if valid.ndim == 2 else np.zeros(len(valid))
            found, wanted = ([arrays[name][valid] for name in group] for arrays in (actual, expected))
            orders.update(dict.fromkeys(group, _match(found, wanted, images, rules.tolerance)))
    return orders


def reordered(array: Any, valid: Any, order: Any) -> Any:
    result = array.copy()
    result[valid] = array[valid][order]
    return result


def aligned(actual: Dict[str, Any], expected: Dict[str, Any], rules: Rules) -> Dict[str, Any]:
    """Return `actual` with its rows in the order of `expected`, and with the padding of `expected`."""
    result = dict(actual)
    for name, order in row_orders(actual, expected, rules).items():
        result[name] = reordered(actual[name], valid_rows(name, expected, rules), order)
    for name in rules.counts:
        if name in actual and actual[name].shape == expected[name].shape:
            padding = ~valid_rows(name, expected, rules)
            result[name] = result[name].astype(np.result_type(result[name], expected[name]))
            result[name][padding] = expected[name][padding]
    return result


def _match(actual: List[Any], expected: List[Any], images: Any, tolerance: Tolerance) -> Any:
    """Give each expected row the nearest actual row of its image that is still free."""
    count = len(expected[0])
    order = np.arange(count)
    if not any(each.size for each in expected):
        return order

    def table(arrays: List[Any]) -> Any:
        return np.concatenate([array.astype(np.float64).reshape(count, -1) for array in arrays], axis=1)

    found, wanted = table(actual), table(expected)
    units = table([_units(each, tolerance) for each in expected])
    free = np.ones(count, dtype=bool)
    for row in range(count):
        candidates = np.flatnonzero(free & (images == images[row]))
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            distances = np.abs(found[candidates] - wanted[row]) / units[row]
        alike = (found[candidates] == wanted[row]) | (np.isnan(found[candidates]) & np.isnan(wanted[row]))
        distances = np.where(alike, 0.0, np.where(np.isnan(distances), np.inf, distances))
        order[row] = candidates[np.argmin(distances.max(axis=1))]
        free[order[row]] = False
    return order


def _units(rows: Any, tolerance: Tolerance) -> Any:
    """A difference of one in an integer outweighs any difference that floats are allowed."""
    if is_exact(rows) or not rows.size:
        return np.ones(rows.shape)
    scales = Scales(rows, tolerance)
    return scales.of(rows.astype(np.float64), scales.peaks)
