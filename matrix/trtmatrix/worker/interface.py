"""Holds an engine's inputs and outputs against the model's."""

from typing import Dict, List, Optional

import numpy as np

from .job import Port, Rejected
from .tensors import NUMPY_TYPES, Tensor, from_array, to_array

#: The changes of type that TensorRT documents: it has no doubles, and before version 9 no 64-bit integers.
_NARROWED = {("int64", "int32"), ("double", "float")}


def check_ports(model: List[Port], engine: List[Port]) -> None:
    """Raise unless names, shapes and types came through building, saving and loading."""
    found = {(port["name"], port["is_input"]): port for port in engine}
    for port in model:
        problem = _difference(port, found.pop((port["name"], port["is_input"]), None))
        if problem:
            raise Rejected("{} '{}' {}".format(_role(port), port["name"], problem), silent=True)
    for port in found.values():
        raise Rejected("the engine has an {} '{}' that the model lacks".format(_role(port), port["name"]), silent=True)


def fit_feeds(feeds: Dict[str, Tensor], engine: List[Port]) -> Dict[str, Tensor]:
    """Return the engine's inputs, each in the type that the engine reports."""
    return {port["name"]: _cast(port, feeds[port["name"]]) for port in engine if port["is_input"]}


def _difference(wanted: Port, found: Optional[Port]) -> str:
    if found is None:
        return "is missing from the engine" if wanted.get("used", True) else ""
    if wanted["dtype"] != found["dtype"] and (wanted["dtype"], found["dtype"]) not in _NARROWED:
        return "has type {} in the engine and {} in the model".format(found["dtype"], wanted["dtype"])
    if wanted["shape"] is None or found["shape"] is None:
        return ""
    pairs = zip(wanted["shape"], found["shape"])
    if len(wanted["shape"]) != len(found["shape"]) or any(a != b and -1 not in (a, b) for a, b in pairs):
        return "has shape {} in the engine and {} in the model".format(found["shape"], wanted["shape"])
    return ""


def _cast(port: Port, tensor: Tensor) -> Tensor:
    if tensor.dtype == port["dtype"]:
        return tensor
    values = to_array(tensor)
    if port["dtype"] == "int32":
        # Clamped as the parser clamps constants, which keeps the meaning of "to the end" in a Slice. If the
        # values mattered, the comparison shows it.
        values = np.clip(values, np.iinfo(np.int32).min, np.iinfo(np.int32).max)
    return from_array(values.astype(NUMPY_TYPES[port["dtype"]]))


def _role(port: Port) -> str:
    return "input" if port["is_input"] else "output"
