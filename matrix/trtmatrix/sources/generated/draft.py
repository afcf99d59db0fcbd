"""A node while its recipe makes it. The operator's schema gives the types, the optional parts and the defaults."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.defs import OpSchema

from trtmatrix.sources.generated import values as draw
from trtmatrix.sources.generated.choices import Chooser, Taken, UnfitError
from trtmatrix.sources.generated.values import Shape, Values

#: The types that are generated, with how often. The rare types get about one model for each operator.
TYPES = {"float": 8.0, "float16": 4.0, "int32": 3.0, "int64": 2.0, "bool": 2.0, "bfloat16": 1.0}
TYPES |= dict.fromkeys(("int8", "uint8", "double", "int16", "uint16", "uint32", "uint64"), 0.15)
RANKS = (1, 2, 3, 4, 5, 6, 0)
#: The ranks that have an axis.
AXIS_RANKS = RANKS[:-1]
OMITTED, CONSTANT, RUN_TIME = "omitted", "constant", "run-time"

_SIZES = (2, 3, 1, 4, 5, 7, 8, 16, 33)
_MOST_ELEMENTS = 6000


class Tensor(NamedTuple):
    name: str
    dtype: str
    shape: Shape
    #: The operator that computes it. Empty for an input of the graph and for a constant.
    producer: str = ""
    #: For those two: how its values are drawn.
    values: Values | None = None
    is_constant: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)


class Formal(NamedTuple):
    """An input or output in a schema."""

    name: str
    #: Inputs with the same type variable have the same type.
    variable: str
    types: tuple[str, ...]
    is_optional: bool


class Schema(NamedTuple):
    inputs: tuple[Formal, ...]
    #: The default of each attribute, or None.
    attributes: Mapping[str, Any]
    required: frozenset[str]
    version: int


@cache
def schema_at(operator: str, opset: int) -> Schema:
    """Raises UnfitError if the opset lacks the operator."""
    if not onnx.defs.has(operator, opset) or (schema := onnx.defs.get_schema(operator, opset)).deprecated:
        raise UnfitError(f"opset {opset} has no {operator}")
    inputs = tuple(
        Formal(
            each.name,
            each.type_str,
            tuple(name for name in TYPES if f"tensor({name})" in each.types),
            each.option == OpSchema.FormalParameterOption.Optional,
        )
        for each in schema.inputs
    )
    defaults = {name: each.default_value for name, each in schema.attributes.items()}
    values = {name: onnx.helper.get_attribute_value(each) if each.type else None for name, each in defaults.items()}
    attributes = {name: each.decode() if isinstance(each, bytes) else each for name, each in sorted(values.items())}
    required = frozenset(name for name, each in schema.attributes.items() if each.required)
    return Schema(inputs, attributes, required, schema.since_version)


class NodeDraft:
    """A recipe calls these methods. They raise UnfitError if no valid node can be made."""

    def __init__(
        self,
        name: str,
        operator: str,
        opset: int,
        chooser: Chooser,
        source: Tensor | None = None,
        earlier: Sequence[Tensor] = (),
        grown_axes: str = "none",
    ) -> None:
        """`source` is the first input, and `earlier` may be other inputs. `grown_axes` of a new input are larger."""
        self.name, self.operator, self.opset, self.schema = name, operator, opset, schema_at(operator, opset)
        self.choose = chooser.choose
        self.inputs: list[Tensor | None] = []
        self.attributes: dict[str, Any] = {}
        #: Whether each output is present.
        self.outputs = [True]
        #: The attributes that the recipe has set or left out.
        self.decided: set[str] = set()
        #: False if the specification leaves the values of the outputs open. The node can still be built and run.
        self.is_defined = True
        #: What the node's subgraphs read from the outer graph.
        self.outer_inputs: list[Tensor] = []
        #: The names of the inputs that real models give as constants.
        self.usual_constants: set[str] = set()
        #: How often each type is chosen.
        self.type_weights = dict(TYPES)
        #: The choices of types that are rare beside the others that were offered.
        self.rare_types: list[Taken] = []
        self.source = source
        self._chooser, self._earlier, self._grown_axes = chooser, earlier, grown_axes
        self._types: dict[str, str] = {}

    def first(
        self,
        ranks: Sequence[int] = RANKS,
        values: Values = draw.normal,
        *,
        least: int = 1,
        most: int = _MOST_ELEMENTS,
        multiples: Mapping[int, int] | None = None,
        shape: Shape | None = None,
    ) -> Tensor:
        """Add the first input, which is the source or a new input of the graph.

        A new input has the given `shape`, or else at least the size `least` from its third axis on, and about `most`
        elements at most. onnx.reference takes minutes for a large input of some operators.
        """
        formal, x = self.schema.inputs[0], self.source
        if x is None:
            dtype = self._type(formal, "type")
            shape = (
                self._new_shape(self.choose("rank", ranks), least, most, multiples or {}) if shape is None else shape
            )
            x = Tensor(f"{self.name}_in", dtype, shape, values=values)
        elif not (x.dtype in formal.types and x.rank in ranks and _can_replace(x, values) and shape in (None, x.shape)):
            raise UnfitError(f"{self.operator} does not take {x}")
        elif math.prod(x.shape) > 4 * most:
            raise UnfitError(f"{x} is too large for {self.operator}")
        elif any(x.shape[axis] % multiple for axis, multiple in (multiples or {}).items()):
            raise UnfitError(f"{self.operator} cannot divide {x.shape}")
        self._types[formal.variable] = x.dtype
        self.inputs.append(x)
        return x

    def operand(
        self,
        shape: Sequence[int],
        values: Values = draw.normal,
        *,
        at: str | None = None,
        usually: str = RUN_TIME,
        needed: bool = False,
    ) -> Tensor | None:
        """Add the input named `at`, or the next one. An optional input may be left out, unless it is `needed`."""
        names = [each.name.lower() for each in self.schema.inputs]
        if at is not None and at.lower() not in names:
            return None
        position = len(self.inputs) if at is None else names.index(at.lower())
        formal = self.schema.inputs[min(position, len(names) - 1)]
        name = formal.name if position < len(names) else f"input {position}"
        kinds = {usually: 4.0, CONSTANT if usually == RUN_TIME else RUN_TIME: 3.0 if usually == RUN_TIME else 1.0}
        kinds = ({OMITTED: 3.0} if formal.is_optional and not needed else {}) | kinds
        self.usual_constants |= {name} if usually == CONSTANT else set()
        dtype = self._types.get(formal.variable)
        branches = {
            each.name: each
            for each in self._earlier
            if (each.dtype, each.shape) == (dtype, tuple(shape)) and _can_replace(each, values)
        }
        kinds |= dict.fromkeys(branches, 12 / max(len(branches), 1))
        kind = self.choose(name, list(kinds), list(kinds.values()))
        if kind == OMITTED:
            return None
        dtype = self._type(formal, f"type of {name}")
        new = Tensor(f"{self.name}_{name.lower().replace(' ', '')}", dtype, tuple(shape), "", values, kind == CONSTANT)
        self.inputs += [None] * (position + 1 - len(self.inputs))
        self.inputs[position] = branches.get(kind, new)
        return self.inputs[position]

    def outer_input(self) -> Tensor:
        """Make a new input of the graph, for a subgraph to read."""
        dtype = self._type(Formal("", "V", ("float", "float16", "int32", "int64", "bool"), False), "type")
        x = Tensor(
            f"{self.name}_in", dtype, self._new_shape(self.choose("rank", RANKS), 1, 200, {}), values=draw.normal
        )
        self.outer_inputs.append(x)
        return x

    def weight(self, at: str, shape: Sequence[int], values: Values = draw.weights) -> Tensor | None:
        return self.operand(shape, values, at=at, usually=CONSTANT)

    def parameter(self, name: str, value: Any, *, needed: bool = True) -> bool:
        """Give axes, sizes or bounds as the attribute or the input of that name. Say whether it was given."""
        if name in self.schema.attributes:
            is_given = needed or name in self.schema.required or self.choose(name, (OMITTED, "given")) != OMITTED
            self.set(name, value if is_given else None)
            return is_given
        return self.operand(np.shape(value), draw.exactly(value), at=name, usually=CONSTANT, needed=needed) is not None

    def attribute(self, name: str, options: Sequence[Any], default: Any = None, *, cover: bool = True) -> Any:
        """Choose a value, or leave the attribute out, and return the value that applies."""
        if name not in self.schema.attributes:
            return default
        options = list(options) if name in self.schema.required else [OMITTED, *options]
        value = self.choose(name, options, cover=cover) if len(options) > 1 else options[0]
        self.set(name, None if value == OMITTED else value)
        in_schema = self.schema.attributes[name]
        return value if value != OMITTED else default if in_schema is None else in_schema

    def set(self, name: str, value: Any) -> None:
        """None leaves the attribute out."""
        self.decided.add(name)
        if value is not None and name in self.schema.attributes:
            self.attributes[name] = value

    def axis(self, rank: int, name: str = "axis", *, negative: bool = True) -> int:
        """Choose the axis attribute, and return the axis as a number from 0."""
        default = self.schema.attributes.get(name)
        can_omit = name not in self.schema.required and (default is None or -rank <= default < rank)
        if can_omit and self.choose(name, (OMITTED, "given"), (1, 4)) == OMITTED:
            self.set(name, None)
            return int(default or 0) % rank
        self.set(name, axis := self.pick_axis(rank, name, negative=negative))
        return axis % rank

    def pick_axis(self, rank: int, name: str = "axis", *, negative: bool = True) -> int:
        """Choose an axis, which may be counted from the end."""
        place = self.choose(f"place of {name}", ["first", "last", "inner"][: min(rank, 3)])
        inner = self.choose(f"inner {name}", range(1, rank - 1), cover=False) if place == "inner" else 0
        axis = rank - 1 if place == "last" else inner
        return axis - rank if negative and self.counts_from_end(name) else axis

    def pick_axes(self, rank: int, name: str = "axes") -> list[int]:
        """Choose one or more different axes, in any order."""
        count = {"one": 1, "two": 2, "all": rank}[self.choose(f"number of {name}", ["one", "two", "all"][:rank])]
        left, axes = list(range(rank)), []
        for number in range(count):
            axes.append(self.choose(f"{name} {number}", left[:], cover=False))
            left.remove(axes[-1])
        axes = sorted(axes) if count < 2 or self.choose(f"order of {name}", ("sorted", "any")) == "sorted" else axes
        return [axis - rank for axis in axes] if self.counts_from_end(name) else axes

    def counts_from_end(self, name: str) -> bool:
        """Negative axes and indices are defined from opset 11."""
        return self.opset >= 11 and self.choose(f"sign of {name}", ("positive", "negative")) == "negative"

    def size(self, name: str, options: Sequence[int] = (2, 3, 1, 4, 8)) -> int:
        return self._chooser.size(name, options)

    def broadcastable(self, shape: Shape, name: str = "broadcast", *, both_ways: bool = True) -> Shape:
        """Choose a shape that broadcasts to `shape`, or with `both_ways` also one that makes the result larger."""
        forms = {"same": shape, "scalar": ()}
        if shape:
            forms |= {"last axis": shape[-1:], "ones": (1,) * len(shape)}
        if len(shape) > 1:
            forms["channels"] = (shape[1], *(1,) * (len(shape) - 2))
            forms["some axes"] = tuple(1 if axis % 2 else size for axis, size in enumerate(shape))
        if both_ways and len(shape) < 6:
            forms["larger"] = (2, *(3 if size == 1 else size for size in shape))
        return forms[self.choose(name, list(forms), [3, *[1] * (len(forms) - 1)])]

    def _type(self, formal: Formal, name: str) -> str:
        if formal.variable not in self._types:
            weights = {each: self.type_weights[each] for each in formal.types if self.type_weights[each]}
            first = next(iter(self._types.values()), "")
            if draw.is_float(first) and first in weights:  # Real models seldom mix float types in one node.
                weights = {
                    each: 8 if each == first else 0.3 if draw.is_float(each) else w for each, w in weights.items()
                }
            types = sorted(weights, key=lambda each: -weights[each])
            dtype = types[0] if len(types) == 1 else self.choose(name, types, [weights[each] for each in types])
            self.rare_types += [(name, dtype)] if weights[dtype] < 1 <= max(weights.values()) else []
            self._types[formal.variable] = dtype
        return self._types[formal.variable]

    def _new_shape(self, rank: int, least: int, most: int, multiples: Mapping[int, int]) -> Shape:
        sizes: list[int] = []
        for axis in range(rank):
            step, smallest = multiples.get(axis, multiples.get(axis - rank, 1)), least if axis > 1 else 1
            room = most / math.prod(sizes) / max(least, 2) ** (rank - 1 - axis)
            options = [size for each in _SIZES if (size := (each + smallest - 1) * step) <= room]
            size = self.size(f"size {axis}", options or [smallest * step])
            grows = self._grown_axes == "all" or axis == {"first": 0, "last": rank - 1}.get(self._grown_axes)
            sizes.append(size + step * grows)
            if size % step:
                raise UnfitError(f"{self.operator} cannot divide {size}")
        return tuple(sizes)


def _can_replace(tensor: Tensor, values: Values) -> bool:
    return values in draw.UNRESTRICTED or tensor.producer in draw.PRODUCERS.get(values, ())
