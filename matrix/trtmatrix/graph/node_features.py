"""The properties of a node that may decide whether a release supports it: types, ranks, attributes and constants.

The sweep stores them for each model, and `predict` computes them for a user's nodes. A name is the subject of a
sentence, such as "the rank of `B`". A property that cannot be read from the file is left out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import onnx
import onnx.inliner
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper
from onnx.defs import OpSchema

from trtmatrix.enums import LOCAL_FUNCTION, NOT_KNOWN
from trtmatrix.graph import queries
from trtmatrix.graph.operator_features import Operands, operator_features
from trtmatrix.graph.single_node import schema_of
from trtmatrix.store.records import Features

#: The values of a constant are read only if it has at most this many.
_MOST_VALUES = 4096
#: Each further shape inference may give the length of more computed shapes.
_MOST_INFERENCES = 3
#: Besides these inputs, those that must be integers are parameters. The values of the others are data.
_PARAMETERS = {"scales", "min", "max", "constant_value", "x_zero_point", "y_zero_point"}
#: Only the sign of these says something about the node.
_POSITIONS = {"indices", "starts", "ends", "shape", "sizes", "axes", "axis"}
#: These attributes are described by `operator_features`, or only repeat sizes.
_SKIPPED = {"equation", "perm", "hidden_size", "output_shape", "num_groups", "group", "to", "dtype", "output_datatype"}


class NodeFeatures(NamedTuple):
    #: The node's name, or the name of its first output.
    name: str
    #: With its domain, if that is not ONNX's own.
    operator: str
    features: Features


class _Value(NamedTuple):
    dtype: str | None = None
    #: None for an axis whose size is not known.
    shape: tuple[int | None, ...] | None = None
    #: `constant` or `a run-time input`. None if it is computed from constants and shapes, which a parser may fold.
    kind: str | None = "a run-time input"
    tensor: TensorProto | None = None
    #: The axes that follow a dynamic axis of an input. Another axis without a size may be static to a parser.
    dynamic_axes: tuple[int, ...] = ()


def features_of_nodes(model: ModelProto) -> Iterator[NodeFeatures]:
    """Yield each node of the graph, followed by the nodes of its subgraphs. It removes the values of large weights.

    A call of a local function has only one feature, which says so, and the nodes of its body are yielded too.
    """
    for tensor in queries.all_tensors(model):
        if math.prod(tensor.dims) > _MOST_VALUES:
            tensor.ClearField("raw_data")  # Shape inference would copy them twice.
    functions, opset = queries.local_functions(model), queries.opset_of(model) or 0
    calls = [node for node in queries.all_nodes(model) if (node.domain, node.op_type) in functions]
    yield from (
        NodeFeatures(_name(node), f"{node.domain}.{node.op_type}", {LOCAL_FUNCTION: "called"}) for node in calls
    )
    with suppress(RuntimeError, onnx.checker.ValidationError):
        model = onnx.inliner.inline_local_functions(model) if calls else model
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        for _ in range(_MOST_INFERENCES):
            if not _add_ranks_of_reshapes(model.graph):
                break
            model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    axes = (axis for each in queries.real_inputs(model) for axis in each.type.tensor_type.shape.dim)
    symbols = {axis.dim_param for axis in axes if queries.size_of(axis) is None}
    yield from _features_in(model.graph, {}, opset, symbols)


def _add_ranks_of_reshapes(graph: GraphProto) -> bool:
    """Shape inference loses the rank after a Reshape to a computed shape, although that shape's length gives it."""
    types = {each.name: each.type.tensor_type for each in graph.value_info}
    is_changed = False
    for node in (each for each in graph.node if each.op_type == "Reshape" and each.domain in queries.STANDARD_DOMAINS):
        sizes, result = types.get(node.input[-1]), types.get(node.output[0])
        lengths = [axis.dim_value for axis in sizes.shape.dim] if sizes else []
        if result and not result.HasField("shape") and len(lengths) == 1 and 0 < lengths[0] <= _MOST_VALUES:
            for axis in range(lengths[0]):
                result.shape.dim.add().dim_param = f"axis {axis} of {node.output[0]}"
            is_changed = True
    return is_changed


def _name(node: NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), ""))


