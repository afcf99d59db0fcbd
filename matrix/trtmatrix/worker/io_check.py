"""Checks an engine's inputs and outputs against the model's, and casts inputs to the engine's types."""

from typing import Dict, List, Optional

import numpy as np

from .job import IOTensor, Rejected
from .tensors import NUMPY_TYPES, Tensor, from_array, to_array

#: The changes of type that TensorRT documents: it has no doubles, and before version 9 no 64-bit integers.
_ALLOWED_NARROWING = {("int64", "int32"), ("double", "float")}


def check_io_tensors(model: List[IOTensor], engine: List[IOTensor]) -> None:
    """Raise unless names, shapes and types survived building, saving and loading."""
    found = {(io_tensor["name"], io_tensor["is_input"]): io_tensor for io_tensor in engine}
    for io_tensor in model:
        problem = _difference(io_tensor, found.pop((io_tensor["name"], io_tensor["is_input"]), None))
        if problem:
            raise Rejected("{} '{}' {}".format(_direction(io_tensor), io_tensor["name"], problem), silent=True)
    for io_tensor in found.values():
        raise Rejected(
            "the engine has an {} '{}' that the model lacks".format(_direction(io_tensor), io_tensor["name"]),
            silent=True,
        )


def fit_feeds(feeds: Dict[str, Tensor], engine: List[IOTensor]) -> Dict[str, Tensor]:
    """Return the engine's inputs, each in the type that the engine reports."""
    return {
        io_tensor["name"]: _cast(io_tensor, feeds[io_tensor["name"]]) for io_tensor in engine if io_tensor["is_input"]
    }


def _difference(wanted: IOTensor, found: Optional[IOTensor]) -> str:
    if found is None:
        return "is missing from the engine" if wanted.get("used", True) else ""
    if wanted["dtype"] != found["dtype"] and (wanted["dtype"], found["dtype"]) not in _ALLOWED_NARROWING:
        return "has type {} in the engine and {} in the model".format(found["dtype"], wanted["dtype"])
    if wanted["shape"] is None or found["shape"] is None:
        return ""
    pairs = zip(wanted["shape"], found["shape"])
    if len(wanted["shape"]) != len(found["shape"]) or any(a != b and -1 not in (a, b) for a, b in pairs):
        return "has shape {} in the engine and {} in the model".format(found["shape"], wanted["shape"])
    return ""


def _cast(io_tensor: IOTensor, tensor: Tensor) -> Tensor:
    if tensor.dtype == io_tensor["dtype"]:
        return tensor
    values = to_array(tensor)
    if io_tensor["dtype"] == "int32":
        # Clamped as the parser clamps constants, which keeps the meaning of "to the end" in a Slice. If the
        # values mattered, the comparison shows it.
        values = np.clip(values, np.iinfo(np.int32).min, np.iinfo(np.int32).max)
    return from_array(values.astype(NUMPY_TYPES[io_tensor["dtype"]]))


def _direction(io_tensor: IOTensor) -> str:
    return "input" if io_tensor["is_input"] else "output"
