"""Checks an engine's inputs and outputs against the model's, and casts inputs to the engine's types."""

from typing import Dict, List, Optional

import numpy as np

from .job import IOTensor, Rejected
from .tensors import NUMPY_TYPES, Tensor, from_array, to_array

#: The changes of type that TensorRT documents: it has no doubles, and before version 9 no 64-bit integers.
_ALLOWED_NARROWING = {("int64", "int32"), ("double", "float")}


def check_io_tensors(model: List[IOTensor], engine: List[IOTensor]) -> None:
    """Raise unless names, shapes and types survived building, saving and loading."""
    found = {(io.name, io.is_input): io for io in engine}
    for io in model:
        problem = _difference(io, found.pop((io.name, io.is_input), None))
        if problem:
            raise Rejected(f"{_direction(io)} '{io.name}' {problem}", silent=True)
    for io in found.values():
        raise Rejected(f"the engine has an {_direction(io)} '{io.name}' that the model lacks", silent=True)


def fit_feeds(feeds: Dict[str, Tensor], engine: List[IOTensor]) -> Dict[str, Tensor]:
    """Return the engine's inputs, each in the type that the engine reports."""
    return {io.name: _cast(io, feeds[io.name]) for io in engine if io.is_input}


def _difference(wanted: IOTensor, found: Optional[IOTensor]) -> str:
    if found is None:
        return "is missing from the engine" if wanted.used else ""
    if wanted.dtype != found.dtype and (wanted.dtype, found.dtype) not in _ALLOWED_NARROWING:
        return f"has type {found.dtype} in the engine and {wanted.dtype} in the model"
    if wanted.shape is None or found.shape is None:
        return ""
    pairs = zip(wanted.shape, found.shape)
    if len(wanted.shape) != len(found.shape) or any(a != b and -1 not in (a, b) for a, b in pairs):
        return f"has shape {found.shape} in the engine and {wanted.shape} in the model"
    return ""


def _cast(io: IOTensor, tensor: Tensor) -> Tensor:
    if tensor.dtype == io.dtype:
        return tensor
    values = to_array(tensor)
    if io.dtype == "int32":
        # Clamped as the parser clamps constants, which keeps the meaning of "to the end" in a Slice. If the
        # values mattered, the comparison shows it.
        values = np.clip(values, np.iinfo(np.int32).min, np.iinfo(np.int32).max)
    return from_array(values.astype(NUMPY_TYPES[io.dtype]))


def _direction(io: IOTensor) -> str:
    return "input" if io.is_input else "output"
