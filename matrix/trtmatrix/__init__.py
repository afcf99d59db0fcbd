"""A version-compatibility regression matrix for PyTorch, ONNX and TensorRT.

The names in ``__all__`` are the public Python API. The modules beneath are the implementation.
"""

from typing import TYPE_CHECKING

from trtmatrix.errors import InputError

if TYPE_CHECKING:
    from trtmatrix.api import load_results

__all__ = ["InputError", "__version__", "load_results"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    if name == "load_results":  # It brings pandas, which the command line can do without.
        from trtmatrix.api import load_results

        return load_results
    raise AttributeError(f"module 'trtmatrix' has no attribute '{name}'")
