"""Describes a model's inputs, and guesses what each is for from its name and from the nodes that read it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import onnx_ir as ir
from onnx import ModelProto, TensorProto, ValueInfoProto

from trtmatrix.graph import dataflow, queries

#: What a dynamic axis counts. A number is the only size that the weights allow.
Role = Literal["batch", "side", "length"] | int

#: These pass on their first input's values, and the first group keeps its axes too.
_KEEP_AXES = {"Cast", "Identity", "QuantizeLinear", "DequantizeLinear"}
_KEEP_VALUES = _KEEP_AXES | {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice"}
_KEEP_VALUES |= {"Split", "Gather", "Concat"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
_INDEXED_BY_SECOND = {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Scatter"}
_MAX_CHANNELS = 4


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


def describe_inputs(model: ModelProto, *, with_hints: bool = True) -> list[Input]:
    """Without hints, the nodes are not read, which is quicker."""
    values: dict[str | None, ir.Value] = {}
    if with_hints:
        with suppress(Exception):  # Hints are optional, and TensorRT takes files that onnx-ir does not.
            analysed = dataflow.for_analysis(model)
            values = {value.name: value for value in analysed.graph.inputs}
            dataflow.inline_functions(analysed)
    pairs = [(each, values.get(each.name) or ir.Value()) for each in queries.real_inputs(model)]
    return [
        Input(each.name, each.type.tensor_type.elem_type, _axes(each, value), _index_limit(value))
        for each, value in pairs
    ]


def _axes(declared: ValueInfoProto, value: ir.Value) -> tuple[Axis, ...] | None:
    tensor = declared.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    dims = tensor.shape.dim
    sizes = [axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None for axis in dims]
    forced = _forced_sizes(value, len(dims))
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
    channels_last = (sizes[-1] or _MAX_CHANNELS + 1) <= _MAX_CHANNELS
    if len(sizes) != 4:
        return "length"
    return 3 if position == 1 and not channels_last else "side"


def _index_limit(value: ir.Value) -> int | None:
    limits = []
    for node, position in _readers(value, _KEEP_VALUES):
        if node.op_type in _INDEXED_BY_SECOND and position == 1:
            sizes = _sizes(node.inputs[0])
            along = sizes if node.op_type.endswith("ND") else sizes[_integer(node, "axis", 0) :][:1]
            limits.append(min((size for size in along if size > 0), default=2))
    return min(limits, default=None)


def _forced_sizes(value: ir.Value, rank: int) -> dict[int, int]:
    """Return, by axis, the only size that the weights of a convolution or matrix product allow."""
    forced = {}
    for node, position in _readers(value, _KEEP_AXES | _ARITHMETIC):
        weights = _sizes(node.inputs[1]) if position == 0 and len(node.inputs) > 1 else []
        if len(weights) < 2:
            continue
        if node.op_type == "Conv":
            forced[1] = weights[1] * _integer(node, "group", 1)
        elif node.op_type == "ConvTranspose":
            forced[1] = weights[0]
        elif node.op_type in ("MatMul", "Gemm") and not _integer(node, "transA", 0):
            forced[rank - 1] = weights[-1 if _integer(node, "transB", 0) else -2]
    return forced


def _readers(value: ir.Value, through: set[str]) -> Iterator[tuple[ir.Node, int]]:
    """Yield each node that reads the value, directly or `through` these operators, and the position of that input."""
    pending, seen = [value], {value}
    while pending:
        for node, position in pending.pop().uses():
            yield node, position
            if node.op_type in through and (position == 0 or node.op_type == "Concat"):
                pending += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)


def _sizes(value: ir.Value | None) -> list[int]:
    """Return a value's shape, with 0 for a dynamic axis. A quantized or cast weight has the shape of its source."""
    seen = set()
    while value is not None and value not in seen:
        seen.add(value)
        node, tensor = value.producer(), value.const_value
        if node is not None and node.op_type == "Constant" and "value" in node.attributes:
            tensor = node.attributes["value"].value
        if (shape := getattr(tensor, "shape", value.shape)) is not None:
            return [size if isinstance(size, int) else 0 for size in shape]
        value = node.inputs[0] if node is not None and node.op_type in _KEEP_AXES and node.inputs else None
    return []


def _integer(node: ir.Node, name: str, default: int) -> int:
    value = node.attributes[name].value if name in node.attributes else None
    return value if isinstance(value, int) else default
