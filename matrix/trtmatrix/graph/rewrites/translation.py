"""Says how a node of one opset is written in another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.defs import OpSchema

from trtmatrix.graph.arrays import Array
from trtmatrix.graph.rewrites.builder import Builder
from trtmatrix.graph.rewrites.rule import (
    attribute,
    constant,
    input_of,
    is_used,
    require,
    require_constant,
    require_rank,
    require_size,
    require_type,
)

#: The changes of meaning between these opsets are all handled here. A newer opset may have others.
KNOWN_OPSETS = range(6, 30)

#: Attributes that became inputs under another name.
_INPUT_NAMES = {("Pad", "value"): "constant_value", ("TopK", "k"): "K"}
#: The opset in which an attribute got a value.
_NEW_MODES = {
    ("Pad", "wrap"): 19,
    ("Resize", "half_pixel_symmetric"): 19,
    **{(name, mode): 18 for name in ("ScatterElements", "ScatterND") for mode in ("max", "min")},
    **{(name, "mean"): 29 for name in ("ScatterElements", "ScatterND")},
}
#: The opset in which an operator changed in a way that is not translated.
_BREAKS = {
    "Scan": 9,
    "OneHot": 11,
    "GroupNormalization": 21,
    **dict.fromkeys(("OptionalGetElement", "OptionalHasElement"), 18),
    **dict.fromkeys(("HammingWindow", "LinearAttention", "MeanVarianceNormalization"), 29),
}
#: These matter only to types that the other opset lacks, or were hints.
_DROPPED = {"saturate", "round_mode", "consumed_inputs", "output_sequence", "broadcast"}
_GRID_SAMPLE_MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}


@dataclass
class Call:
    """An operator with its operands. An array stands for a constant that has to be added."""

    operator: str
    inputs: list[ir.Value | Array | None]
    attributes: dict[str, Any]

    def write(self, op: Builder, outputs: int) -> list[ir.Value]:
        inputs = [op.constant(each) if isinstance(each, np.ndarray) else each for each in self.inputs]
        return op.several(self.operator, outputs, *inputs, **self.attributes)


def translate(node: ir.Node, source: int, target: int) -> Call | None:
    """Return what computes at opset `target` what the node computes at `source`. None if the node itself does."""
    name = node.op_type
    require(onnx.defs.has(name, source), f"opset {source} has no {name}")
    renamed = {"Upsample": "Resize", "Scatter": "ScatterElements"}.get(name, name) if target >= 11 else name
    require(onnx.defs.has(renamed, target), f"opset {target} has no {name}")
    old, new = onnx.defs.get_schema(name, source), onnx.defs.get_schema(renamed, target)
    if (old.name, old.since_version) == (new.name, new.since_version):
        return None
    require(source in KNOWN_OPSETS, f"the changes of opset {source} are not known")
    opsets = range(min(source, target) + 1, max(source, target) + 1)
    require(_BREAKS.get(name) not in opsets, f"{name} has another meaning in opset {target}")
    require_types(node, new, target)
    call = Call(renamed, list(node.inputs), {key: each.value for key, each in node.attributes.items()})
    before = (name, list(map(id, call.inputs)), dict(call.attributes))
    (_raise_meaning if source < target else _lower_meaning)(node, call, opsets)
    _move_operands(node, call, old, new, target)
    return None if before == (call.operator, list(map(id, call.inputs)), call.attributes) else call


def require_types(node: ir.Node, schema: OpSchema, opset: int) -> None:
    # The inputs of Resize changed places, and only the first one has a choice of types.
    inputs = node.inputs[:1] if schema.name == "Resize" else node.inputs
    outputs = [value if is_used(value) else None for value in node.outputs]
    for values, formals in ((inputs, schema.inputs), (outputs, schema.outputs)):
        is_variadic = bool(formals) and formals[-1].option == OpSchema.FormalParameterOption.Variadic
        repeated = [formals[-1]] * len(values) if is_variadic else []
        for value, formal in zip(values, [*formals, *repeated], strict=False):
            if value is not None and isinstance(value.type, ir.TensorType):
                kind = value.type.dtype.name.lower()
                require(f"tensor({kind})" in formal.types, f"{schema.name} has no type {kind} in opset {opset}")


def _lower_meaning(node: ir.Node, call: Call, opsets: range) -> None:
    name, attributes, x = node.op_type, call.attributes, input_of(node, 0)
    for value in attributes.values():
        require(not isinstance(value, str) or _NEW_MODES.get((name, value)) not in opsets, f"{name} has '{value}'")
    if name == "Gemm" and 29 in opsets:
        require(require_rank(x) == 2, "the first operand of Gemm is not a matrix")
    elif name == "Mod" and 28 in opsets:
        require(attributes.get("fmod") or require_type(x).is_integer(), "Mod rounds the quotient of floats down")
    elif name in ("AveragePool", "MaxPool", "LpPool"):
        require(22 not in opsets or not attributes.get("ceil_mode"), f"{name} has ceil_mode")
        if name != "MaxPool" and set(attributes.get("dilations", ())) == {1}:
            del attributes["dilations"]
    elif name == "GridSample" and 20 in opsets:
        mode = attributes.get("mode", "linear")
        require(require_rank(x) == 4 and mode in _GRID_SAMPLE_MODES, "GridSample is not that of an image")
        attributes["mode"] = _GRID_SAMPLE_MODES[mode]
    elif name == "DFT" and 20 in opsets:
        axis = input_of(node, 2)
        attributes["axis"] = (-2 if axis is None else require_constant(axis, "the axis").item()) % require_rank(x)
        del call.inputs[2:]
    elif name == "Split" and 18 in opsets and (parts := attributes.pop("num_outputs", None)):
        size = require_size(x, attributes.get("axis", 0))
        call.inputs[1:] = [np.diff(np.minimum(np.arange(parts + 1, dtype=np.int64) * -(-size // parts), size))]
    elif name.startswith("Reduce") and (axes := constant(input_of(node, 1))) is not None and axes.size:
        attributes.pop("noop_with_empty_axes", None)
    elif name == "Resize":
        is_crop = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        require(not is_crop or input_of(node, 3), "Resize crops by scales")
    elif name in ("Softmax", "LogSoftmax", "Hardmax") and 13 in opsets:
        _require_last_axis(node, call, default=-1)


def _raise_meaning(node: ir.Node, call: Call, opsets: range) -> None:
    name, attributes, x = node.op_type, call.attributes, input_of(node, 0)
    require(name not in ("GridSample", "DFT") or 20 not in opsets, f"{name} changed in opset 20")
    if 7 in opsets:
        _raise_from_opset_6(node, call)
    if name in ("Softmax", "LogSoftmax", "Hardmax") and 13 in opsets:
        _require_last_axis(node, call, default=1)
    elif name in ("Upsample", "Resize") and 11 in opsets:
        scales = np.array(attributes.pop("scales"), np.float32) if "scales" in attributes else node.inputs[1]
        if name == "Resize" and attributes.get("mode", "nearest") == "nearest":
            # Opset 10 does not say how to round, and the runtimes differ when they shrink an image.
            require((require_constant(node.inputs[1], "the scale of Resize") >= 1).all(), "Resize shrinks its input")
        call.inputs = [x, None if 13 in opsets else np.zeros(0, np.float32), scales]
        attributes.update(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    elif name == "Resize" and 13 in opsets:
        require("tf_half_pixel_for_nn" not in attributes.values(), "Resize has 'tf_half_pixel_for_nn'")
        call.inputs[1:] = [None if getattr(constant(each), "size", 1) == 0 else each for each in node.inputs[1:]]
    elif name == "RoiAlign" and 16 in opsets:
        attributes["coordinate_transformation_mode"] = "output_half_pixel"
    elif name == "BatchNormalization" and 14 in opsets:
        require(len(node.outputs) == 1, "BatchNormalization is in training mode")
    elif name == "Split" and 18 in opsets and input_of(node, 1) is None and "split" not in attributes:
        attributes["num_outputs"] = len(node.outputs)
    elif name == "Clip" and 11 in opsets and require_type(x) == ir.DataType.DOUBLE:
        limit = float(np.finfo(np.float32).max)
        call.attributes = {"min": -limit, "max": limit} | attributes


def _raise_from_opset_6(node: ir.Node, call: Call) -> None:
    if node.op_type in ("BatchNormalization", "Dropout"):
        require(call.attributes.pop("is_test", 0), f"{node.op_type} is in training mode")
    elif node.op_type == "PRelu":
        require(require_constant(node.inputs[1], "the slope").size == 1, "PRelu has a slope for each channel")
    elif attribute(node, "broadcast") and "axis" in call.attributes:
        first, second = map(require_rank, node.inputs)
        require(call.attributes.pop("axis") + second == first, f"{node.op_type} broadcasts along an inner axis")


def _require_last_axis(node: ir.Node, call: Call, default: int) -> None:
    """Before opset 13 these operators work on all the axes from `axis` on."""
    axis = call.attributes.setdefault("axis", default)
    require(axis == -1 or axis == require_rank(node.inputs[0]) - 1, f"{node.op_type} is not on the last axis")


def _move_operands(node: ir.Node, call: Call, old: OpSchema, new: OpSchema, opset: int) -> None:
    """Turn attributes into inputs or back, and drop those attributes that have their default."""
    positions = {each.name: position for position, each in enumerate(new.inputs)}
    for name in [name for name in call.attributes if name not in new.attributes]:
        value, role = call.attributes.pop(name), _INPUT_NAMES.get((old.name, name), name)
        if role in positions:
            call.inputs += [None] * (positions[role] + 1 - len(call.inputs))
            call.inputs[positions[role]] = _as_input(node, value)
        elif name not in _DROPPED:
            default = old.attributes[name].default_value if name in old.attributes else onnx.AttributeProto()
            is_default = default.type and ir.serde.deserialize_attribute(default).value == value
            require(is_default, f"{old.name} has no '{name}' in opset {opset}")
    for position in range(len(call.inputs) - 1, new.max_input - 1, -1):
        if isinstance(given := call.inputs.pop(), ir.Value):
            role = old.inputs[position].name
            require(role in new.attributes, f"{old.name} has no '{role}' in opset {opset}")
            if (array := require_constant(given, f"'{role}' of {old.name}")).size:
                call.attributes[role] = array.tolist()
    require(len(call.inputs) >= new.min_input, f"{old.name} needs more inputs in opset {opset}")


def _as_input(node: ir.Node, value: Any) -> Array | None:
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return np.array(value, require_type(node.inputs[0]).numpy())
    return np.array(value, np.int64, ndmin=1) if np.size(value) else None