def _features_in(graph: GraphProto, outer: dict[str, _Value], opset: int, symbols: set[str]) -> Iterator[NodeFeatures]:
    """`symbols` are the names of the dynamic axes of the model's inputs, where an axis may have an empty name."""
    declared = (*graph.output, *graph.value_info, *graph.input)
    values = outer | {each.name: _declared(each, symbols) for each in declared}
    values |= {each.name: _constant(each) for each in graph.initializer}
    read = {name for node in graph.node for name in node.input}
    read -= {name for node in graph.node if node.op_type == "Constant" for name in node.output}
    for node in graph.node:
        inputs = [values.get(name, _Value()) if name else None for name in node.input]
        is_standard = node.domain in queries.STANDARD_DOMAINS
        schema = schema_of(node, opset) if is_standard else None
        features = _features(node, schema, inputs, values.get(node.output[0], _Value())) if schema else {}
        if not symbols and features.get("the shape") == "dynamic":
            del features["the shape"]  # Shape inference gave up, and a parser may not.
        if features and values.get(node.output[0], _Value()).dtype == "uint8" and node.output[0] in read:
            features["a uint8 output"] = "read by another node"  # No model of one node shows that.
        operator = node.op_type if is_standard else f"{node.domain}.{node.op_type}"
        yield NodeFeatures(_name(node), operator, features)
        for subgraph in queries.subgraphs(node):
            yield from _features_in(subgraph, values, opset, symbols)
        values |= {name: _result(node, inputs, values.get(name, _Value())) for name in node.output}


def _declared(value: onnx.ValueInfoProto, symbols: set[str]) -> _Value:
    tensor = value.type.tensor_type
    dtype = _type_name(tensor.elem_type) if tensor.elem_type else value.type.WhichOneof("value")
    axes = tensor.shape.dim
    shape = tuple(map(queries.size_of, axes)) if tensor.HasField("shape") else None
    dynamic = tuple(at for at, size in enumerate(shape or ()) if size is None and axes[at].dim_param in symbols)
    return _Value(None if dtype == "tensor_type" else dtype, shape, dynamic_axes=dynamic)


def _kind_of_axis(value: _Value, axis: int) -> str | None:
    if value.shape is None or axis >= len(value.shape):
        return None
    return "static" if value.shape[axis] is not None else "dynamic" if axis in value.dynamic_axes else None


def _type_name(number: int) -> str:
    return str(TensorProto.DataType.Name(number)).lower()


def _constant(tensor: TensorProto) -> _Value:
    return _Value(_type_name(tensor.data_type), tuple(tensor.dims), "constant", tensor)


