"""The routes from an ONNX file to an engine's outputs. The same file can fail differently on each."""

import importlib
from typing import Type

from .base import Frontend

_CLASSES = {
    "python": (".python_api", "PythonApi"),
    "python-bindings": (".python_api", "PythonBindings"),
}


def frontend_class(name: str) -> Type[Frontend]:
    module, attribute = _CLASSES[name]
    found: Type[Frontend] = getattr(importlib.import_module(module, __name__), attribute)
    return found
