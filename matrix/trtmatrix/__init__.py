"""A version-compatibility regression matrix for PyTorch, ONNX and TensorRT.

The names in ``__all__`` are the public Python API. The modules beneath are the implementation.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trtmatrix.api import load_results
    from trtmatrix.errors import InputError

__all__ = ["InputError", "__version__", "load_results"]
__version__ = "0.1.0"

# Imported on first use, since every command and every pytest run on this host loads this file.
_HOMES = {"load_results": "trtmatrix.api", "InputError": "trtmatrix.errors"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'trtmatrix' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
