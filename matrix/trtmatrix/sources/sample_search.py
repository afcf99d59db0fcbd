"""Chooses the samples for a user's model by trying them in a reference runtime. That can crash: run it in a worker."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
from onnx import ModelProto

from trtmatrix.config.case import ShapeRange
from trtmatrix.enums import Precision
from trtmatrix.errors import InputError
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, is_exact
from trtmatrix.reference.comparison import loosest
from trtmatrix.reference.runtimes import RUNTIMES, ReferenceRun, Runtime, affordable, run_reference
from trtmatrix.sources import sample_search
from trtmatrix.sources.check_options import CheckOptions, Shapes, describe_shape, describe_shapes
from trtmatrix.sources.fixed_sizes import BatchAxes, FailingNode, failing_node, size_like_inputs
from trtmatrix.sources.input_hints import describe_inputs
from trtmatrix.sources.random_inputs import SCALES, STYLES, DimSizes, Style, draw_sample, shapes_at
from trtmatrix.sources.user_inputs import SampleSpec, check_bytes, read_input_spec
from trtmatrix.verdict.attempt import Attempt

_TRIES_FOR_VALUES = 3


@dataclass
class Samples:
    #: Empty if the model can only be built.
    samples: list[Arrays] = field(default_factory=list)
    profile: dict[str, ShapeRange] = field(default_factory=dict)
    #: None if there is no reference that a target could fairly be held to. Then `problem` says why.
    expected: list[Arrays] | None = None
    runtime: Runtime | None = None
    problem: str = ""
    #: Sets the scale of errors.
    compared_as: Precision = "fp32"
    #: False if sizes had to be guessed and none worked, so that even a build would prove nothing.
    is_usable: bool = True
    #: Set if the model cannot run at a size that it declares or that was asked for.
    failure: Attempt | None = None
    #: What the user should know of the choice, in sentences.
    notes: list[str] = field(default_factory=list)


def choose_samples(
    path: Path, check_options: CheckOptions | None = None, runtimes: Sequence[Runtime] = RUNTIMES
) -> Samples:
    """Choose sizes and values for a vetted file. Raises InputError if the wishes do not fit it."""
    return _Chooser(path, check_options or CheckOptions(), runtimes).choose()


class _Chooser:
    def __init__(self, path: Path, check_options: CheckOptions, runtimes: Sequence[Runtime]) -> None:
        model = queries.load_graph(path)
        self._path, self._check_options = path, check_options
        self._runtimes = affordable(runtimes, path)
        self._inputs = describe_inputs(model)
        self._input_spec = read_input_spec(self._inputs, check_options)
        self._randomness = sample_search.randomness(model)
        self._first = self._input_spec.samples[0] if self._input_spec.samples else SampleSpec()
        self._guessed = [port.name for port in self._inputs if port.is_dynamic and port.name not in self._first.shapes]
        self._draws_values = any(port.name not in self._first.values for port in self._inputs)
        # The int8 flag changes no arithmetic by itself. A graph with only its weights quantized keeps tight limits.
        wanted = check_options.precision if check_options.precision and check_options.precision != "int8" else "fp32"
        self._choice = Samples(compared_as=loosest(wanted, queries.own_precision(model)))

    def choose(self) -> Samples:
        choice = self._choice
        if unfit := [port.name for port in self._inputs if not port.can_be_fed]:
            choice.problem = f"input '{unfit[0]}' is not a tensor of numbers"
            return choice
        scale, style = self._find_start()
        if choice.failure:
            return choice
        plan = self._plan(scale, style)
        choice.profile = self._profile(scale, [shapes for shapes, _ in plan])
        choice.notes[:0] = self._describe([shapes for shapes, _ in plan])
        if choice.runtime is not None:
            self._find_values(plan, style)
        elif choice.is_usable:
            choice.samples = self._draw(plan, style, 0)
        else:
            choice.is_usable = not self._guessed
        return choice

    def _find_start(self) -> tuple[DimSizes, Style]:
        """Find a runtime that takes the model, and sizes and values at which it runs."""
        choice = self._choice
        sizes = {describe_shapes(self._shapes(scale, self._first)): scale for scale in reversed(SCALES)}
        scales = sorted(sizes.values(), key=SCALES.index)
        for runtime in self._runtimes:
            for style, scale in product(STYLES if self._draws_values else STYLES[:1], scales):
                reference_run = self._try(runtime, self._shapes(scale, self._first), self._first, style)
                if reference_run.outputs is not None:
                    choice.runtime, choice.problem = runtime, ""
                    return scale, style
                choice.problem = choice.problem or reference_run.problem
                if not reference_run.failed_on_inputs or runtime != "onnxruntime":
                    break
            else:  # It takes the model and none of our inputs, so an engine would only be blamed for them.
                choice.is_usable = not self._draws_values
                if len(scales) == 1:
                    self._check_asked_size(self._shapes(scales[0], self._first), self._first, STYLES[-1])
                break
        choice.problem = choice.problem or "no reference runtime could run it"
        return SCALES[0], STYLES[0]

    def _plan(self, scale: DimSizes, style: Style) -> list[tuple[Shapes, SampleSpec]]:
        """Return the sizes of each sample, leaving out those that the model itself cannot run."""
        plan = [(self._shapes(scale, self._first), self._first)]
        later = [(self._shapes(scale, given), given) for given in self._input_spec.samples[1:]]
        if not self._input_spec.samples:
            later = [(self._shapes(larger, SampleSpec()), SampleSpec()) for larger in scale.larger()]
        refused: list[tuple[Shapes, SampleSpec]] = []
        for shapes, given in later:
            if not given.values and any(shapes == other for other, _ in (*plan, *refused)):
                continue
            if any(0 in shape for shape in shapes.values()) and not given.values:
                self._choice.notes.append(f"{describe_shapes(shapes)} is empty, so it is built for but not run.")
            elif self._choice.runtime and self._try(self._choice.runtime, shapes, given, style).outputs is None:
                refused.append((shapes, given))
            else:
                plan.append((shapes, given))
                if not self._input_spec.samples:
                    break
        for shapes, given in refused if self._input_spec.samples else ():
            self._check_asked_size(shapes, given, style)
        if self._choice.runtime and not (self._choice.failure or self._check_options.reference_only):
            self._check_batch(plan, style)
        if refused and not self._choice.failure:
            self._warn(*refused[0], style)
        return plan

    def _check_asked_size(self, shapes: Shapes, given: SampleSpec, style: Style) -> None:
        """The model has failed at sizes that the user gave. That is its fault, unless values of ours may be."""
        asked = {port.name: shapes[port.name] for port in self._inputs if port.is_dynamic}
        node = self._failing_node(shapes, given, style) if asked.keys() & given.shapes.keys() else None
        if node and not node.reads_guess and not self._choice.failure:
            self._choice.failure = node.verdict(
                f"the model cannot run at a size that was asked for: at {describe_shapes(asked)}"
            )

    def _check_batch(self, plan: list[tuple[Shapes, SampleSpec]], style: Style) -> None:
        """Fail a model that declares a dynamic batch and runs at one size only, unless --shapes asks for no other."""
        axes, runtime = BatchAxes(self._inputs), self._choice.runtime
        sizes = {axes.size_in(shapes) for shapes, _ in plan}
        if len(sizes) > 1 or None in sizes or runtime is None:
            return
        others = list(axes.others(*plan[0]))
        if any(self._try(runtime, shapes, given, style).outputs is not None for shapes, given in others):
            return
        shapes, given = others[0]
        node = self._failing_node(shapes, SampleSpec(), style, given)
        is_pinned = bool(self._check_options.shapes or self._input_spec.bounds)
        if node and not node.reads_guess and not is_pinned:
            summary = f"the model declares a dynamic batch and works only at batch {sizes.pop()}"
            self._choice.failure = node.verdict(f"{summary}: at batch {axes.size_in(shapes)}")
        elif node and self._input_spec.samples:
            self._warn(shapes, given, style)

    def _warn(self, shapes: Shapes, given: SampleSpec, style: Style) -> None:
        node = self._failing_node(shapes, given, style) or f"{self._choice.runtime} cannot run it"
        self._choice.notes.append(
            f"Warning: the model is less dynamic than it declares. At {describe_shapes(shapes)}, {node}"
        )

    def _failing_node(
        self, shapes: Shapes, asked: SampleSpec, style: Style, used: SampleSpec | None = None
    ) -> FailingNode | None:
        """`used` holds the values to run on, where they are not what the user `asked` for at these sizes."""
        try:
            check_bytes(self._inputs, shapes)
        except InputError:
            return None
        (sample,) = self._draw([(shapes, used or asked)], style, 0)
        return failing_node(self._path, sample, size_like_inputs(self._inputs) - asked.values.keys())

    def _find_values(self, plan: list[tuple[Shapes, SampleSpec]], first_style: Style) -> None:
        """Draw the samples, and again with other values if the outputs hold NaN."""
        choice = self._choice
        assert choice.runtime is not None
        style = first_style
        for seed in range(_TRIES_FOR_VALUES if self._draws_values else 1):
            samples = self._draw(plan, style, seed)
            reference_run = run_reference(choice.runtime, self._path, samples, {})
            if reference_run.outputs is None:
                choice.problem = choice.problem or reference_run.problem
                continue
            choice.samples = samples
            choice.problem = self._randomness or sample_search.nan_in(reference_run)
            if not choice.problem:
                choice.expected = reference_run.outputs
                choice.notes += _weak_outputs(reference_run.outputs)
            if not choice.problem or self._randomness:
                return
            style = "positive" if style == "varied" else style

    def _profile(self, scale: DimSizes, sampled: list[Shapes]) -> dict[str, ShapeRange]:
        bounds = [self._shapes(scale, given) for given in self._input_spec.bounds]
        usual, profile = bounds[1] if bounds else sampled[0], {}
        for port in self._inputs:
            axes = list(zip(*(shapes[port.name] for shapes in (*sampled, *bounds)), strict=False))
            profile[port.name] = ShapeRange(min=tuple(map(min, axes)), opt=usual[port.name], max=tuple(map(max, axes)))
        return profile

    def _describe(self, sampled: list[Shapes]) -> list[str]:
        alike: defaultdict[str, list[str]] = defaultdict(list)
        for port in self._inputs:
            if port.is_dynamic:
                sizes = " and ".join(dict.fromkeys(describe_shape(shapes[port.name]) for shapes in sampled))
                origin = "chosen sizes (see --shapes)" if port.name in self._guessed else "sizes"
                alike[f"{port.declared}, {origin}: {sizes}."].append(port.name)
        notes = [f"Dynamic: {', '.join(names)} {words}" for words, names in alike.items()]
        seen: dict[str, int] = {}
        for port in self._inputs:
            for axis, size in zip(port.axes or (), sampled[0][port.name], strict=False):
                if axis.name and seen.setdefault(axis.name, size) != size:
                    clash = f"{seen[axis.name]} and {size}"
                    notes.append(f"Axes named '{axis.name}' were given {clash}. TensorRT insists that they are equal.")
        return notes

    def _shapes(self, scale: DimSizes, given: SampleSpec) -> Shapes:
        return shapes_at(self._inputs, scale, given)

    def _draw(self, plan: list[tuple[Shapes, SampleSpec]], style: Style, seed: int) -> list[Arrays]:
        return [draw_sample(self._inputs, *each, style, 100 * seed + number) for number, each in enumerate(plan)]

    def _try(self, runtime: Runtime, shapes: Shapes, given: SampleSpec, style: Style) -> ReferenceRun:
        try:
            check_bytes(self._inputs, shapes)
        except InputError as error:
            return ReferenceRun(runtime, None, str(error), failed_on_inputs=True)
        return run_reference(runtime, self._path, self._draw([(shapes, given)], style, 0), {})


def _weak_outputs(expected: list[Arrays]) -> list[str]:
    weak = [name for name in expected[0] if not any(outputs[name].any() for outputs in expected)]
    return [f"Output '{name}' is empty or zero here, which proves little. Give real --inputs." for name in weak[:3]]


def randomness(model: ModelProto) -> str:
    found = sorted(queries.RANDOM_OPERATORS.intersection(queries.operators(model)))
    return f"{found[0]} draws random numbers, which differ between runtimes" if found else ""


def nan_in(reference_run: ReferenceRun) -> str:
    """Return which output holds NaN, as a clause, or nothing."""
    for outputs in reference_run.outputs or ():
        for name, values in outputs.items():
            if not is_exact(values) and np.isnan(values).any():
                return f"output '{name}' holds NaN in {reference_run.runtime} itself"
    return ""
