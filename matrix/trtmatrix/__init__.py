"""A version-compatibility regression matrix for PyTorch, ONNX and TensorRT.

The names in ``__all__`` are the public Python API. The modules of the package are internal.
"""

from typing import TYPE_CHECKING

from trtmatrix.errors import HostError, InputError

if TYPE_CHECKING:
    from trtmatrix.api import check, compare, fix, load_operator_support, load_results, predict, run, upgrade
    from trtmatrix.workflows.check import CheckResult
    from trtmatrix.workflows.compare import CompareResult
    from trtmatrix.workflows.fix.command import FixResult
    from trtmatrix.workflows.predict import PredictResult
    from trtmatrix.workflows.run import RunResult
    from trtmatrix.workflows.upgrade import UpgradeResult

__all__ = [
    "CheckResult",
    "CompareResult",
    "FixResult",
    "HostError",
    "InputError",
    "PredictResult",
    "RunResult",
    "UpgradeResult",
    "__version__",
    "check",
    "compare",
    "fix",
    "load_operator_support",
    "load_results",
    "predict",
    "run",
    "upgrade",
]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """Import the API on first use, since every command and every pytest run on this host loads this file."""
    if name not in __all__:
        raise AttributeError(f"module 'trtmatrix' has no attribute '{name}'")
    from trtmatrix import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
