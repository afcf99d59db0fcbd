"""The `verify` stage: decides what an ONNX file means, and whether that is what PyTorch computed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from trtmatrix.catalog.case import Comparison, Form
from trtmatrix.comparing.arrays import Arrays, is_exact, widened
from trtmatrix.comparing.compare import compare, figures, rules_with
from trtmatrix.comparing.rules import has_fixed_tolerance, rules_for
from trtmatrix.comparing.simulation import Simulation
from trtmatrix.exporting import graphs
from trtmatrix.exporting.export import Authority
from trtmatrix.exporting.reference import Opinion, Runtime, ask
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.vocabulary import Outcome, Precision, Stage
from trtmatrix.worker import channel
from trtmatrix.worker.compare import Difference, compare_samples

#: A float output whose largest value is below this could hardly be told from zeros.
FAINTEST_OUTPUT = 1e-3
#: A file that is this much closer to PyTorch than the fixed tolerance needs no simulation of its rounding.
_PLAINLY_EQUAL = 0.01


class Verification(NamedTuple):
    verdict: Attempt
    #: What targets are held against.
    expected: list[Arrays] | None = None
    authority: Authority | None = None
    #: False for a file that no target could be blamed for refusing.
    is_usable: bool = True


def find_reference(model: Path, samples: Sequence[Arrays], form: Form, runtimes: Sequence[Runtime]) -> Verification:
    """For a bare graph: take the word of the first runtime that can run it."""
    problems = []
    for opinion in _opinions(model, samples, form, runtimes):
        if opinion.outputs is not None:
            return Verification(_verdict(Outcome.PASS), opinion.outputs, opinion.runtime)
        problems.append(opinion.problem)
    return Verification(_verdict(Outcome.RAN, message=problems[0] if problems else "no reference runtime could run it"))


def verify_against_torch(
    model: Path,
    samples: Sequence[Arrays],
    eager: list[Arrays],
    form: Form,
    precision: Precision,
    runtimes: Sequence[Runtime],
) -> Verification:
    """Blame the exporter only if no runtime finds in the file what PyTorch computed."""
    dissenting: list[tuple[Opinion, Difference]] = []
    unable: list[Opinion] = []
    for opinion in _opinions(model, samples, form, runtimes):
        if opinion.outputs is None:
            unable.append(opinion)
        elif (difference := _against_eager(model, samples, opinion, eager, form, precision)).problem:
            dissenting.append((opinion, difference))
        else:
            notes = [f"{other.runtime} disagrees with PyTorch and {opinion.runtime}." for other, _ in dissenting]
            return Verification(_verdict(Outcome.PASS, notes=notes, **figures(difference)), eager, "torch")

    # The second runtime stands in for the first only on its own merits: it has gaps and bugs of its own.
    if dissenting and (dissenting[0][0].runtime == "onnxruntime" or any(each.failed_on_inputs for each in unable)):
        return _silently_wrong(dissenting, precision, form.compare)
    broken = next((each.problem for each in unable if each.runtime == "onnxruntime" and each.failed_on_inputs), "")
    if problem := invalidity(model) or broken:
        return Verification(_verdict(Outcome.FAIL, message=problem), is_usable=False)
    message = unable[0].problem if unable else "no reference runtime could run it"
    if dissenting:  # In doubt, neither the exporter nor a target is held to anything.
        notes = ["onnx.reference disagrees with PyTorch, and nothing can confirm it."]
        return Verification(_verdict(Outcome.RAN, message=message, notes=notes))
    return Verification(_verdict(Outcome.RAN, message=message), eager, "torch")


def simulate_form(
    model: Path,
    form: Form,
    samples: Sequence[Arrays],
    expected: Sequence[Arrays],
    precision: Precision,
    authority: Authority | None,
) -> Simulation:
    """Simulate the model's rounding. With a given `rtol` or `atol`, only an overflow is of interest."""
    is_fixed = has_fixed_tolerance(form.compare)
    if is_fixed and precision != "fp16" and graphs.own_precision(graphs.load_graph(model)) != "fp16":
        return Simulation(precision)
    from trtmatrix.reference.allowances import simulate  # onnx-ir is slow to import.

    rules = rules_for(precision, form.compare)
    found = simulate(model, samples, expected, precision, rules, form.feedback, is_authors=authority == "author")
    return Simulation(precision, [], found.corrected, found.overflows) if is_fixed else found


