"""Tensors as raw bytes with their ONNX type. numpy's own files would lose bfloat16 and int4."""

from typing import Any, BinaryIO, Dict, NamedTuple, Tuple

import numpy as np

#: Fills output buffers before a run, so that an output that was never written cannot pass. As a float it is huge and
#: not NaN, which a reference may correctly contain.
POISON = 0x7B

#: ONNX's names for the types that numpy has.
NUMPY_TYPES = {
    "float": "float32",
    "double": "float64",
    "float16": "float16",
    "bool": "bool",
    "complex64": "complex64",
    "complex128": "complex128",
}
NUMPY_TYPES.update({sign + "int" + bits: sign + "int" + bits for sign in ("", "u") for bits in ("8", "16", "32", "64")})
_ONNX_TYPES = {numpy_name: name for name, numpy_name in NUMPY_TYPES.items()}
_OTHER_BITS = {"bfloat16": 16, "int4": 4, "uint4": 4, "float4e2m1": 4}

#: Where a tensor is in a file: its ``dtype``, ``shape``, ``offset`` and ``size``.
TensorRef = Dict[str, Any]


class Tensor(NamedTuple):
    dtype: str
    shape: Tuple[int, ...]
    data: bytes


def byte_size(dtype: str, shape: Tuple[int, ...]) -> int:
    bits = 8 * np.dtype(NUMPY_TYPES[dtype]).itemsize if dtype in NUMPY_TYPES else _OTHER_BITS.get(dtype, 8)
    return (int(np.prod(shape, dtype=np.int64)) * bits + 7) // 8


def is_exact(array: Any) -> bool:
    """Say whether an array holds integers or booleans, which must match exactly."""
    return bool(array.dtype.kind in "iub" or array.dtype.name.startswith(("int", "uint")))


def from_array(array: Any) -> Tensor:
    array = np.asarray(array)
    return Tensor(_ONNX_TYPES[array.dtype.name], tuple(array.shape), array.tobytes())


def to_array(tensor: Tensor) -> Any:
    return np.frombuffer(tensor.data, dtype=NUMPY_TYPES[tensor.dtype]).reshape(tensor.shape)


def write(stream: BinaryIO, tensors: Dict[str, Tensor]) -> Dict[str, TensorRef]:
    """Append tensors to a file, and return where each is."""
    slots = {}
    for name, (dtype, shape, data) in tensors.items():
        slots[name] = {"dtype": dtype, "shape": list(shape), "offset": stream.tell(), "size": len(data)}
        stream.write(data)
    return slots


def read(path: str, slots: Dict[str, TensorRef]) -> Dict[str, Tensor]:
    tensors = {}
    with open(path, "rb") as stream:
        for name, slot in slots.items():
            stream.seek(slot["offset"])
            data = stream.read(slot["size"])
            if len(data) != slot["size"]:
                raise OSError(f"{path} is cut short")
            tensors[name] = Tensor(slot["dtype"], tuple(slot["shape"]), data)
    return tensors
