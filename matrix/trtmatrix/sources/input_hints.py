"""Guesses what each input is for, from its name and from the nodes that read it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

from trtmatrix.graph import queries

#: What a dynamic axis counts. A number is the only size that the weights allow.
Role = Literal["batch", "side", "length"] | int

#: These hand on their first input's values, and the first group keeps its axes too.
_KEEP_AXES = {"Cast", "Identity", "QuantizeLinear", "DequantizeLinear"}
_KEEP_VALUES = _KEEP_AXES | {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice"}
_KEEP_VALUES |= {"Split", "Gather", "Concat"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
_INDEXED_BY_SECOND = {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Scatter"}
_MOST_CHANNELS = 4


class Axis(NamedTuple):
    #: None if it is dynamic.
    size: int | None
    name: str = ""
    role: Role = "length"


class Input(NamedTuple):
    name: str
    #: ONNX's number for the type. 0 for a sequence or anything else that is not a tensor.
    element_type: int
    #: None if even the rank is unknown.
    axes: tuple[Axis, ...] | None
    #: For indices: how many things there are to choose from.
    limit: int | None = None

    @property
    def is_dynamic(self) -> bool:
        return self.axes is None or any(axis.size is None for axis in self.axes)

    @property
    def can_be_fed(self) -> bool:
        return self.element_type not in (TensorProto.UNDEFINED, TensorProto.STRING)

    @property
    def declared(self) -> str:
        return f"[{', '.join(axis.name or '?' if axis.size is None else str(axis.size) for axis in self.axes or ())}]"


def describe_inputs(model: ModelProto) -> list[Input]:
    uses = _Uses(model)
    return [
        Input(value.name, value.type.tensor_type.elem_type, _axes(value, uses), uses.index_limit(value.name))
        for value in queries.real_inputs(model)
    ]


def _axes(value: ValueInfoProto, uses: _Uses) -> tuple[Axis, ...] | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    dims = tensor.shape.dim
    sizes = [axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None for axis in dims]
    forced = uses.forced_sizes(value.name, len(dims))
    names = ["" if axis.dim_param in ("?", "-1", "None") else axis.dim_param for axis in dims]
    return tuple(
        Axis(size, name, forced.get(position) or _role(name.lower(), position, sizes))
        for position, (size, name) in enumerate(zip(sizes, names, strict=True))
    )


def _role(name: str, position: int, sizes: list[int | None]) -> Role:
    if re.search(r"height|width|^[hw]$", name):
        return "side"
    if re.search(r"seq|len|time|token|frame", name):
        return "length"
    if "batch" in name or (position == 0 and len(sizes) > 1):
        return "batch"
    channels_last = (sizes[-1] or _MOST_CHANNELS + 1) <= _MOST_CHANNELS
    if len(sizes) != 4:
        return "length"
    return 3 if position == 1 and not channels_last else "side"


class _Uses:
    def __init__(self, model: ModelProto) -> None:
        self._readers: defaultdict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        self._sizes: dict[str, list[int]] = {}
        for graph in queries.all_graphs(model):
            for value in (*graph.input, *graph.value_info):
                self._sizes[value.name] = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
            self._sizes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
        nodes = list(queries.all_nodes(model))
        for node in nodes:
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
            if node.op_type == "Constant" and node.attribute and node.output:
                self._sizes[node.output[0]] = list(node.attribute[0].t.dims)
        for node in reversed(nodes):  # Quantized and cast weights.
            if node.op_type in _KEEP_AXES and node.input and node.output and node.input[0] in self._sizes:
                self._sizes.setdefault(node.output[0], self._sizes[node.input[0]])

    def index_limit(self, name: str) -> int | None:
        limits = []
        for node, position in self._reached(name, _KEEP_VALUES):
            if node.op_type in _INDEXED_BY_SECOND and position == 1:
                sizes, axis = self._sizes.get(node.input[0], []), _attribute(node, "axis", 0)
                along = sizes if node.op_type.endswith("ND") else sizes[axis:][:1]
                limits.append(min((size for size in along if size > 0), default=2))
        return min(limits, default=None)

    def forced_sizes(self, name: str, rank: int) -> dict[int, int]:
        forced = {}
        for node, position in self._reached(name, _KEEP_AXES | _ARITHMETIC):
            weights = self._sizes.get(node.input[1], []) if position == 0 and len(node.input) > 1 else []
            if len(weights) < 2:
                continue
            if node.op_type == "Conv":
                forced[1] = weights[1] * _attribute(node, "group", 1)
            elif node.op_type == "ConvTranspose":
                forced[1] = weights[0]
            elif node.op_type in ("MatMul", "Gemm") and not _attribute(node, "transA", 0):
                forced[rank - 1] = weights[-1 if _attribute(node, "transB", 0) else -2]
        return forced

    def _reached(self, name: str, through: set[str]) -> Iterator[tuple[NodeProto, int]]:
        pending, seen = [name], {name}
        while pending:
            for node, position in self._readers[pending.pop()]:
                yield node, position
                if node.op_type in through and (position == 0 or node.op_type == "Concat"):
                    pending += set(node.output) - seen
                    seen.update(node.output)


def _attribute(node: NodeProto, name: str, default: int) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), default)
