"""What a correct engine may give for each output of a model, at one precision."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from trtmatrix.enums import Precision
from trtmatrix.graph.arrays import Array, Arrays
from trtmatrix.reference.evaluator import Evaluator, NodeError, Value
from trtmatrix.reference.noise import NoisyRuns
from trtmatrix.reference.overflow import Fp16Run
from trtmatrix.reference.simulation import Overflow, Simulation
from trtmatrix.worker import channel, rows
from trtmatrix.worker.compare import compare_samples
from trtmatrix.worker.rows import Rules
from trtmatrix.worker.tolerance import FP16_MAX, Allowance

_NAN_BY_ROUNDING = Overflow("rounding alone can make an output of the model NaN or infinite")


def simulate(
    model: Path,
    samples: Sequence[Arrays],
    expected: Sequence[Arrays],
    precision: Precision,
    rules: Rules,
    feedback: Mapping[str, str],
    *,
    is_authored: bool = False,
) -> Simulation:
    """`is_authored` says that the case's author gave `expected`, so that an infinity in it is intended."""
    simulation = Simulation(precision, [{} for _ in samples], [{} for _ in samples])
    try:
        evaluator = Evaluator(model)
        fed_back: list[dict[str, Value]] = []
        for number, (sample, reference) in enumerate(zip(samples, expected, strict=True)):
            runs = NoisyRuns(evaluator, sample, precision, feedback, fed_back)
            fed_back = runs.fed_back
            allowed = _allowances(runs, rules)
            overflows = dict.fromkeys(runs.non_finite, _NAN_BY_ROUNDING)
            if runs.has_fp16:
                found = _overflows(Fp16Run(evaluator, precision, sample), runs.accurate, allowed, rules)
                overflows |= found
                if not is_authored:
                    simulation.corrected[number] = {name: runs.accurate[name] for name in found}
            reference = reference | simulation.corrected[number]
            simulation.allowances[number] = _for_reference(allowed, runs.accurate, reference, rules)
            simulation.overflows = overflows | simulation.overflows
            if len(simulation.allowances[number]) < len(reference):
                simulation.problem = "running it node by node does not give the reference"
    except NodeError as error:
        simulation.problem = f"no reference runtime can run node '{error.node}' ({error.operator})"
    except MemoryError:
        raise
    except Exception as error:  # A graph that TensorRT takes may break any rule of ONNX, and so any code here.
        simulation.problem = channel.describe(error)
    return simulation


def _allowances(runs: NoisyRuns, rules: Rules) -> dict[str, Allowance]:
    """Return the allowances around the accurate run."""
    accurate = runs.accurate
    ties: dict[str, Array] = dict(runs.non_finite)
    reshaped: set[str] = set()
    for outputs in runs.with_ties_broken():
        outputs = rows.aligned(outputs or {}, accurate, rules)
        for name, values in accurate.items():
            if name not in outputs or outputs[name].shape != values.shape:
                reshaped.add(name)
            elif (changed := _changed(outputs[name], values, runs.limits.get(name))).any():
                ties[name] = ties.get(name, False) | changed
    for group in rules.sets:  # A row that may hold anything could be matched with any other row.
        if not ties.keys().isdisjoint(group) or not reshaped.isdisjoint(group):
            ties |= {name: np.ones(accurate[name].shape, bool) for name in group}
    return {
        name: Allowance(runs.limits.get(name), ties.get(name), name in reshaped)
        for name, values in accurate.items()
        if name in runs.limits or values.dtype.kind in "biu" or not values.size
    }


def _changed(values: Array, accurate: Array, limits: Array | None) -> Array:
    differs = (values != accurate) & ~((values != values) & (accurate != accurate))
    if limits is None:
        return np.asarray(differs)
    with np.errstate(invalid="ignore", over="ignore"):
        # Mod passes on the push of its operand, which is about one allowance and does not indicate a tie.
        return np.asarray(differs & ~(np.abs(values.astype(np.float64) - accurate) <= 2 * limits))


def _overflows(run: Fp16Run, accurate: Arrays, allowed: dict[str, Allowance], rules: Rules) -> dict[str, Overflow]:
    """Return the outputs that an overflow makes wrong. In `allowed`, mark the outputs whose huge values are masks."""
    for name, allowance in allowed.items():
        values = accurate[name]
        if run.computed is None and values.dtype.kind == "f" and (values < -FP16_MAX).any():
            allowed[name] = allowance._replace(saturates=bool((np.abs(values) <= FP16_MAX).any()))
    if run.overflow is None:
        return {}
    difference = compare_samples([run.outputs or {}], [accurate], rules, [allowed])
    return {each.name: run.overflow for each in difference.outputs if each.problem}


def _for_reference(
    allowed: dict[str, Allowance], accurate: Arrays, reference: Arrays, rules: Rules
) -> dict[str, Allowance]:
    """Put the allowances in the reference's order of rows. Leave out any output that is not the reference's."""
    moved = dict(allowed)
    for name, order in rows.row_orders(accurate, reference, rules).items():
        if name in allowed and (limits := allowed[name].limits) is not None:
            valid = rows.valid_rows(name, reference, rules)
            moved[name] = allowed[name]._replace(limits=rows.reordered(limits, valid, order))
    fitting = {name: each for name, each in moved.items() if name in reference}
    difference = compare_samples([accurate], [reference], rules, [fitting])
    return {each.name: fitting[each.name] for each in difference.outputs if each.name in fitting and not each.problem}
