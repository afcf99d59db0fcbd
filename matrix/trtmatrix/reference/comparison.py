"""Turns a comparison of outputs into a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from trtmatrix.config.case import CompareOptions
from trtmatrix.enums import Outcome, Precision, Reason, Stage
from trtmatrix.graph.arrays import Arrays
from trtmatrix.reference.simulation import Simulation
from trtmatrix.verdict.attempt import Attempt, OutputFigures
from trtmatrix.worker.compare import Difference, OutputDifference, compare_samples
from trtmatrix.worker.rows import Rules
from trtmatrix.worker.tolerance import Tolerance


def compare(
    actual: Iterable[Arrays], expected: Iterable[Arrays], precision: Precision, given: CompareOptions
) -> Difference:
    """Compare the outputs of each sample with the fixed tolerance."""
    return compare_samples(actual, expected, rules_for(precision, given))


def rules_with(simulation: Simulation, declared: Precision, given: CompareOptions) -> Rules:
    """`declared` is the looser of the precision that was asked for and the graph's own.

    It sets the scale of errors, so that an expectation's band holds for a release that uses TF32 and one that does not.
    """
    if simulation.is_whole:
        return rules_for(declared, given)
    rules = rules_for(loosest(declared, simulation.precision), given)
    if not simulation.problem:
        return rules
    # A wide minimum scale would hide zeroed scores among a few detections.
    return rules._replace(tolerance=rules.tolerance._replace(coarse=DEFAULTS["fp32"].coarse))


def judge_outputs(
    actual: Sequence[Arrays], expected: Sequence[Arrays], simulation: Simulation, rules: Rules
) -> Attempt:
    """Return `pass`, `fail`, or `ran` if a wrong engine could have passed too."""
    difference = compare_samples(actual, simulation.references(expected), rules, simulation.allowances)
    # An output that is wrong without an overflow is the engine's fault, whatever happened to the others.
    wrong = [each for each in difference.outputs if each.problem]
    engine_faults = Difference([each for each in wrong if each.name not in simulation.overflows])
    reported = engine_faults if engine_faults.outputs else difference
    fields = figures(reported) | {"outputs": tuple(map(_output_figures, difference.outputs))}
    precision, notes = simulation.precision.upper(), []
    if simulation.problem:
        notes.append(f"Fixed tolerances apply, since rounding could not be simulated: {simulation.problem}.")
    if engine_faults.outputs:
        fields |= {"outcome": Outcome.FAIL, "message": engine_faults.problem, "silent": True}
    elif wrong:
        overflow = simulation.overflows[difference.worst.name]
        fields |= {"outcome": Outcome.FAIL, "reason": Reason.OVERFLOW, "silent": True}
        fields |= {"message": f"{overflow.sentence}; {difference.problem}"}
        fields |= {"node": overflow.node, "operator": overflow.operator}
        notes.append("This is a fault of the model at this precision, and not of TensorRT.")
    elif difference.doubt:
        message = f"the model is too sensitive to check in {precision}: {difference.doubt}"
        fields |= {"outcome": Outcome.RAN, "reason": Reason.TOO_SENSITIVE, "message": message}
    else:
        fields |= {"outcome": Outcome.PASS}
    if not wrong:
        notes += [f"This engine avoids it, but {sentence}." for sentence in simulation.warnings]
    return Attempt(stage=Stage.COMPARE, notes=tuple(notes), **fields)


def figures(difference: Difference) -> dict[str, Any]:
    """Return the figures of the worst output, as an `Attempt` records them."""
    worst = difference.worst
    counted = [each for each in difference.outputs if bool(each.problem) == bool(worst.problem)]
    largest = None if worst.max_abs is None else max((each.max_abs or 0.0 for each in counted), default=0.0)
    return {"error": _short(worst.error), "tolerance": _short(worst.tolerance), "max_abs": _short(largest)}


def _output_figures(output: OutputDifference) -> OutputFigures:
    return OutputFigures(
        name=output.name,
        outcome=Outcome.FAIL if output.problem else Outcome.RAN if output.doubt else Outcome.PASS,
        message=output.problem or output.doubt,
        wrong=output.wrong,
        **{name: _short(getattr(output, name)) for name in ("error", "tolerance", "max_abs", "allowance_used")},
    )


def _short(value: float | None) -> Any:
    return None if value is None or not math.isfinite(value) else float(f"{value:.3g}")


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


def has_fixed_tolerance(given: CompareOptions) -> bool:
    return given.rtol is not None or given.atol is not None


def rules_for(precision: Precision, given: CompareOptions) -> Rules:
    own = given.model_dump(include={"rtol", "atol"}, exclude_none=True)
    return Rules(DEFAULTS[precision]._replace(**own, ignores_masks=not own), given.sets, given.counts)


def tightened(rules: Rules) -> Rules:
    """Outputs that match by these rules are so close that no simulation of their rounding is needed."""
    rtol, atol = (0.01 * each for each in rules.tolerance[:2])
    return rules._replace(tolerance=rules.tolerance._replace(rtol=rtol, atol=atol))


def check_rules(expected: Arrays, rules: CompareOptions) -> None:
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
