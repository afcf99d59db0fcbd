"""The front ends that take an ONNX file to an engine's outputs. The same file can fail differently on each."""

from typing import Dict, Type

from .onnx_trt import Onnx2trt, OnnxTensorrtBackend
from .polygraphy_api import Polygraphy
from .python_api import PythonApi, PythonBindings
from .trtexec import Trtexec

#: By the name that ``--frontend`` takes. Each imports its third-party package only when it is used.
FRONTENDS: Dict[str, Type[PythonApi]] = {
    "python": PythonApi,
    "python-bindings": PythonBindings,
    "trtexec": Trtexec,
    "polygraphy": Polygraphy,
    "onnx2trt": Onnx2trt,
    "onnx-tensorrt": OnnxTensorrtBackend,
}
