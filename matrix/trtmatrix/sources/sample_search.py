"""Chooses the samples for a user's model by trying them in a reference runtime. That can crash: run it in a worker."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from trtmatrix.config.case import ShapeRange
from trtmatrix.enums import Precision
from trtmatrix.errors import InputError
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, is_exact
from trtmatrix.graph.input_hints import describe_inputs
from trtmatrix.reference.comparison import loosest
from trtmatrix.reference.runtimes import RUNTIMES, ReferenceRun, Runtime, run_reference, runtimes_for_size
from trtmatrix.sources.axis_sizes import (
    SIZE_CANDIDATES,
    DimSizes,
    distinct_candidates,
    inputs_with_chosen_sizes,
    profile_of,
    shapes_at,
    step_shapes,
)
from trtmatrix.sources.check_options import CheckOptions, Shapes, describe_shapes
from trtmatrix.sources.fixed_sizes import BatchAxes, FailingNode, failing_node, size_like_inputs
from trtmatrix.sources.random_inputs import DISTRIBUTIONS, Distribution, random_sample
from trtmatrix.sources.sample_notes import clash_notes, size_notes, value_notes, zero_output_notes
from trtmatrix.sources.size_solver import solve_sizes
from trtmatrix.sources.user_inputs import SampleSpec, check_bytes, read_input_spec, sample_bytes
from trtmatrix.verdict.attempt import Attempt

_TRIES_FOR_VALUES = 3
#: For a larger sample, another batch size is first tried with the usual sizes of the other axes.
_LARGE_SAMPLE_BYTES = 16 << 20


@dataclass
class Samples:
    #: Empty if the model can only be built.
    samples: list[Arrays] = field(default_factory=list)
    profile: dict[str, ShapeRange] = field(default_factory=dict)
    #: None if there is no reference that a target can be compared with. Then `problem` says why.
    expected: list[Arrays] | None = None
    runtime: Runtime | None = None
    problem: str = ""
    #: Sets the scale of errors.
    compared_as: Precision = "fp32"
    #: False if sizes had to be guessed and none worked, so that even a build would prove nothing.
    is_usable: bool = True
    #: Set if the model cannot run at a size that it declares or that was asked for.
    failure: Attempt | None = None
    #: What the user should know about the samples, in sentences.
    notes: list[str] = field(default_factory=list)


def choose_samples(
    path: Path,
    check_options: CheckOptions | None = None,
    runtimes: Sequence[Runtime] = RUNTIMES,
    *,
    with_reference: bool = True,
) -> Samples:
    """Choose sizes and values for a validated file. Raises InputError if the options do not fit it."""
    return _SampleSearch(path, check_options or CheckOptions(), runtimes).choose(with_reference)


class _SampleSearch:
    def __init__(self, path: Path, check_options: CheckOptions, runtimes: Sequence[Runtime]) -> None:
        model = queries.load_graph(path)
        self._path, self._check_options = path, check_options
        self._runtimes = runtimes_for_size(runtimes, path)
        self._inputs = describe_inputs(model)
        self._input_spec = read_input_spec(self._inputs, check_options)
        self._randomness_problem = randomness_problem(model)
        self._first = self._input_spec.samples[0] if self._input_spec.samples else SampleSpec()
        self._guessed = inputs_with_chosen_sizes(self._inputs, self._first)
        self._has_random_values = any(port.name not in self._first.values for port in self._inputs)
        # The int8 flag changes no arithmetic by itself. A graph with only its weights quantized keeps tight limits.
        wanted = check_options.precision if check_options.precision and check_options.precision != "int8" else "fp32"
        self._result = Samples(compared_as=loosest(wanted, queries.own_precision(model)))

    def choose(self, with_reference: bool) -> Samples:
        result = self._result
        if unfit := [port.name for port in self._inputs if not port.can_be_fed]:
            result.problem = f"input '{unfit[0]}' is not a tensor of numbers"
            return result
        dim_sizes, distribution = self._find_start()
        if result.failure:
            return result
        plan = self._plan(dim_sizes, distribution)
        sampled, bounds = [shapes for shapes, _ in plan], self._input_spec.bounds
        result.profile = profile_of(self._inputs, sampled, [self._shapes(dim_sizes, given) for given in bounds])
        if result.runtime is not None and with_reference:
            self._find_values(plan, distribution)
        elif result.is_usable:
            result.samples = self._make_samples(plan, distribution, 0)
        else:
            result.is_usable = not self._guessed
        result.notes[:0] = [
            *size_notes(self._inputs, sampled, self._guessed, dim_sizes),
            *value_notes(result.samples, [given for _, given in plan]),
            *clash_notes(self._inputs, sampled[0]),
        ]
        return result

    def _find_start(self) -> tuple[DimSizes, Distribution]:
        """Find a runtime that takes the model, and sizes and values at which it runs."""
        result = self._result
        for runtime in self._runtimes:
            for distribution, dim_sizes in self._starts(self._first):
                run = self._try(runtime, self._shapes(dim_sizes, self._first), self._first, distribution)
                if run.outputs is not None:
                    result.runtime, result.problem = runtime, ""
                    return dim_sizes, distribution
                result.problem = result.problem or run.problem
                if not run.failed_on_inputs or runtime != "onnxruntime":
                    break
            else:  # It loads the model and fails on every input tried, so an engine would be blamed for the inputs.
                result.is_usable = not self._has_random_values
                self._check_first_size()
                break
        result.problem = result.problem or "no reference runtime could run it"
        return SIZE_CANDIDATES[0], DISTRIBUTIONS[0]

    def _starts(self, given: SampleSpec) -> Iterator[tuple[Distribution, DimSizes]]:
        """Yield what to try, in order. The graph is asked early, since an odd size may run only by broadcasting."""
        candidates = distinct_candidates(self._inputs, given)
        first, *others = DISTRIBUTIONS if self._has_random_values else DISTRIBUTIONS[:1]
        usual = [each for each in candidates if each._replace(is_step=False) == SIZE_CANDIDATES[0]]
        solved = None
        for group, is_last_resort in ((usual, False), (candidates[len(usual) :], True)):
            yield from ((first, dim_sizes) for dim_sizes in group)
            if not solved and (solved := solve_sizes(self._path, self._inputs, given, is_last_resort=is_last_resort)):
                yield first, solved
        yield from ((distribution, each) for distribution in others for each in (solved, *candidates) if each)

    def _check_first_size(self) -> None:
        """No start works. If the user left some axes to us, blame the others only if the model runs without them."""
        first, free = self._first, replace(self._first, axes={})
        if len(distinct_candidates(self._inputs, first)) == 1:
            self._check_asked_size(self._shapes(SIZE_CANDIDATES[0], first), first, DISTRIBUTIONS[-1])
        if first.axes and not self._result.failure and (dim_sizes := self._working_sizes(free, DISTRIBUTIONS[0])):
            self._check_asked_size(self._shapes(dim_sizes, first), first, DISTRIBUTIONS[0])

    def _working_sizes(self, given: SampleSpec, distribution: Distribution) -> DimSizes | None:
        runtime = self._result.runtime or "onnxruntime"
        tries = (each for tried_with, each in self._starts(given) if tried_with == DISTRIBUTIONS[0])
        runs = ((each, self._try(runtime, self._shapes(each, given), given, distribution)) for each in tries)
        return next((each for each, run in runs if run.outputs is not None), None)

    def _plan(self, dim_sizes: DimSizes, distribution: Distribution) -> list[tuple[Shapes, SampleSpec]]:
        """Return the sizes of each sample, leaving out those that the model itself cannot run."""
        plan = [(self._shapes(dim_sizes, self._first), self._first)]
        later = [(self._shapes(dim_sizes, given), given) for given in self._input_spec.samples[1:]]
        if not self._input_spec.samples:
            later = [(self._shapes(larger, SampleSpec()), SampleSpec()) for larger in dim_sizes.larger()]
        refused: list[tuple[Shapes, SampleSpec]] = []
        for shapes, given in later:
            if not given.values and any(shapes == other for other, _ in (*plan, *refused)):
                continue
            if any(0 in shape for shape in shapes.values()) and not given.values:
                self._result.notes.append(f"{describe_shapes(shapes)} is empty, so it is built for but not run.")
            elif self._result.runtime and self._try(self._result.runtime, shapes, given, distribution).outputs is None:
                # What we chose for the first sample may not suit this one. In a range, it cannot change.
                may_change = (
                    given.axes and not self._input_spec.bounds and inputs_with_chosen_sizes(self._inputs, given)
                )
                own = self._working_sizes(given, distribution) if may_change else None
                (plan if own else refused).append((self._shapes(own, given) if own else shapes, given))
            else:
                plan.append((shapes, given))
                if not self._input_spec.samples:
                    break
        for shapes, given in refused if self._input_spec.samples else ():
            self._check_asked_size(shapes, given, distribution)
        if self._result.runtime and not (self._result.failure or self._check_options.reference_only):
            self._check_batch(plan, dim_sizes, distribution)
        if refused and not self._result.failure:
            self._warn(*refused[0], distribution)
        if not (self._result.failure or self._first.values):
            self._add_step(plan, dim_sizes, distribution)
        return plan

    def _add_step(self, plan: list[tuple[Shapes, SampleSpec]], dim_sizes: DimSizes, distribution: Distribution) -> None:
        """Also try a decoder at one new token, which is how it mostly runs."""
        shapes, runtime = (
            step_shapes(self._inputs, dim_sizes, self._first, self._input_spec.bounds),
            self._result.runtime,
        )
        if any(shapes == other for other, _ in plan):
            return
        if runtime is None or self._try(runtime, shapes, self._first, distribution).outputs is not None:
            plan.append((shapes, self._first))
        else:
            self._warn(shapes, self._first, distribution)

    def _check_asked_size(self, shapes: Shapes, given: SampleSpec, distribution: Distribution) -> None:
        """The model has failed at sizes that the user gave. That is its fault, unless random values may be."""
        asked = {port.name: shapes[port.name] for port in self._inputs if port.is_dynamic}
        is_asked = given.axes or asked.keys() & given.shapes.keys()
        node = self._failing_node(shapes, given, distribution) if is_asked else None
        if node and not node.reads_guess and not self._result.failure:
            self._result.failure = node.verdict(
                f"the model cannot run at a size that was asked for: at {describe_shapes(asked)}"
            )

    def _check_batch(
        self, plan: list[tuple[Shapes, SampleSpec]], dim_sizes: DimSizes, distribution: Distribution
    ) -> None:
        """Fail a model that declares a dynamic batch and runs at one size only, unless --shapes gives only that."""
        axes, runtime = BatchAxes(self._inputs), self._result.runtime
        sizes = {axes.size_in(shapes) for shapes, _ in plan}
        # A first axis that the graph fixes at a large size is hardly a batch, unless its name says so.
        large = [key for key, size in dim_sizes.solved if size > SIZE_CANDIDATES[-1].batch]
        is_other_axis = any(key in axes.keys and "batch" not in key.lower() for key in large)
        if len(sizes) > 1 or None in sizes or runtime is None or is_other_axis:
            return
        if sample_bytes(self._inputs, plan[0][0]) > _LARGE_SAMPLE_BYTES:
            small = self._shapes(dim_sizes._replace(batch=3 if 2 in sizes else 2), SampleSpec())
            if axes.size_in(small) not in sizes and self._try(runtime, small, SampleSpec(), distribution).outputs:
                return
        others = list(axes.others(*plan[0]))
        if any(self._try(runtime, shapes, given, distribution).outputs is not None for shapes, given in others):
            return
        shapes, given = others[0]
        node = self._failing_node(shapes, SampleSpec(), distribution, given)
        specs = self._input_spec.bounds or (self._input_spec.samples if self._check_options.shapes else [])
        is_pinned = any(each.shapes or axes.keys & each.axes.keys() for each in specs)
        if node and not node.reads_guess and not is_pinned:
            summary = f"the model declares a dynamic batch and works only at batch {sizes.pop()}"
            self._result.failure = node.verdict(f"{summary}: at batch {axes.size_in(shapes)}")
        elif node and self._input_spec.samples:
            self._warn(shapes, given, distribution)

    def _warn(self, shapes: Shapes, given: SampleSpec, distribution: Distribution) -> None:
        node = self._failing_node(shapes, given, distribution) or f"{self._result.runtime} cannot run it"
        self._result.notes.append(
            f"Warning: the model is less dynamic than it declares. At {describe_shapes(shapes)}, {node}"
        )

    def _failing_node(
        self, shapes: Shapes, asked: SampleSpec, distribution: Distribution, used: SampleSpec | None = None
    ) -> FailingNode | None:
        """`used` holds the values to run on, where they are not what the user `asked` for at these sizes."""
        try:
            check_bytes(self._inputs, shapes)
        except InputError:
            return None
        (sample,) = self._make_samples([(shapes, used or asked)], distribution, 0)
        return failing_node(self._path, sample, size_like_inputs(self._inputs) - asked.values.keys())

    def _find_values(self, plan: list[tuple[Shapes, SampleSpec]], first_distribution: Distribution) -> None:
        """Generate the samples, and again with other values if the outputs hold NaN."""
        result = self._result
        assert result.runtime is not None
        distribution = first_distribution
        for seed in range(_TRIES_FOR_VALUES if self._has_random_values else 1):
            samples = self._make_samples(plan, distribution, seed)
            run = run_reference(result.runtime, self._path, samples, {})
            if run.outputs is None:
                result.problem = result.problem or run.problem
                continue
            result.samples = samples
            result.problem = self._randomness_problem or nan_problem(run)
            if not result.problem:
                result.expected = run.outputs
                result.notes += zero_output_notes(run.outputs)
            if not result.problem or self._randomness_problem:
                return
            distribution = "positive" if distribution == "varied" else distribution

    def _shapes(self, dim_sizes: DimSizes, given: SampleSpec) -> Shapes:
        return shapes_at(self._inputs, dim_sizes, given)

    def _make_samples(
        self, plan: list[tuple[Shapes, SampleSpec]], distribution: Distribution, seed: int
    ) -> list[Arrays]:
        return [
            random_sample(self._inputs, *each, distribution, 100 * seed + number) for number, each in enumerate(plan)
        ]

    def _try(self, runtime: Runtime, shapes: Shapes, given: SampleSpec, distribution: Distribution) -> ReferenceRun:
        try:
            check_bytes(self._inputs, shapes)
        except InputError as error:
            return ReferenceRun(runtime, None, str(error), failed_on_inputs=True)
        return run_reference(runtime, self._path, self._make_samples([(shapes, given)], distribution, 0), {})


def randomness_problem(model: ModelProto) -> str:
    found = queries.random_operators(model)
    return f"{found[0]} draws random numbers, which differ between runtimes" if found else ""


def nan_problem(run: ReferenceRun) -> str:
    """Return which output holds NaN, as a clause, or nothing."""
    for outputs in run.outputs or ():
        for name, values in outputs.items():
            if not is_exact(values) and np.isnan(values).any():
                return f"output '{name}' holds NaN in {run.runtime} itself"
    return ""