def _result(node: NodeProto, inputs: Sequence[_Value | None], declared: _Value) -> _Value:
    if node.op_type == "Constant":
        [value] = map(onnx.helper.get_attribute_value, node.attribute)
        if isinstance(value, TensorProto):
            return _constant(value)
        is_numbers = node.attribute[0].name.startswith(("value_int", "value_float"))
        tensor = (
            onnx.helper.make_tensor("", TensorProto.DOUBLE, [len(_as_list(value))], _as_list(value))
            if is_numbers
            else None
        )
        return declared._replace(kind="constant", tensor=tensor)
    if node.op_type == "Identity" and inputs[0]:
        return inputs[0]
    reads_data = (
        any(each.kind == "a run-time input" for each in inputs if each) and node.op_type not in queries.SHAPE_READERS
    )
    is_run_time = reads_data or node.op_type in queries.RANDOM_OPERATORS or any(queries.subgraphs(node))
    return declared if is_run_time else declared._replace(kind=None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _numbers(value: _Value) -> list[Any] | None:
    tensor = value.tensor
    if tensor is None or tensor.data_location == TensorProto.EXTERNAL or math.prod(tensor.dims) > _MOST_VALUES:
        return None
    return None if tensor.data_type == TensorProto.STRING else list(numpy_helper.to_array(tensor).ravel().tolist())


def _features(node: NodeProto, schema: OpSchema, inputs: Sequence[_Value | None], output: _Value) -> Features:
    first = next(filter(None, inputs), output)
    found: dict[str, Any] = {"the opset": max(schema.since_version, 7), "the type": first.dtype}
    found["the rank"] = None if first.shape is None else len(first.shape)
    shapes = [each.shape for each in inputs if each]
    if None not in shapes:
        found["the shape"] = "dynamic" if any(None in shape for shape in shapes if shape) else "static"
    if first.shape is not None and (1 in first.shape or None not in first.shape):
        found["the smallest axis"] = "of size 1" if 1 in first.shape else "larger than 1"
    floats = {each.dtype for each in inputs if each and each.dtype in ("float", "float16", "bfloat16", "double")}
    if len({each.type_str for each in schema.inputs if "tensor(float16)" in each.types}) > 1:
        found["the number of float types among the inputs"] = len(floats)
    if not schema.inputs or schema.outputs[0].type_str != schema.inputs[0].type_str:
        found["the output's type"] = output.dtype
    if schema.max_output > 1:
        found["the number of outputs"] = sum(map(bool, node.output))
    if schema.max_input > len(schema.inputs):
        found["the number of inputs"] = len(inputs)
    parameters = _attributes(node, schema, found) | _inputs(schema, inputs, found)
    for name, value in parameters.items():
        found |= {} if name in _SKIPPED else _described(name, value, first)
    if node.op_type in ("Conv", "ConvTranspose"):
        # Constant weights fix the number of channels, so a profile has only one size for that axis.
        has_weights = any(each and each.kind == "constant" for each in inputs[1:2])
        found["the channel axis"] = "static" if has_weights else _kind_of_axis(first, 1)
    if output.shape and len(output.shape) > queries.MAX_RANK:
        found["the output's rank"] = f"above {queries.MAX_RANK}"
    found |= operator_features(node.op_type, Operands([each and each.shape for each in inputs], parameters))
    return {name: value for name, value in found.items() if value is not None}


def _attributes(node: NodeProto, schema: OpSchema, found: dict[str, Any]) -> dict[str, Any]:
    """Add to `found` whether each attribute is given, and return the values that apply."""
    given, values = {each.name: each for each in node.attribute}, {}
    for name, formal in sorted(schema.attributes.items()):
        if not formal.required:
            found[f"`{name}`"] = "given" if name in given else "omitted"
        attribute = given.get(name, formal.default_value)
        if attribute.type in (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.FLOATS):
            values[name] = onnx.helper.get_attribute_value(attribute)
        elif attribute.type == AttributeProto.STRING:
            values[name] = attribute.s.decode(errors="replace")
    return values


def _inputs(schema: OpSchema, inputs: Sequence[_Value | None], found: dict[str, Any]) -> dict[str, Any]:
    """Add the kind, type and rank of each input to `found`, and return the values of the constant parameters."""
    values = {}
    for position, formal in enumerate(schema.inputs):
        value, name = inputs[position] if position < len(inputs) else None, formal.name
        found[f"`{name}`"] = (value.kind or NOT_KNOWN) if value else "omitted"
        if value and position:
            found[f"the rank of `{name}`"] = None if value.shape is None else len(value.shape)
        if value and len(formal.types) > 1 and formal.type_str != schema.inputs[0].type_str:
            found[f"the type of `{name}`"] = value.dtype or NOT_KNOWN
        is_parameter = name in _PARAMETERS or formal.types <= {"tensor(int32)", "tensor(int64)"}
        if value and is_parameter and (numbers := _numbers(value)):
            is_scalar = name == "K" or (value.shape == () and not name.endswith("zero_point"))
            values[name.lower()] = numbers[0] if is_scalar else numbers
    return values


def _described(name: str, value: Any, first: _Value) -> dict[str, Any]:
    numbers, shape = _as_list(value), first.shape
    if isinstance(value, str):
        return {f"the value of `{name}`": value}
    if not numbers or not all(map(math.isfinite, numbers)):
        return {}
    if name in _POSITIONS:
        found: dict[str, Any] = {f"the sign of `{name}`": "negative" if min(numbers) < 0 else "not negative"}
        if name == "axis" and shape:
            places, axis = {0: "the first axis", len(shape) - 1: "the last axis"}, numbers[0] % len(shape)
            found["the place of `axis`"] = places.get(axis, "an inner axis")
            found["the size along `axis`"] = _kind_of_axis(first, axis)
        return found | ({"the number of `axes`": len(numbers)} if name == "axes" else {})
    if not isinstance(value, list):
        return {f"the value of `{name}`": float(f"{value:.4g}") if isinstance(value, float) else value}
    return {f"the {word} value of `{name}`": pick(numbers) for word, pick in {"smallest": min, "largest": max}.items()}
