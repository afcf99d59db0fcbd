"""The routes from an ONNX file to an engine's outputs. The same file can fail differently on each."""

import importlib
from typing import Type

from .base import Frontend

_CLASSES = {
    "python": (".python_api", "PythonApi"),
    "python-bindings": (".python_api", "PythonBindings"),
    "trtexec": (".trtexec", "Trtexec"),
    "polygraphy": (".polygraphy_api", "Polygraphy"),
    "onnx2trt": (".onnx_trt", "Onnx2trt"),
    "onnx-tensorrt": (".onnx_trt", "Backend"),
}


def frontend_class(name: str) -> Type[Frontend]:
    module, attribute = _CLASSES[name]
    found: Type[Frontend] = getattr(importlib.import_module(module, __name__), attribute)
    return found