def _against_eager(
    model: Path, samples: Sequence[Arrays], opinion: Opinion, eager: list[Arrays], form: Form, precision: Precision
) -> Difference:
    """Allow the runtime the file's own rounding noise. That is simulated only if the outputs are not plainly equal."""
    assert opinion.outputs is not None
    rules = rules_for(precision, form.compare)
    if has_fixed_tolerance(form.compare) or opinion.runtime != "onnxruntime":
        return compare_samples(opinion.outputs, eager, rules)
    rtol, atol = (_PLAINLY_EQUAL * each for each in rules.tolerance[:2])
    tight = rules._replace(tolerance=rules.tolerance._replace(rtol=rtol, atol=atol))
    difference = compare_samples(opinion.outputs, eager, tight)
    if not difference.problem:
        return difference
    simulation = simulate_form(model, form, samples, opinion.outputs, "fp32", "author")
    rules = rules_with(simulation, precision, form.compare)
    # The allowances are in the order of the runtime's rows, so here PyTorch's outputs are the ones that are compared.
    noisy = compare_samples(eager, opinion.outputs, rules, simulation.allowances)
    if not noisy.problem:
        return noisy
    fixed = compare_samples(opinion.outputs, eager, rules)
    return fixed if fixed.problem else difference


def invalidity(model: Path) -> str:
    """Return why the file breaks ONNX's rules, or nothing. Being newer than the installed onnx is no breach."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return "" if "ir_version" in str(error) else f"the file is not valid ONNX: {channel.describe(error)}"
    return ""


def weakness(eager: Sequence[Arrays], other: Arrays, form: Form) -> str:
    """Return why these outputs could not expose a wrong engine, or nothing. `other` comes from other inputs."""
    for name in eager[0]:
        values = np.concatenate([widened(outputs[name]).ravel() for outputs in eager])
        if is_exact(eager[0][name]) or not values.size:
            continue
        finite = values[np.isfinite(values)]
        if not finite.size or np.abs(finite).max() < FAINTEST_OUTPUT:
            return f"output '{name}' vanishes: no finite value reaches {FAINTEST_OUTPUT}"
        if values.size > 1 and (values == values[0]).all():
            return f"output '{name}' is constant"
    if not compare([other], eager[:1], form.precision, form.compare).problem:
        return "the outputs hardly depend on the inputs"
    return ""


def _silently_wrong(
    opinions: list[tuple[Opinion, Difference]], precision: Precision, rules: Comparison
) -> Verification:
    (first, difference), *others = opinions
    assert first.outputs is not None
    notes = [
        f"{other.runtime} gives yet another result."
        if compare(other.outputs or (), first.outputs, precision, rules).problem
        else f"{other.runtime} agrees with {first.runtime}."
        for other, _ in others
    ] or [f"This rests on {first.runtime} alone."]
    verdict = _verdict(Outcome.FAIL, message=difference.problem, silent=True, notes=notes, **figures(difference))
    return Verification(verdict, first.outputs, first.runtime)


def _opinions(model: Path, samples: Sequence[Arrays], form: Form, runtimes: Sequence[Runtime]) -> Iterator[Opinion]:
    return (ask(runtime, model, samples, form.feedback) for runtime in runtimes)


def _verdict(outcome: Outcome, **fields: Any) -> Attempt:
    return Attempt(outcome=outcome, stage=Stage.VERIFY, **fields)
