"""Converts between raw tensors and numpy arrays, for every ONNX type that has a fixed width."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import NUMPY_TYPES, Tensor, TensorRef
from trtmatrix.worker.tensors import is_exact as is_exact
from trtmatrix.worker.tolerance import FP16_MAX

Array = np.ndarray[Any, Any]
#: Inputs or outputs, by name.
Arrays = dict[str, Array]


def to_array(tensor: Tensor) -> Array:
    if tensor.dtype in NUMPY_TYPES:
        return np.asarray(tensors.to_array(tensor))
    import onnx  # Only for types that numpy lacks.

    kind = onnx.TensorProto.DataType.Value(tensor.dtype.upper())
    return onnx.numpy_helper.to_array(onnx.TensorProto(data_type=kind, dims=tensor.shape, raw_data=tensor.data))


def to_tensor(array: Array) -> Tensor:
    if array.dtype.name in NUMPY_TYPES.values():
        return tensors.from_array(array.astype(array.dtype.newbyteorder("="), copy=False))
    import onnx

    proto = onnx.numpy_helper.from_array(array)
    return Tensor(onnx.TensorProto.DataType.Name(proto.data_type).lower(), array.shape, proto.raw_data)


def numpy_type(element_type: int) -> np.dtype[Any]:
    """Return the numpy type for ONNX's number of an element type."""
    import onnx

    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))


def has_raw_form(value: object) -> bool:
    """Say whether a value can be stored as raw bytes. Strings, sequences and absent optionals cannot."""
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OUS"


def read_arrays(path: Path, slots: Mapping[str, TensorRef]) -> Arrays:
    return {name: to_array(tensor) for name, tensor in tensors.read(str(path), dict(slots)).items()}


def map_arrays(path: Path, slots: Mapping[str, TensorRef]) -> Arrays:
    """Like `read_arrays`, but a large array stays in the file. That file may be removed, and must not be rewritten."""
    large = {name: slot for name, slot in slots.items() if slot["size"] > 1 << 20 and slot["dtype"] in NUMPY_TYPES}
    arrays = read_arrays(path, {name: slot for name, slot in slots.items() if name not in large})
    for name, slot in large.items():
        arrays[name] = np.asarray(np.memmap(path, NUMPY_TYPES[slot["dtype"]], "r", slot["offset"], (*slot["shape"],)))
    return {name: arrays[name] for name in slots}


def write_arrays(stream: Any, arrays: Mapping[str, Array]) -> dict[str, TensorRef]:
    return tensors.write(stream, {name: _without_copy(np.asarray(array)) for name, array in arrays.items()})


def _without_copy(array: Array) -> Tensor:
    """Like `to_tensor`, but the data is a view of the array if that is in the right form."""
    if array.dtype.name not in NUMPY_TYPES.values() or not (array.dtype.isnative and array.flags.c_contiguous):
        return to_tensor(array)
    data: Any = array.reshape(-1).view(np.uint8).data
    return Tensor(to_tensor(np.empty(0, array.dtype)).dtype, array.shape, data)


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def with_tiny_values_raised(weights: Array) -> Array:
    """TensorRT and the FP16 converters make a tiny weight, such as an epsilon, the smallest number and not zero."""
    step = float(np.finfo(np.float16).smallest_subnormal)
    return np.where((weights > -step) & (weights < step), np.sign(weights) * step, weights).astype(weights.dtype)


def clamped_to_fp16(weights: Array) -> Array:
    """They also keep a finite weight, such as a mask, finite."""
    return np.where(np.isinf(weights), weights, np.clip(weights, -FP16_MAX, FP16_MAX))
