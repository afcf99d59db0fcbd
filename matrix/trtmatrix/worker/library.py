"""Loads TensorRT or TensorRT-RTX with its plugins, and reports its version and capabilities."""

import ctypes
import importlib
import re
from typing import Any, Dict, List, Optional, Set, Tuple

from . import channel, cuda

_MODULES = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx"}
_TYPE_NAMES = {"HALF": "float16", "BF16": "bfloat16", "FP8": "float8e4m3fn", "FP4": "float4e2m1", "E8M0": "float8e8m0"}


class TrtLibrary:
    """One per process: TensorRT keeps the first logger, and takes seconds to make its first builder."""

    def __init__(self, product: Optional[str], plugins: List[str]) -> None:
        self.trt = _import(product)
        self.product = "tensorrt-rtx" if self.trt.__name__.startswith("tensorrt_rtx") else "tensorrt"
        self.version: str = self.trt.__version__
        self.logger = _make_logger(self.trt)
        self.plugins = plugins
        self.gpus, self.gpu_problem = cuda.list_gpus()
        self._builder: Any = None
        self._device: Optional[cuda.Device] = None
        self.trt.init_libnvinfer_plugins(self.logger, "")
        for path in plugins:
            self._load_plugins(path)

    @property
    def release(self) -> Tuple[int, ...]:
        """Major, minor and patch. Only for the programs around TensorRT, whose features cannot be detected."""
        return tuple(map(int, re.findall(r"\d+", self.version)[:3]))

    @property
    def strongly_typed(self) -> bool:
        """Whether precision comes from the graph alone. Early RTX releases have an FP16 flag, which does nothing."""
        return self.product == "tensorrt-rtx" or not hasattr(self.trt.BuilderFlag, "FP16")

    @property
    def compute_capability(self) -> Tuple[int, ...]:
        """Of the GPU in use. Empty if there is none."""
        return tuple(int(part) for gpu in self.gpus[:1] for part in gpu["compute_capability"].split("."))

    @property
    def builder(self) -> Any:
        if self._builder is None:
            self._builder = self.trt.Builder(self.logger)
        return self._builder

    @property
    def device(self) -> cuda.Device:
        if self._device is None:
            self._device = cuda.Device()
        return self._device

    def clean_up(self) -> bool:
        """Free what a cell left on the GPU, and say whether CUDA is still usable."""
        try:
            if self.gpus:  # Even if nothing ran: the builder tries kernels too.
                self.device.synchronize()
                self.device.free_all()
        except cuda.CudaError as error:
            channel.log(f"[W] {error}")
            return False
        return True

    def plugin_names(self) -> Set[str]:
        registry = self.trt.get_plugin_registry()
        creators = registry.all_creators if hasattr(registry, "all_creators") else registry.plugin_creator_list
        return {creator.name for creator in creators}

    def loaded_versions(self) -> Dict[str, str]:
        """Return the native libraries in use. New bindings may load an old library from the library path."""
        with open("/proc/self/maps", "rb") as maps:
            names = re.findall(rb"/lib(nvinfer|tensorrt_rtx|nvonnxparser|cudart|cudnn)\.so\.([\d.]+)", maps.read())
        return {"lib" + name.decode(): version.decode() for name, version in names}

    def _load_plugins(self, path: str) -> None:
        ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
        registry = self.trt.get_plugin_registry()
        if exports_plugin_creators(path) and hasattr(registry, "load_library"):
            registry.load_library(path)


def exports_plugin_creators(plugin_library: str) -> bool:
    """Say whether a library exports its plugin creators. Older libraries register their plugins as they load."""
    handle = ctypes.CDLL(plugin_library)
    return hasattr(handle, "getCreators") or hasattr(handle, "getPluginCreators")


def type_name(dtype: Any) -> str:
    """Return ONNX's name for a TensorRT type. `trt.nptype` lacks some types, and in 8.4 it fails."""
    name = str(dtype).rpartition(".")[2]
    return _TYPE_NAMES.get(name, name.lower())


def _import(product: Optional[str]) -> Any:
    if product is not None:
        return importlib.import_module(_MODULES[product])
    try:
        return importlib.import_module("tensorrt")
    except ModuleNotFoundError as missing:
        if missing.name != "tensorrt":
            raise
        try:
            return importlib.import_module("tensorrt_rtx")
        except ModuleNotFoundError as error:
            raise (missing if error.name == "tensorrt_rtx" else error) from None


def _make_logger(trt: Any) -> Any:
    marks = {"INTERNAL_ERROR": "[F]", "ERROR": "[E]", "WARNING": "[W]", "INFO": "[I]"}

    def log(self: Any, severity: Any, message: str) -> None:
        mark = by_number.get(int(severity))  # Called for each of a build's thousands of verbose lines too.
        if mark is not None:
            channel.log("{} {}".format(mark, " ".join(message.split())))

    try:
        by_number = {int(getattr(trt.ILogger.Severity, name)): mark for name, mark in marks.items()}
        return type("Logger", (trt.ILogger,), {"log": log})()
    except (AttributeError, TypeError):  # Up to 8.0 this cannot be done. The stock logger prints to the log too.
        return trt.Logger(trt.Logger.INFO)
