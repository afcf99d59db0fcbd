"""Writes a model that was derived from a user's, and its inputs, without ever holding its external weights."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto

from trtmatrix.files import replacing
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.validate import external_span

#: External weights up to this size in all go into the file itself, which is easier to send.
INLINE_BYTES = 64 << 20

_BLOCK = 16 << 20
_PAGE = 4096


def save_model(model: ModelProto, source: Path, destination: Path) -> None:
    """Write `model`, whose external weights lie in the folder `source`. This changes where `model` says they lie."""
    external = [tensor for tensor in queries.all_tensors(model) if tensor.data_location == TensorProto.EXTERNAL]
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
