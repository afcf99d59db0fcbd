"""Enumerations, shapes, loggers and plugins."""

import ctypes
import sys

from .release import Bound, enumeration, only, within

_WEAK = within(before=(11,))

DataType = enumeration(
    "DataType",
    FLOAT=True,
    HALF=True,
    INT8=True,
    INT32=True,
    BOOL=within((7,)),
    UINT8=within((8, 5)),
    FP8=within((8, 6)),
    BF16=within((9,)),
    INT64=within((9,)),
)
NetworkDefinitionCreationFlag = enumeration(
    "NetworkDefinitionCreationFlag",
    EXPLICIT_BATCH=_WEAK,
    STRONGLY_TYPED=within((9,)),
)
BuilderFlag = enumeration(
    "BuilderFlag",
    FP16=_WEAK,
    INT8=_WEAK,
    DEBUG=True,
    TF32=within((7, 1)),
    OBEY_PRECISION_CONSTRAINTS=within((8, 2), (11,)),
    PREFER_PRECISION_CONSTRAINTS=within((8, 2), (11,)),
    VERSION_COMPATIBLE=within((8, 6)),
    BF16=within((9,), (11,)),
)
TensorLocation = enumeration("TensorLocation", DEVICE=True, HOST=True)
Severity = enumeration("Severity", INTERNAL_ERROR=True, ERROR=True, WARNING=True, INFO=True, VERBOSE=True)

__all__ = ["BuilderFlag", "DataType", "ILogger", "Logger", "NetworkDefinitionCreationFlag", "TensorLocation"]
__all__ += ["IPluginCreator", "IPluginRegistry", "get_plugin_registry", "init_libnvinfer_plugins"]

# These are for Polygraphy.
float32, float16, int32, int8 = DataType.FLOAT, DataType.HALF, DataType.INT32, DataType.INT8
int64 = getattr(DataType, "INT64", None)
__all__ += ["float16", "float32", "int8", "int32", *(["int64"] if int64 else [])]


def _export(since, title, **present):
    made = globals()[title] = enumeration(title, **present)
    if within(since):
        __all__.append(title)
    return made


TacticSource = _export(
    (7, 2),
    "TacticSource",
    CUBLAS=_WEAK,
    CUBLAS_LT=_WEAK,
    CUDNN=within((8,), (11,)),
    EDGE_MASK_CONVOLUTIONS=within((8, 4)),
    JIT_CONVOLUTIONS=within((8, 5)),
)
PreviewFeature = _export(
    (8, 5),
    "PreviewFeature",
    FASTER_DYNAMIC_SHAPES_0805=within(before=(10,)),
    DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805=within(before=(10,)),
    PROFILE_SHARING_0806=within((8, 6), (11,)),
    ALIASED_PLUGIN_IO_10_03=within((10, 3)),
)
ProfilingVerbosity = _export((7, 1), "ProfilingVerbosity", DEFAULT=within(before=(10,)), DETAILED=within((8, 2)))
LayerInformationFormat = _export((8, 2), "LayerInformationFormat", ONELINE=True, JSON=True)
OnnxParserFlag = _export((8, 6), "OnnxParserFlag", NATIVE_INSTANCENORM=True)
MemoryPoolType = _export((8, 4), "MemoryPoolType", WORKSPACE=True)
DeviceType = _export((0,), "DeviceType", GPU=True, DLA=True)
TensorFormat = _export((0,), "TensorFormat", LINEAR=True, CHW16=True, HWC=within((7, 2)))
TensorIOMode = _export((8, 5), "TensorIOMode", NONE=True, INPUT=True, OUTPUT=True)


class Dims:
    """A shape. That of a failed call has a rank of -1, which Python's `len` refuses."""

    def __init__(self, sizes):
        self._sizes = None if sizes is None else tuple(sizes)

    def __len__(self):
        return -1 if self._sizes is None else len(self._sizes)

    def __getitem__(self, axis):
        return self._sizes[axis]


class ILogger:
    Severity = Severity

    def __init__(self):
        if within(before=(8,)):
            raise TypeError("ILogger: No constructor defined!")


class Logger(ILogger):
    ERROR, WARNING, INFO = Severity.ERROR, Severity.WARNING, Severity.INFO

    def __init__(self, min_severity=Severity.WARNING):
        self._least = int(min_severity)

    def log(self, severity, message):
        if int(severity) <= self._least:
            form = "[TensorRT] {name}: {text}" if within(before=(8, 2)) else "[TRT] [{name[0]}] {text}"
            print(form.format(name=severity.name, text=message), file=sys.stderr, flush=True)


def refuse(logger, message, answer=None):
    logger.log(Severity.ERROR, message)
    return answer


def _name_from(library, function):
    if not hasattr(library, function):
        return []
    getattr(library, function).restype = ctypes.c_char_p
    return [getattr(library, function)().decode()]


class IPluginCreator(Bound):
    name = None

    def __init__(self, name):
        self.name = name


class IPluginRegistry(Bound):
    def __init__(self):
        self._names = []

    def _creators(self):
        names = self._names + _name_from(ctypes.CDLL(None), "fakeRegistered")
        return [IPluginCreator(name) for name in names]

    plugin_creator_list = only(before=(11,))(property(_creators))
    all_creators = only((10,))(property(_creators))

    @only((8, 6))
    def load_library(self, path):
        self._names += _name_from(ctypes.CDLL(path), "getCreators")


_registry = IPluginRegistry()


def get_plugin_registry():
    return _registry


def init_libnvinfer_plugins(logger, namespace):
    _registry._names += ["Stock_TRT"] + ["EfficientNMS_ONNX_TRT"] * within((8,), (8, 5))
    return True


def plugin_names():
    return {creator.name for creator in _registry._creators()}
