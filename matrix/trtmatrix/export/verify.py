"""The `verify` stage: finds the reference outputs of an ONNX file, and compares them with PyTorch's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trtmatrix.config.case import CaseSpec, CompareOptions
from trtmatrix.enums import Outcome, Precision, Stage
from trtmatrix.export.manifest import ReferenceSource
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, is_exact, widened
from trtmatrix.graph.validate import checker_error
from trtmatrix.reference.comparison import compare, figures, has_fixed_tolerance, rules_for, rules_with, tightened
from trtmatrix.reference.runtimes import ReferenceRun, Runtime, run_reference
from trtmatrix.reference.simulation import Simulation
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker.compare import Difference, compare_samples

#: A float output whose largest value is below this could hardly be told from zeros.
SMALLEST_OUTPUT = 1e-3


class Verification(NamedTuple):
    verdict: Attempt
    #: What targets are compared with.
    expected: list[Arrays] | None = None
    authority: ReferenceSource | None = None
    #: False for a file that no target could be blamed for refusing.
    is_usable: bool = True


def find_reference(model: Path, samples: Sequence[Arrays], spec: CaseSpec, runtimes: Sequence[Runtime]) -> Verification:
    """For a bare graph: take the outputs of the first runtime that can run it."""
    problems = []
    for run in _reference_runs(model, samples, spec, runtimes):
        if run.outputs is not None:
            return Verification(_verdict(Outcome.PASS), run.outputs, run.runtime)
        problems.append(run.problem)
    return Verification(_verdict(Outcome.RAN, message=problems[0] if problems else "no reference runtime could run it"))


def verify_against_torch(
    model: Path,
    samples: Sequence[Arrays],
    eager: list[Arrays],
    spec: CaseSpec,
    precision: Precision,
    runtimes: Sequence[Runtime],
) -> Verification:
    """Blame the exporter only if no runtime gets PyTorch's outputs from the file."""
    disagreeing: list[tuple[ReferenceRun, Difference]] = []
    unable: list[ReferenceRun] = []
    for run in _reference_runs(model, samples, spec, runtimes):
        if run.outputs is None:
            unable.append(run)
        elif (difference := _compare_with_eager(model, samples, run, eager, spec, precision)).problem:
            disagreeing.append((run, difference))
        else:
            notes = [f"{other.runtime} disagrees with PyTorch and {run.runtime}." for other, _ in disagreeing]
            return Verification(_verdict(Outcome.PASS, notes=notes, **figures(difference)), eager, "torch")

    # onnx.reference has gaps and bugs, so it decides alone only if a runtime also failed on the inputs.
    if disagreeing and (disagreeing[0][0].runtime == "onnxruntime" or any(each.failed_on_inputs for each in unable)):
        return _silently_wrong(disagreeing, precision, spec.compare)
    broken = next((each.problem for each in unable if each.runtime == "onnxruntime" and each.failed_on_inputs), "")
    if problem := checker_error(model) or broken:
        return Verification(_verdict(Outcome.FAIL, message=problem), is_usable=False)
    message = unable[0].problem if unable else "no reference runtime could run it"
    if disagreeing:  # It is unclear which is correct, so there is no reference and nobody is blamed.
        notes = ["onnx.reference disagrees with PyTorch, and nothing can confirm it."]
        return Verification(_verdict(Outcome.RAN, message=message, notes=notes))
    return Verification(_verdict(Outcome.RAN, message=message), eager, "torch")


def simulate_case(
    model: Path,
    spec: CaseSpec,
    samples: Sequence[Arrays],
    expected: Sequence[Arrays],
    precision: Precision,
    authority: ReferenceSource | None,
) -> Simulation:
    """Simulate the model's rounding. With a given `rtol` or `atol`, only an overflow is of interest."""
    is_fixed = has_fixed_tolerance(spec.compare)
    if is_fixed and precision != "fp16" and queries.own_precision(queries.load_graph(model)) != "fp16":
        return Simulation(precision)
    from trtmatrix.reference.allowances import simulate

    rules = rules_for(precision, spec.compare)
    found = simulate(model, samples, expected, precision, rules, spec.feedback, is_authored=authority == "author")
    return Simulation(precision, [], found.corrected, found.overflows) if is_fixed else found


def _compare_with_eager(
    model: Path,
    samples: Sequence[Arrays],
    run: ReferenceRun,
    eager: list[Arrays],
    spec: CaseSpec,
    precision: Precision,
) -> Difference:
    """Allow the runtime the file's own rounding noise. That is simulated only if the outputs are not clearly equal."""
    assert run.outputs is not None
    rules = rules_for(precision, spec.compare)
    if has_fixed_tolerance(spec.compare) or run.runtime != "onnxruntime":
        return compare_samples(run.outputs, eager, rules)
    difference = compare_samples(run.outputs, eager, tightened(rules))
    if not difference.problem:
        return difference
    simulation = simulate_case(model, spec, samples, run.outputs, "fp32", "author")
    rules = rules_with(simulation, precision, spec.compare)
    # The allowances are in the order of the runtime's rows, so here PyTorch's outputs are the ones that are compared.
    noisy = compare_samples(eager, run.outputs, rules, simulation.allowances)
    if not noisy.problem:
        return noisy
    fixed = compare_samples(run.outputs, eager, rules)
    return fixed if fixed.problem else difference


def degenerate_output_reason(eager: Sequence[Arrays], other: Arrays, spec: CaseSpec) -> str:
    """Return why these outputs could not expose a wrong engine, or nothing. `other` comes from other inputs."""
    for name in eager[0]:
        values = np.concatenate([widened(outputs[name]).ravel() for outputs in eager])
        if is_exact(eager[0][name]) or not values.size:
            continue
        finite = values[np.isfinite(values)]
        if not finite.size or np.abs(finite).max() < SMALLEST_OUTPUT:
            return f"output '{name}' vanishes: no finite value reaches {SMALLEST_OUTPUT}"
        if values.size > 1 and (values == values[0]).all():
            return f"output '{name}' is constant"
    if not compare([other], eager[:1], spec.precision, spec.compare).problem:
        return "the outputs hardly depend on the inputs"
    return ""


def _silently_wrong(
    reference_runs: list[tuple[ReferenceRun, Difference]], precision: Precision, rules: CompareOptions
) -> Verification:
    (first, difference), *others = reference_runs
    assert first.outputs is not None
    notes = [
        f"{other.runtime} gives yet another result."
        if compare(other.outputs or (), first.outputs, precision, rules).problem
        else f"{other.runtime} agrees with {first.runtime}."
        for other, _ in others
    ] or [f"This rests on {first.runtime} alone."]
    verdict = _verdict(Outcome.FAIL, message=difference.problem, silent=True, notes=notes, **figures(difference))
    return Verification(verdict, first.outputs, first.runtime)


def _reference_runs(
    model: Path, samples: Sequence[Arrays], spec: CaseSpec, runtimes: Sequence[Runtime]
) -> Iterator[ReferenceRun]:
    return (run_reference(runtime, model, samples, spec.feedback) for runtime in runtimes)


def _verdict(outcome: Outcome, **fields: Any) -> Attempt:
    return Attempt(outcome=outcome, stage=Stage.VERIFY, **fields)
