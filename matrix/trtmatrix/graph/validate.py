"""Refuses, in one sentence and before any environment is made, a file that is not a whole ONNX model."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, TensorProto

from trtmatrix.errors import InputError
from trtmatrix.graph import file_type, queries
from trtmatrix.worker.tensors import NUMPY_TYPES, byte_size


@dataclass(frozen=True)
class ValidatedModel:
    #: Absolute. Its folder holds any external weights.
    path: Path
    #: With external weights left on disk.
    model: ModelProto
    weight_files: tuple[Path, ...]


def validate_model(given: Path) -> ValidatedModel:
    """Raise InputError unless the file is a whole ONNX model within the limits, with all its weights beside it."""
    try:
        model = _read(given)
        _check_text(model)
        _check_size(model)
        _check_wiring(model)
        path = _home(given, model)
        return ValidatedModel(path, model, _weight_files(model, path.parent))
    except OSError as error:
        raise InputError(f"{error.filename or given} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{given} {error}.") from None


def case_names(paths: Sequence[Path]) -> list[str]:
    """Name each file without ``.onnx``, and with as many of its folders as it takes to tell it from the others."""
    parts = [Path(os.path.abspath(path)).parts[1:] for path in paths]
    parts = [(*each[:-1], each[-1].removesuffix(".onnx") or each[-1]) for each in parts]
    names = []
    for path, own in zip(paths, parts, strict=True):
        others = [each for each in parts if each is not own]
        lengths = (count for count in range(1, len(own) + 1) if all(each[-count:] != own[-count:] for each in others))
        length = next(lengths, None)
        names.append("/".join(own[-length:]) if length else str(path))
    return names


def _read(path: Path) -> ModelProto:
    if not path.is_file():
        raise ValueError(
            "is a folder" if path.is_dir() else "is not a plain file" if path.exists() else "does not exist"
        )
    if any("\ud800" <= letter <= "\udfff" for letter in str(path.resolve())):
        raise ValueError("has a path that is not UTF-8; rename it")
    if objection := file_type.rejection_reason(path):
        raise ValueError(objection)
    try:
        model = queries.load_graph(path)
    except DecodeError:
        raise ValueError(file_type.NOT_ONNX) from None
    if not model.HasField("graph"):
        raise ValueError("is cut off before its graph" if model.ir_version else file_type.NOT_ONNX)
    if not model.opset_import:  # It comes last in the file.
        raise ValueError("is cut off after its graph, or was saved without an opset")
    if not model.graph.output:
        raise ValueError("has no outputs")
    return model


def _home(given: Path, model: ModelProto) -> Path:
    """Follow a link, since a container cannot, unless the weights lie beside the link itself."""
    target, link = given.resolve(), given.absolute().parent.resolve() / given.name
    return target if all(os.path.exists(target.parent / name) for name in queries.external_files(model)) else link


def _check_text(model: ModelProto) -> None:
    """Protobuf hands over text that is not UTF-8 as bytes."""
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
    """Count nodes as a parser will, with each call of a local function written out."""
    functions = {(function.domain, function.name): function for function in model.functions}
    known: dict[tuple[str, str], int] = {}

    def count(nodes: Iterable[NodeProto], depth: int) -> int:
        if depth > file_type.MOST_NESTING:
            raise ValueError(file_type.TOO_DEEP)
        total = 0
        for node in nodes:
            key = node.domain, node.op_type
            if key in functions and key not in known:
                known[key] = count(functions[key].node, depth + 1)
            total += known.get(key, 1) + sum(count(graph.node, depth + 1) for graph in queries.subgraphs(node))
        return total

    if count(model.graph.node, 0) > file_type.MOST_NODES:
        raise ValueError(file_type.TOO_MANY_NODES)


def _check_wiring(model: ModelProto) -> None:
    """Only what no consumer could accept. ONNX's checker also refuses plugin nodes, which TensorRT takes."""
    graph = model.graph
    made = Counter(name for node in graph.node for name in node.output)
    known = {"", *made, *(each.name for each in (*graph.input, *graph.initializer))}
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
    for tensor in queries.all_tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            location, offset, length = external_span(tensor)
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


def external_span(tensor: TensorProto) -> tuple[str, int, int]:
    """Return the file, offset and length of an external tensor."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset, length = entries.get("location", ""), entries.get("offset", "0"), entries.get("length", "0")
    if not (location and "\0" not in location and (offset + length).isdigit()):
        raise ValueError(f"does not say rightly where the weights of '{tensor.name}' lie")
    dtype = TensorProto.DataType.Name(tensor.data_type).lower()
    whole = math.prod(tensor.dims) * byte_size(dtype, ()) if dtype in NUMPY_TYPES else byte_size(dtype, (*tensor.dims,))
    return location, int(offset or 0), int(length or 0) or whole
