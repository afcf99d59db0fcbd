"""Loads ONNX models, and reads facts from them: operators, inputs and outputs, precision, weights, a fingerprint."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from trtmatrix.enums import Precision
from trtmatrix.files import file_digest
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.ports import Port
from trtmatrix.worker.tensors import NUMPY_TYPES, byte_size

STANDARD_DOMAINS = ("", "ai.onnx")
#: TensorRT takes no tensor with more axes.
MAX_RANK = 8

RANDOM_OPERATORS = {
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Bernoulli",
    "Multinomial",
}
#: These read only the shape of their input, and none of its values.
SHAPE_READERS = ("Shape", "Size")
_QDQ = frozenset({"QuantizeLinear", "DequantizeLinear"})


def load_graph(path: Path) -> ModelProto:
    """Load a model, leaving external weights on disk."""
    return onnx.load(path, format="protobuf", load_external_data=False)


def load_with_weights(path: Path) -> ModelProto:
    return onnx.load(path, format="protobuf")


def from_text(text: str, opset: int) -> ModelProto:
    """Parse ONNX's text syntax. A bare graph gets `opset` and the oldest IR version that has it."""
    if not text.lstrip().startswith("<"):
        text = f'<ir_version: {ir_version_for(opset)}, opset_import: ["" : {opset}]>\n{text}'
    return onnx.parser.parse_model(text)


def ir_version_for(opset: int) -> int:
    # Before IR 4 every initializer had to be an input too.
    return max(4, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]))


def opset_of(model: ModelProto) -> int | None:
    return next((each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS), None)


def local_functions(model: ModelProto) -> dict[tuple[str, str], FunctionProto]:
    return {(function.domain, function.name): function for function in model.functions}


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    """Yield every node, those of subgraphs and local functions too."""
    pending = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    while pending:
        node = pending.pop()
        yield node
        pending += [inner for graph in subgraphs(node) for inner in graph.node]


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from ([attribute.g] if attribute.HasField("g") else attribute.graphs)


