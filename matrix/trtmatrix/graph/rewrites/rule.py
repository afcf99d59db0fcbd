"""What a rewrite rule is, and the preconditions that rules share."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

import onnx_ir as ir

from trtmatrix.enums import Allow
from trtmatrix.graph.arrays import Array, Arrays
from trtmatrix.graph.queries import STANDARD_DOMAINS


class NotApplicableError(Exception):
    """A rule's precondition does not hold. The user reads the text, a clause such as "its axes are not constant"."""


@dataclass
class Context:
    """The model that is being rewritten, with its shapes inferred."""

    model: ir.Model
    #: The inputs of the first sample, for rules that freeze a size or a value. Empty if there is no sample.
    sample: Mapping[str, Array] = field(default_factory=dict)
    #: A rule that makes an input a constant puts its value here, under the input's name.
    frozen: Arrays = field(default_factory=dict)
    #: A rule that replaces an output by an index into a table puts the table here, under the output's name.
    lookup_tables: Arrays = field(default_factory=dict)
    #: Sentences that the user must read, such as the value at which an input was frozen.
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # A model that has only operators of other domains may import no standard opset, and rules need one.
        if self.model.opset_imports.keys().isdisjoint(STANDARD_DOMAINS):
            self.model.opset_imports[""] = 13

    @property
    def opset(self) -> int:
        return self.model.opset_imports.get("") or self.model.opset_imports["ai.onnx"]

    def new_name(self, stem: str) -> str:
        """Return a name that no node or value has. The same rewrites always give the same names."""
        name = next(name for number in count() if (name := f"{stem}_{number}") not in self._names)
        self._names.add(name)
        return name

    @cached_property
    def _names(self) -> set[str | None]:
        nodes = list(self.model.graph.all_nodes())
        values = [value for graph in self.model.graphs() for value in (*graph.inputs, *graph.initializers.values())]
        values += [value for node in nodes for value in node.outputs]
        return {*(node.name for node in nodes), *(value.name for value in values)}


Rewrite = Callable[[Context, ir.Node], None]


@dataclass(frozen=True)
class Rule:
    #: Stable, since ``--json`` and stored results name it.
    name: str
    #: One sentence for the user, which says what the rule does.
    description: str
    #: The operators of the nodes that it can start from. Empty for any operator.
    operators: tuple[str, ...]
    #: Changes the model, starting from a node that fails. It raises `NotApplicableError` before it changes anything.
    rewrite: Rewrite
    #: The kind of change that the user must allow. None if it keeps the meaning and the interface.
    needs: Allow | None = None
    #: Whether it changes the whole model, whichever node it starts from. Such rules are tried last.
    is_global: bool = False
    #: The domain of `operators`. Empty for ONNX's own domains.
    domain: str = ""

    def starts_from(self, node: ir.Node) -> bool:
        # A vendor's operator or a local function may have a standard name and another meaning.
        domain = "" if node.domain.startswith("ai.onnx") else node.domain
        return not self.operators or (node.op_type in self.operators and domain == self.domain)


def rule(
    *operators: str, needs: Allow | None = None, is_global: bool = False, domain: str = ""
) -> Callable[[Rewrite], Rule]:
    """Make a rule of a function. It gets the function's name, and the first paragraph of its docstring."""

    def make(function: Rewrite) -> Rule:
        description = " ".join((function.__doc__ or "").partition("\n\n")[0].split())
        return Rule(function.__name__.replace("_", "-"), description, operators, function, needs, is_global, domain)

    return make


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise NotApplicableError(otherwise)


def is_one_of(node: ir.Node, operators: Container[str]) -> bool:
    """Whether the node is one of these operators of ONNX's default domain."""
    return node.domain in STANDARD_DOMAINS and node.op_type in operators


def input_of(node: ir.Node, position: int) -> ir.Value | None:
    """Return an optional input."""
    return node.inputs[position] if position < len(node.inputs) else None


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def bodies(node: ir.Node) -> list[ir.Graph]:
    return [each.as_graph() for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH]


def constant(value: ir.Value | None) -> Array | None:
    """Return the value of a weight or a Constant node, or None if it is computed or missing."""
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def require_constant(value: ir.Value | None, what: str) -> Array:
    if (array := constant(value)) is None:
        raise NotApplicableError(f"{what} is not a constant")
    return array


def require_type(value: ir.Value | None) -> ir.DataType:
    if value is None or value.dtype is None:
        raise NotApplicableError(f"the type of '{value and value.name}' is not known")
    return value.dtype


def require_rank(value: ir.Value | None) -> int:
    if value is None or value.shape is None:
        raise NotApplicableError(f"the rank of '{value and value.name}' is not known")
    return len(value.shape)


def static_size(value: ir.Value | None, axis: int) -> int | None:
    size = None if value is None or value.shape is None else value.shape[axis]
    return size if isinstance(size, int) and size >= 0 else None


def static_sizes(value: ir.Value | None) -> list[int | None]:
    return [static_size(value, axis) for axis in range(require_rank(value))]


def require_size(value: ir.Value | None, axis: int) -> int:
    if (size := static_size(value, axis)) is None:
        raise NotApplicableError(f"axis {axis} of '{value and value.name}' is dynamic")
    return size


def require_shape(value: ir.Value | None) -> tuple[int, ...]:
    return tuple(require_size(value, axis) for axis in range(require_rank(value)))


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()
