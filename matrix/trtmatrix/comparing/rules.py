"""Turns a case's `compare` table into the rules of a comparison."""

from __future__ import annotations

from trtmatrix.catalog.case import Comparison
from trtmatrix.comparing.arrays import Arrays
from trtmatrix.vocabulary import Precision
from trtmatrix.worker.rows import Rules
from trtmatrix.worker.tolerance import Tolerance

#: From the tightest to the loosest. They set the scale of which an error is a fraction. As limits they apply only
#: beside a given `rtol` or `atol`, and where the rounding of a model cannot be simulated.
DEFAULTS: dict[Precision, Tolerance] = {
    "fp32": Tolerance(1e-3, 1e-5, 0.02),
    "tf32": Tolerance(1e-2, 5e-4, 0.5),
    "fp16": Tolerance(3e-2, 2e-3, 0.5),
    "bf16": Tolerance(1e-1, 1e-2, 0.5),
    "int8": Tolerance(1e-1, 1e-2, 1.0),
}


def loosest(*precisions: Precision) -> Precision:
    return max(precisions, key=list(DEFAULTS).index)


def has_fixed_tolerance(given: Comparison) -> bool:
    return given.rtol is not None or given.atol is not None


def rules_for(precision: Precision, given: Comparison) -> Rules:
    own = given.model_dump(include={"rtol", "atol"}, exclude_none=True)
    return Rules(DEFAULTS[precision]._replace(**own, ignores_masks=not own), given.sets, given.counts)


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