def all_graphs(model: ModelProto) -> list[GraphProto]:
    return [model.graph, *(graph for node in all_nodes(model) for graph in subgraphs(node))]


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Yield every initializer and every tensor that is an attribute."""
    attributes = [attribute for node in all_nodes(model) for attribute in node.attribute]
    sparse = [each for graph in all_graphs(model) for each in graph.sparse_initializer]
    sparse += [each for attribute in attributes for each in attribute.sparse_tensors]
    sparse += [attribute.sparse_tensor for attribute in attributes if attribute.HasField("sparse_tensor")]
    yield from (tensor for graph in all_graphs(model) for tensor in graph.initializer)
    yield from (tensor for each in sparse for tensor in (each.values, each.indices))
    for attribute in attributes:
        yield from ([attribute.t] if attribute.HasField("t") else attribute.tensors)


def constants(model: ModelProto) -> dict[str, TensorProto]:
    """Return the initializers and the tensors of Constant nodes, by the name under which nodes read them."""
    found = {tensor.name: tensor for graph in all_graphs(model) for tensor in graph.initializer}
    for node in all_nodes(model):
        if node.op_type == "Constant":
            found |= {name: each.t for name in node.output for each in node.attribute if each.HasField("t")}
    return found


def external_tensors(model: ModelProto) -> list[TensorProto]:
    return [tensor for tensor in all_tensors(model) if tensor.data_location == TensorProto.EXTERNAL]


def external_files(model: ModelProto) -> list[str]:
    """Return the files that hold external weights, relative to the model's folder."""
    entries = (entry for tensor in external_tensors(model) for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def external_span(tensor: TensorProto) -> tuple[str, int, int]:
    """Return the file, offset and length of an external tensor. Raises ValueError."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset, length = entries.get("location", ""), entries.get("offset", "0"), entries.get("length", "0")
    if not (location and "\0" not in location and (offset + length).isdigit()):
        raise ValueError(f"has an invalid location, offset or length for the weights of '{tensor.name}'")
    dtype = TensorProto.DataType.Name(tensor.data_type).lower()
    whole = math.prod(tensor.dims) * byte_size(dtype, ()) if dtype in NUMPY_TYPES else byte_size(dtype, (*tensor.dims,))
    return location, int(offset or 0), int(length or 0) or whole


def node_count(model: ModelProto) -> int:
    return sum(1 for _ in all_nodes(model))


def operators(model: ModelProto) -> list[str]:
    local = local_functions(model)
    return sorted({node.op_type for node in all_nodes(model) if (node.domain, node.op_type) not in local})


def random_operators(model: ModelProto) -> list[str]:
    return sorted(RANDOM_OPERATORS.intersection(operators(model)))


def has_active_dropout(model: ModelProto, inputs: Arrays) -> bool:
    """Say whether a Dropout may be in training mode with a ratio above zero, given these inputs."""
    dropouts = (node for node in all_nodes(model) if node.op_type == "Dropout" and any(node.input[2:]))
    return any(all(inputs.get(name, True) for name in node.input[1:]) for node in dropouts)


def needs_int8_flag(operator_names: Collection[str]) -> bool:
    """Weakly typed releases refuse any Q or DQ node without the flag. One such node alone is computed exactly."""
    return not _QDQ.isdisjoint(operator_names)


def computes_in_int8(operator_names: Collection[str]) -> bool:
    """Only a graph that both quantizes and dequantizes has the rounding errors of INT8."""
    return _QDQ.issubset(operator_names)


def real_inputs(model: ModelProto) -> list[ValueInfoProto]:
    """Return the inputs that need feeding. Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def ports(model: ModelProto) -> list[Port]:
    used = {name for node in all_nodes(model) for name in node.input}
    inputs = [_port(value, is_input=True) | {"used": value.name in used} for value in real_inputs(model)]
    outputs = {value.name: _port(value, is_input=False) for value in model.graph.output}
    return [*inputs, *outputs.values()]


def output_types(model: ModelProto) -> dict[str, int]:
    """Return ONNX's number for the element type of each output. It is 0 for anything but a tensor."""
    return {value.name: value.type.tensor_type.elem_type for value in model.graph.output}


def own_precision(model: ModelProto) -> Precision:
    """Return the coarsest type that the graph's own nodes compute in."""
    nodes = list(all_nodes(model))
    if computes_in_int8({node.op_type for node in nodes}):
        return "int8"
    types = {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)}
    # A weight that is only cast to another type is merely stored in its own.
    computed = {name for node in nodes if node.op_type != "Cast" for name in node.input}
    types |= {tensor.data_type for name, tensor in constants(model).items() if name in computed}
    types |= {each.t.data_type for node in nodes if node.op_type != "Constant" for each in node.attribute}
    types |= {attribute.i for node in nodes for attribute in node.attribute if attribute.name == "to"}
    return "bf16" if TensorProto.BFLOAT16 in types else "fp16" if TensorProto.FLOAT16 in types else "fp32"


def clear_metadata(parts: Iterable[Any]) -> None:
    for part in parts:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")


def graph_digest(model: ModelProto, folder: Path, weights_digest: Callable[[Path], str] = file_digest) -> str:
    """Fingerprint the graph and its weights. This strips `model` of its metadata, to save copying it."""
    for field in ("producer_name", "producer_version", "domain", "model_version"):
        model.ClearField(field)
    graphs = all_graphs(model)
    values = [value for graph in graphs for value in (*graph.input, *graph.output, *graph.value_info)]
    clear_metadata([model, *graphs, *model.functions, *all_nodes(model), *values, *all_tensors(model)])
    for graph in graphs:
        graph.name = "graph"
    fingerprint = hashlib.sha256(model.SerializeToString(deterministic=True))
    for name in external_files(model):
        fingerprint.update(weights_digest(folder / name).encode())
    return fingerprint.hexdigest()[:24]


def size_of(axis: onnx.TensorShapeProto.Dimension) -> int | None:
    """Return None for a dynamic axis. Some exporters write a negative size for one."""
    return axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None


def _port(value: ValueInfoProto, *, is_input: bool) -> Port:
    tensor, kind = value.type.tensor_type, str(value.type.WhichOneof("value")).removesuffix("_type")
    sizes = [max(axis.dim_value, -1) if axis.HasField("dim_value") else -1 for axis in tensor.shape.dim]
    dtype = TensorProto.DataType.Name(tensor.elem_type).lower() if kind == "tensor" else kind
    return Port(name=value.name, dtype=dtype, shape=sizes if tensor.HasField("shape") else None, is_input=is_input)
