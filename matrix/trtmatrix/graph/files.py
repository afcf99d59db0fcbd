"""Writes models and their inputs. Large external weights are copied in blocks, and never held in memory."""

from __future__ import annotations

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx import ModelProto, TensorProto

from trtmatrix.errors import InputError
from trtmatrix.files import replacing
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.queries import external_span

#: External weights up to this size in all go into the file itself, which is easier to send.
INLINE_BYTES = 64 << 20

_BLOCK = 16 << 20
_PAGE = 4096


def save_model(model: ModelProto, source: Path, destination: Path) -> None:
    """Write `model`, whose external weights lie in the folder `source`. This updates their locations in `model`."""
    external = queries.external_tensors(model)
    if sum(external_span(tensor)[2] for tensor in external) > INLINE_BYTES:
        _copy_weights(external, source, destination.with_name(f"{destination.name}.data"))
    else:
        for tensor in external:
            location, offset, length = external_span(tensor)
            with (source / location).open("rb") as stream:
                stream.seek(offset)
                tensor.raw_data = stream.read(length)
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    with replacing(destination) as draft:
        draft.write_bytes(model.SerializeToString())


def write_graph(model: ModelProto, destination: Path) -> None:
    """Write the model as it is, into a folder that nobody else reads yet."""
    onnx.save(model, destination, "protobuf")


def copy_model(source: Path, destination: Path) -> list[Path]:
    """Copy a model and its external weights byte for byte, and return the files that were read."""
    shutil.copyfile(source, destination)
    weights = queries.external_files(queries.load_graph(source))
    for name in weights:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"the external data '{name}' lies outside the model's folder")
        (destination.parent / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.parent / name, destination.parent / name)
    return [source, *(source.parent / name for name in weights)]


def serialize(model: ir.Model, default_folder: Path) -> ModelProto:
    """Return the model with absolute paths to its external weights, for `save_model`. Raises InputError.

    `default_folder` holds the weights of tensors that have no `base_dir`.
    """
    tensors = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
    tensors += [attribute.value for node in model.graph.all_nodes() for attribute in node.attributes.values()]
    folders: dict[str, Path] = {}
    for tensor in tensors:
        if isinstance(tensor, ir.ExternalTensor):
            folder = Path(tensor.base_dir or default_folder).resolve()
            if folders.setdefault(str(tensor.location), folder) != folder:
                raise InputError(f"The model has weights in two files named '{tensor.location}'. Rename one.")
    proto = ir.to_proto(model)
    for entry in (entry for tensor in queries.external_tensors(proto) for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = str(folders.get(entry.value, default_folder.resolve()) / entry.value)
            if not Path(entry.value).is_file():
                raise InputError(f"The model's external weights {entry.value} are missing.")
    return proto


def save_samples(samples: Sequence[Arrays], stem: Path) -> list[Path]:
    """Write ``STEM.npz``, ``STEM-2.npz`` and so on, as ``--inputs`` takes them."""
    paths = [stem.with_name(f"{stem.name}{f'-{index + 1}' if index else ''}.npz") for index in range(len(samples))]
    for path, sample in zip(paths, samples, strict=True):
        # Not numpy.savez, which takes an input named "file" for its own argument.
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            for name, array in sample.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    plain = array if array.dtype.isbuiltin == 1 else array.view(f"V{array.itemsize}")
                    np.lib.format.write_array(member, plain, allow_pickle=False)
    return paths


def _copy_weights(tensors: Sequence[TensorProto], source: Path, destination: Path) -> None:
    with replacing(destination) as draft, draft.open("wb") as copy:
        for tensor in tensors:
            location, offset, length = external_span(tensor)
            start = copy.seek(-(-copy.tell() // _PAGE) * _PAGE)  # Aligned, so that a runtime can map it.
            with (source / location).open("rb") as stream:
                stream.seek(offset)
                for done in range(0, length, _BLOCK):
                    copy.write(stream.read(min(_BLOCK, length - done)))
            tensor.ClearField("external_data")
            for key, value in (("location", destination.name), ("offset", start), ("length", length)):
                tensor.external_data.add(key=key, value=str(value))
