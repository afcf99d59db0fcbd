"""Checks that a file is a complete ONNX model. Parsing can take any amount of memory, so this runs in a worker."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, TensorProto

from trtmatrix.errors import InputError
from trtmatrix.graph import file_type, queries
from trtmatrix.worker import channel

MAX_NODES = 500_000
#: Of subgraphs, such as an If in a Loop, and of functions that call functions.
MAX_NESTING = 24

_TOO_DEEP = f"nests subgraphs or functions more than {MAX_NESTING} deep, which is the limit"


@dataclass(frozen=True)
class ValidatedModel:
    #: Absolute. Its folder holds any external weights.
    path: Path
    #: With external weights left on disk.
    model: ModelProto
    weight_files: tuple[Path, ...]


def validate_model(given: Path, shown_as: str | None = None) -> ValidatedModel:
    """Raise InputError unless the file is a complete ONNX model within the limits, with all its weights beside it."""
    file_type.check_file_type(given)
    try:
        model = _parse(given)
        _check_text(model)
        _check_connections(model)
        path = _real_path(given, model)
        return ValidatedModel(path, model, _weight_files(model, path.parent))
    except OSError as error:
        raise InputError(f"{error.filename or given} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{shown_as or given} {error}.") from None


def checker_error(model: Path | ModelProto, *, allow_newer: bool = True) -> str:
    """Return why ONNX's checker refuses the model, or nothing. It may be newer than the installed onnx."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        if not (allow_newer and "ir_version" in str(error)):
            return f"the file is not valid ONNX: {channel.describe(error)}"
    return ""


def _parse(path: Path) -> ModelProto:
    try:
        model = queries.load_graph(path)
    except DecodeError as error:  # Protobuf has one exception for every cause.
        raise ValueError(_TOO_DEEP if "MaxDepth" in str(error) else file_type.unparsable_reason(path)) from None
    if not model.HasField("graph"):
        raise ValueError("is cut off before its graph" if model.ir_version else file_type.NOT_ONNX)
    _check_size(model)
    if not model.opset_import:  # It comes last in the file.
        raise ValueError("is cut off after its graph, or was saved without an opset")
    if not model.graph.output:
        raise ValueError("has no outputs")
    return model


def _real_path(given: Path, model: ModelProto) -> Path:
    """Follow a link, since a container cannot, unless the weights lie beside the link itself."""
    target, link = given.resolve(), given.absolute().parent.resolve() / given.name
    return target if all(os.path.exists(target.parent / name) for name in queries.external_files(model)) else link


def _check_text(model: ModelProto) -> None:
    """Protobuf returns text that is not UTF-8 as bytes."""
    values = (*model.graph.input, *model.graph.output)
    texts = chain(
        (text for node in queries.all_nodes(model) for text in (node.op_type, *node.input, *node.output)),
        (entry.value for tensor in queries.all_tensors(model) for entry in tensor.external_data),
        (axis.dim_param for value in values for axis in value.type.tensor_type.shape.dim),
        (value.name for value in values),
    )
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(file_type.NOT_ONNX)


def _check_size(model: ModelProto) -> None:
    """Count nodes as a parser will, with each call of a local function inlined."""
    functions = queries.local_functions(model)
    sizes: dict[tuple[str, str], int] = {}

    def count(nodes: Iterable[NodeProto], depth: int) -> int:
        if depth > MAX_NESTING:
            raise ValueError(_TOO_DEEP)
        total = 0
        for node in nodes:
            key = node.domain, node.op_type
            if key in functions and key not in sizes:
                sizes[key] = count(functions[key].node, depth + 1)
            total += sizes.get(key, 1) + sum(count(graph.node, depth + 1) for graph in queries.subgraphs(node))
            if total > MAX_NODES:
                raise ValueError(too_many)
        return total

    too_many = f"has more than {MAX_NODES:,} nodes, which is the limit"
    if sum(len(body.node) for body in (model.graph, *model.functions)) > MAX_NODES:
        raise ValueError(too_many)
    count(model.graph.node, 0)


def _check_connections(model: ModelProto) -> None:
    """Refuse only what no runtime accepts. ONNX's checker also refuses plugin nodes, which TensorRT takes."""
    graph = model.graph
    known = {"", *(each.name for each in (*graph.input, *graph.initializer))}
    known |= {name for node in graph.node for name in node.output}
    known |= {each.values.name for each in graph.sparse_initializer}
    used = [*(name for node in graph.node for name in node.input), *(value.name for value in graph.output)]
    for name in used:
        if name not in known:
            raise ValueError(f"is not valid ONNX: nothing produces the tensor '{name}'")
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type not in TensorProto.DataType.values():
            raise ValueError(f"gives '{value.name}' a type that the installed onnx does not know")


def _weight_files(model: ModelProto, folder: Path) -> tuple[Path, ...]:
    needed: Counter[str] = Counter()
    for location, offset, length in map(queries.external_span, queries.external_tensors(model)):
        needed[location] = max(needed[location], offset + length)
    for location, size in needed.items():
        path = folder / location
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise ValueError(f"names the weights '{location}', which lie outside its folder")
        if not Path(os.path.realpath(path)).is_relative_to(folder):
            raise ValueError(f"has its weights '{location}' behind a link that lies outside its folder; use `cp -L`")
        if not path.is_file():
            raise ValueError(f"needs the external weights '{location}', which are missing from {folder}")
        with path.open("rb") as stream:
            if stream.read(64).startswith(b"version https://git-lfs"):
                raise ValueError(f"has a Git LFS pointer for its weights '{location}'; fetch them with `git lfs pull`")
        if (found := path.stat().st_size) < size:
            raise ValueError(f"has its weights '{location}' cut off: {found:,} bytes of {size:,}")
    return tuple(folder / location for location in needed)
