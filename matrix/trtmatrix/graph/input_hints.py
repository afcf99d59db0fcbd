"""Describes a model's inputs, and guesses what each is for from its name and from the nodes that read it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from onnx import ModelProto, TensorProto, ValueInfoProto

from trtmatrix.graph import queries
from trtmatrix.graph.axis_formulas import terms_of
from trtmatrix.graph.decoder_axes import decoder_roles
from trtmatrix.graph.readers import KEEP_AXES, KEEP_VALUES, integer_attribute, readers, sizes_of
from trtmatrix.graph.value_hints import Scale, measured_axis, scale_kind

if TYPE_CHECKING:
    import onnx_ir as ir

#: What a dynamic axis counts. A number is the only size that the weights allow. A decoder has new "tokens", the
#: "past" ones in its cache, and a mask over the "total" of both.
Role = Literal["batch", "side", "length", "tokens", "past", "total"] | int

_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
_INDEXED_BY_SECOND = {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Scatter"}
_MAX_CHANNELS = 4
_INTEGERS = (TensorProto.INT16, TensorProto.INT32, TensorProto.INT64, TensorProto.UINT32, TensorProto.UINT64)


class Axis(NamedTuple):
    #: None if it is dynamic.
    size: int | None
    name: str = ""
    role: Role = "length"
    #: If the name is a formula, the names in it.
    terms: tuple[str, ...] = ()

    @property
    def is_derived(self) -> bool:
        return bool(self.terms) or self.role == "total"


class Input(NamedTuple):
    name: str
    #: ONNX's number for the type. 0 for a sequence or anything else that is not a tensor.
    element_type: int
    #: None if even the rank is unknown.
    axes: tuple[Axis, ...] | None
    #: For indices: how many things there are to choose from.
    limit: int | None = None
    #: For lengths: the input that they measure, and the position of its axis.
    length_of: tuple[str, int] | None = None
    scale: Scale | None = None

    def key(self, position: int) -> str:
        """Return what identifies an axis among those of all inputs: its name, if it has one."""
        return (self.axes or ())[position].name or f"{self.name}[{position}]"

    @property
    def dynamic_axes(self) -> dict[int, Axis]:
        return {position: axis for position, axis in enumerate(self.axes or ()) if axis.size is None}

    @property
    def is_integer(self) -> bool:
        return self.element_type in _INTEGERS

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
    """Without hints, the nodes are not read and onnx-ir is not imported, which saves half a second."""
    found: dict[str | None, ir.Value] = {}
    if with_hints:
        from trtmatrix.graph import dataflow

        with suppress(Exception):  # Hints are optional, and TensorRT takes files that onnx-ir does not.
            analysed = dataflow.for_analysis(model)
            found = {value.name: value for value in analysed.graph.inputs}
            dataflow.inline_functions(analysed)
    declared = queries.real_inputs(model)
    values = {each.name: found.get(each.name) for each in declared}
    names = {axis.dim_param for each in declared for axis in each.type.tensor_type.shape.dim}
    inputs = [
        Input(each.name, each.type.tensor_type.elem_type, _axes(each, value, names), _index_limit(value))
        for each in declared
        for value in [values[each.name]]
    ]
    with suppress(Exception):  # A node may lack an input that its operator needs.
        return _with_purposes(inputs, values, [output.name for output in model.graph.output])
    return inputs


def _with_purposes(inputs: list[Input], values: Mapping[str, ir.Value | None], outputs: list[str]) -> list[Input]:
    """Add the hints that come from looking at all the inputs together."""
    roles = decoder_roles(inputs, values, outputs)
    inputs = [port._replace(length_of=measured_axis(port, inputs, values)) for port in inputs]
    batched = {port.name for port in inputs if port.axes and port.axes[0].role == "batch"}
    for port in inputs:
        if port.length_of and port.length_of[0] in batched and port.length_of[1] > 0:  # One length for each row.
            roles |= {(port.name, at): "batch" for at in port.dynamic_axes}
    return [_with_roles(port, roles)._replace(scale=scale_kind(port, values[port.name])) for port in inputs]


def _with_roles(port: Input, roles: Mapping[tuple[str, int], Role]) -> Input:
    axes = (axis._replace(role=roles.get((port.name, at), axis.role)) for at, axis in enumerate(port.axes or ()))
    return port._replace(axes=None if port.axes is None else tuple(axes))


def _axes(declared: ValueInfoProto, value: ir.Value | None, all_names: Collection[str]) -> tuple[Axis, ...] | None:
    tensor = declared.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    dims = tensor.shape.dim
    sizes = list(map(queries.size_of, dims))
    forced = _forced_sizes(value, len(dims))
    names = ["" if axis.dim_param in ("?", "-1", "None") else axis.dim_param for axis in dims]
    return tuple(
        Axis(size, name, forced.get(position) or _role(name.lower(), position, sizes), terms_of(name, all_names))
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


def _index_limit(value: ir.Value | None) -> int | None:
    limits = []
    for node, position in readers(value, KEEP_VALUES):
        if node.op_type in _INDEXED_BY_SECOND and position == 1:
            sizes = sizes_of(node.inputs[0])
            along = sizes if node.op_type.endswith("ND") else sizes[integer_attribute(node, "axis", 0) :][:1]
            limits.append(min((size for size in along if size > 0), default=2))
    return min(limits, default=None)


def _forced_sizes(value: ir.Value | None, rank: int) -> dict[int, int]:
    """Return, by axis, the only size that the weights of a convolution or matrix product allow."""
    forced = {}
    for node, position in readers(value, KEEP_AXES | _ARITHMETIC):
        weights = sizes_of(node.inputs[1]) if position == 0 and len(node.inputs) > 1 else []
        if len(weights) < 2:
            continue
        if node.op_type == "Conv":
            forced[1] = weights[1] * integer_attribute(node, "group", 1)
        elif node.op_type == "ConvTranspose":
            forced[1] = weights[0]
        elif node.op_type in ("MatMul", "Gemm") and not integer_attribute(node, "transA", 0):
            forced[rank - 1] = weights[-1 if integer_attribute(node, "transB", 0) else -2]
    return forced
