"""Chooses the samples for a user's model by trying them in a reference runtime. That can crash: run it in a worker."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from trtmatrix.catalog.case import ShapeRange
from trtmatrix.checking import determinism
from trtmatrix.checking.drawing import SCALES, STYLES, Scale, Style, draw_sample, shapes_at
from trtmatrix.checking.fixed_sizes import BatchAxes, FailingNode, failing_node, size_like_inputs
from trtmatrix.checking.givens import Given, check_bytes, read_givens
from trtmatrix.checking.roles import describe_inputs
from trtmatrix.checking.wishes import Shapes, Wishes, describe_shape, describe_shapes
from trtmatrix.comparing.arrays import Arrays
from trtmatrix.comparing.rules import loosest
from trtmatrix.errors import InputError
from trtmatrix.exporting import graphs
from trtmatrix.exporting.reference import RUNTIMES, Opinion, Runtime, affordable, ask
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.vocabulary import Precision

_TRIES_FOR_VALUES = 3


@dataclass
class Choice:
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


def choose_samples(path: Path, wishes: Wishes | None = None, runtimes: Sequence[Runtime] = RUNTIMES) -> Choice:
    """Choose sizes and values for a vetted file. Raises InputError if the wishes do not fit it."""
    return _Chooser(path, wishes or Wishes(), runtimes).choose()


class _Chooser:
    def __init__(self, path: Path, wishes: Wishes, runtimes: Sequence[Runtime]) -> None:
        model = graphs.load_graph(path)
        self._path, self._wishes = path, wishes
        self._runtimes = affordable(runtimes, path)
        self._inputs = describe_inputs(model)
        self._givens = read_givens(self._inputs, wishes)
        self._randomness = determinism.randomness(model)
        self._first = self._givens.samples[0] if self._givens.samples else Given()
        self._guessed = [port.name for port in self._inputs if port.is_dynamic and port.name not in self._first.shapes]
        self._draws_values = any(port.name not in self._first.values for port in self._inputs)
        # The int8 flag changes no arithmetic by itself. A graph with only its weights quantized keeps tight limits.
        wanted = wishes.precision if wishes.precision and wishes.precision != "int8" else "fp32"
        self._choice = Choice(compared_as=loosest(wanted, graphs.own_precision(model)))

    def choose(self) -> Choice:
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

    def _find_start(self) -> tuple[Scale, Style]:
        """Find a runtime that takes the model, and sizes and values at which it runs."""
        choice = self._choice
        sizes = {describe_shapes(self._shapes(scale, self._first)): scale for scale in reversed(SCALES)}
        scales = sorted(sizes.values(), key=SCALES.index)
        for runtime in self._runtimes:
            for style, scale in product(STYLES if self._draws_values else STYLES[:1], scales):
                opinion = self._try(runtime, self._shapes(scale, self._first), self._first, style)
                if opinion.outputs is not None:
                    choice.runtime, choice.problem = runtime, ""
                    return scale, style
                choice.problem = choice.problem or opinion.problem
                if not opinion.failed_on_inputs or runtime != "onnxruntime":
                    break
            else:  # It takes the model and none of our inputs, so an engine would only be blamed for them.
                choice.is_usable = not self._draws_values
                if len(scales) == 1:
                    self._check_asked_size(self._shapes(scales[0], self._first), self._first, STYLES[-1])
                break
        choice.problem = choice.problem or "no reference runtime could run it"
        return SCALES[0], STYLES[0]

    def _plan(self, scale: Scale, style: Style) -> list[tuple[Shapes, Given]]:
        """Return the sizes of each sample, leaving out those that the model itself cannot run."""
        plan = [(self._shapes(scale, self._first), self._first)]
        later = [(self._shapes(scale, given), given) for given in self._givens.samples[1:]]
        if not self._givens.samples:
            later = [(self._shapes(larger, Given()), Given()) for larger in scale.larger()]
        refused: list[tuple[Shapes, Given]] = []
        for shapes, given in later:
            if not given.values and any(shapes == other for other, _ in (*plan, *refused)):
                continue
            if any(0 in shape for shape in shapes.values()) and not given.values:
                self._choice.notes.append(f"{describe_shapes(shapes)} is empty, so it is built for but not run.")
            elif self._choice.runtime and self._try(self._choice.runtime, shapes, given, style).outputs is None:
                refused.append((shapes, given))
            else:
                plan.append((shapes, given))
                if not self._givens.samples:
                    break
        for shapes, given in refused if self._givens.samples else ():
            self._check_asked_size(shapes, given, style)
        if self._choice.runtime and not (self._choice.failure or self._wishes.reference_only):
            self._check_batch(plan, style)
        if refused and not self._choice.failure:
            self._warn(*refused[0], style)
        return plan

    def _check_asked_size(self, shapes: Shapes, given: Given, style: Style) -> None:
        """The model has failed at sizes that the user gave. That is its fault, unless values of ours may be."""
        asked = {port.name: shapes[port.name] for port in self._inputs if port.is_dynamic}
        node = self._failing_node(shapes, given, style) if asked.keys() & given.shapes.keys() else None
        if node and not node.reads_guess and not self._choice.failure:
            self._choice.failure = node.verdict(
                f"the model cannot run at a size that was asked for: at {describe_shapes(asked)}"
            )

    def _check_batch(self, plan: list[tuple[Shapes, Given]], style: Style) -> None:
        """Fail a model that declares a dynamic batch and runs at one size only, unless --shapes asks for no other."""
        axes, runtime = BatchAxes(self._inputs), self._choice.runtime
        sizes = {axes.size_in(shapes) for shapes, _ in plan}
        if len(sizes) > 1 or None in sizes or runtime is None:
            return
        others = list(axes.others(*plan[0]))
        if any(self._try(runtime, shapes, given, style).outputs is not None for shapes, given in others):
            return
        shapes, given = others[0]
        node = self._failing_node(shapes, Given(), style, given)
        is_pinned = bool(self._wishes.shapes or self._givens.bounds)
        if node and not node.reads_guess and not is_pinned:
            summary = f"the model declares a dynamic batch and works only at batch {sizes.pop()}"
            self._choice.failure = node.verdict(f"{summary}: at batch {axes.size_in(shapes)}")
        elif node and self._givens.samples:
            self._warn(shapes, given, style)

    def _warn(self, shapes: Shapes, given: Given, style: Style) -> None:
        node = self._failing_node(shapes, given, style) or f"{self._choice.runtime} cannot run it"
        self._choice.notes.append(
            f"Warning: the model is less dynamic than it declares. At {describe_shapes(shapes)}, {node}"
        )

    def _failing_node(
        self, shapes: Shapes, asked: Given, style: Style, used: Given | None = None
    ) -> FailingNode | None:
        """`used` holds the values to run on, where they are not what the user `asked` for at these sizes."""
        try:
            check_bytes(self._inputs, shapes)
        except InputError:
            return None
        (sample,) = self._draw([(shapes, used or asked)], style, 0)
        return failing_node(self._path, sample, size_like_inputs(self._inputs) - asked.values.keys())

    def _find_values(self, plan: list[tuple[Shapes, Given]], first_style: Style) -> None:
        """Draw the samples, and again with other values if the outputs hold NaN."""
        choice = self._choice
        assert choice.runtime is not None
        style = first_style
        for seed in range(_TRIES_FOR_VALUES if self._draws_values else 1):
            samples = self._draw(plan, style, seed)
            opinion = ask(choice.runtime, self._path, samples, {})
            if opinion.outputs is None:
                choice.problem = choice.problem or opinion.problem
                continue
            choice.samples = samples
            choice.problem = self._randomness or determinism.nan_in(opinion)
            if not choice.problem:
                choice.expected = opinion.outputs
                choice.notes += _weak_outputs(opinion.outputs)
            if not choice.problem or self._randomness:
                return
            style = "positive" if style == "varied" else style

    def _profile(self, scale: Scale, sampled: list[Shapes]) -> dict[str, ShapeRange]:
        bounds = [self._shapes(scale, given) for given in self._givens.bounds]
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

    def _shapes(self, scale: Scale, given: Given) -> Shapes:
        return shapes_at(self._inputs, scale, given)

    def _draw(self, plan: list[tuple[Shapes, Given]], style: Style, seed: int) -> list[Arrays]:
        return [draw_sample(self._inputs, *each, style, 100 * seed + number) for number, each in enumerate(plan)]

    def _try(self, runtime: Runtime, shapes: Shapes, given: Given, style: Style) -> Opinion:
        try:
            check_bytes(self._inputs, shapes)
        except InputError as error:
            return Opinion(runtime, None, str(error), failed_on_inputs=True)
        return ask(runtime, self._path, self._draw([(shapes, given)], style, 0), {})


def _weak_outputs(expected: list[Arrays]) -> list[str]:
    weak = [name for name in expected[0] if not any(outputs[name].any() for outputs in expected)]
    return [f"Output '{name}' is empty or zero here, which proves little. Give real --inputs." for name in weak[:3]]
