"""Gives each dynamic axis a size: the user's, one that follows from other axes, or a usual one for its kind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from trtmatrix.config.case import ShapeRange
from trtmatrix.graph import axis_formulas
from trtmatrix.graph.input_hints import Axis, Input, Role
from trtmatrix.sources.check_options import Shapes, describe_shapes
from trtmatrix.sources.user_inputs import SampleSpec, sizes_by_key


class DimSizes(NamedTuple):
    """The size for each kind of dynamic axis."""

    batch: int
    side: int
    length: int
    #: Whether a decoder gets one new token, and not `length`.
    is_step: bool = False
    #: The sizes that the graph demands of single axes, by `Input.key`.
    solved: tuple[tuple[str, int], ...] = ()

    def larger(self) -> list[DimSizes]:
        """Return the choices for a second sample, best first."""
        grown, more = self._replace(side=self.side + 32, length=self.length + 8), self.batch + 1
        doubled = tuple((key, 2 * size) for key, size in self.solved)
        return [
            grown._replace(batch=more, is_step=False, solved=doubled),
            grown._replace(batch=more),
            grown,
            self._replace(batch=more),
            self._replace(batch=more, side=2 * self.side, length=2 * self.length, solved=doubled),
            self._replace(batch=more, side=2 * self.side, length=2 * self.length),
        ]

    def with_solved(self, sizes: Mapping[str, int]) -> DimSizes:
        return self._replace(solved=tuple({**dict(self.solved), **sizes}.items()))


#: Tried in turn, since many models work only at multiples of a stride, or at the one size that they were traced at.
SIZE_CANDIDATES = [
    DimSizes(1, 224, 16),
    DimSizes(1, 224, 16, is_step=True),
    *(DimSizes(1, side, length) for side, length in ((256, 32), (640, 64), (512, 128), (320, 8), (416, 77))),
    *(
        DimSizes(1, side, length)
        for side, length in ((384, 256), (128, 512), (64, 4), (32, 3), (28, 1024), (300, 16000))
    ),
    *(DimSizes(batch, 224, 16) for batch in (2, 3, 4, 8, 16, 32)),
]


def shapes_at(inputs: Sequence[Input], dim_sizes: DimSizes, given: SampleSpec) -> Shapes:
    """Size every input. Axes of one name get one size, as TensorRT requires."""
    axes = [(port.key(at), axis) for port in inputs for at, axis in port.dynamic_axes.items()]
    known = dict(dim_sizes.solved) | sizes_by_key(inputs, given)
    usual = _sizes_by_role(inputs, dim_sizes, known)
    deciding: dict[str, Axis] = {}
    for key, axis in sorted(axes, key=lambda each: each[1].role in ("batch", "side", "length")):
        deciding.setdefault(key, axis)  # Of the axes that share a name, one with a special role decides.

    def size_of(key: str, reader: Axis) -> int:
        axis = deciding.get(key, Axis(None, key, "length" if reader.role == "total" else reader.role))
        if key not in known:
            known[key] = axis.role if isinstance(axis.role, int) else usual[axis.role]
            if axis.terms and axis.role != "total":
                size = axis_formulas.evaluate(key, lambda term: size_of(term, axis))
                known[key] = known[key] if size is None else size
        return known[key]

    def shape_of(port: Input) -> tuple[int, ...]:
        own = enumerate(port.axes or ())
        return tuple(size_of(port.key(at), axis) if axis.size is None else axis.size for at, axis in own)

    return {port.name: given.shapes.get(port.name, shape_of(port)) for port in inputs}


def _sizes_by_role(inputs: Sequence[Input], dim_sizes: DimSizes, known: Mapping[str, int]) -> dict[Role, int]:
    """A size that is known for one batch axis, or for one of a decoder's axes, holds for the others of its kind."""
    found: dict[Role, int] = {}
    for port in inputs:
        for at, axis in enumerate(port.axes or ()):
            size = axis.size if axis.size is not None and axis.role == "tokens" else known.get(port.key(at))
            if size is not None:
                found.setdefault(axis.role, size)
    total, length = found.get("total"), dim_sizes.length
    tokens = 1 if dim_sizes.is_step else length
    if total is not None:
        tokens = max(1, total - found["past"] if "past" in found else min(tokens, total // 2))
    tokens = found.get("tokens", tokens)
    past = found.get("past", length if total is None else max(0, total - tokens))
    sizes: dict[Role, int] = {"batch": found.get("batch", dim_sizes.batch), "side": dim_sizes.side, "length": length}
    return sizes | {"tokens": tokens, "past": past, "total": past + tokens}


def distinct_candidates(inputs: Sequence[Input], given: SampleSpec) -> list[DimSizes]:
    """Return the first of `SIZE_CANDIDATES` for each set of shapes that they give."""
    first: dict[str, DimSizes] = {}
    for dim_sizes in SIZE_CANDIDATES:
        first.setdefault(describe_shapes(shapes_at(inputs, dim_sizes, given)), dim_sizes)
    return list(first.values())


def step_shapes(
    inputs: Sequence[Input], dim_sizes: DimSizes, first: SampleSpec, bounds: Sequence[SampleSpec]
) -> Shapes:
    """Return the first sample's shapes with one new token, unless the user's sizes rule that out."""
    if bounds:
        roles = {port.key(at): axis.role for port in inputs for at, axis in port.dynamic_axes.items()}
        spec = first.as_axes(inputs)
        free = {key: size for key, size in spec.axes.items() if roles.get(key) not in ("tokens", "total")}
        step = shapes_at(inputs, dim_sizes._replace(is_step=True), replace(spec, axes=free))
        low, _, high = (shapes_at(inputs, dim_sizes, each) for each in bounds)
        axes = (sizes for name in step for sizes in zip(low[name], step[name], high[name], strict=False))
        if "tokens" in roles.values() and all(least <= size <= most for least, size, most in axes):
            return step
    return shapes_at(inputs, dim_sizes._replace(is_step=True), first)


def inputs_with_chosen_sizes(inputs: Sequence[Input], given: SampleSpec) -> list[str]:
    """Return the inputs whose shapes do not follow from what the user gave."""
    one, other = (shapes_at(inputs, sizes, given) for sizes in (DimSizes(1, 64, 2), DimSizes(2, 128, 1000)))
    known = sizes_by_key(inputs, given)
    return [
        port.name
        for port in inputs
        if one[port.name] != other[port.name]
        or any(isinstance(axis.role, int) and port.key(at) not in known for at, axis in port.dynamic_axes.items())
    ]


def profile_of(inputs: Sequence[Input], sampled: Sequence[Shapes], bounds: Sequence[Shapes]) -> dict[str, ShapeRange]:
    """Return the range that holds the samples and the user's min, opt and max `bounds`, if there are any."""
    every = [*sampled, *bounds]
    low, high = (
        {port.name: tuple(map(pick, zip(*(each[port.name] for each in every), strict=False))) for port in inputs}
        for pick in (min, max)
    )
    # TensorRT checks the min and the max as if each were a sample, so a sum of two axes must add up there too.
    if not bounds and all(_derived_again(inputs, shapes) == shapes for shapes in sampled):
        low, high = (
            {name: tuple(map(pick, shapes[name], derived)) for name, derived in _derived_again(inputs, shapes).items()}
            for pick, shapes in ((min, low), (max, high))
        )
    opt = bounds[1] if bounds else sampled[0]
    return {name: ShapeRange(min=low[name], opt=opt[name], max=high[name]) for name in low}


def _derived_again(inputs: Sequence[Input], shapes: Shapes) -> Shapes:
    return shapes_at(inputs, SIZE_CANDIDATES[0], SampleSpec(shapes).as_axes(inputs))
