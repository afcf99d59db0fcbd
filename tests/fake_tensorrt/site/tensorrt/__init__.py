"""TensorRT's Python API, as far as the worker uses it, on top of ONNX Runtime. Valid Python 3.6.

A name exists only in the releases that have it, and misuse is answered as TensorRT answers it: mostly with a line in
the log and False or None.
"""

from . import faults as _faults
from .basics import *  # noqa: F403
from .building import *  # noqa: F403
from .release import CONFIG as _CONFIG
from .running import *  # noqa: F403

__version__ = _CONFIG["version"]

if _faults.inject("import", [], Logger()).refused:  # noqa: F405
    raise ImportError("libnvinfer.so: cannot open shared object file: No such file or directory")
