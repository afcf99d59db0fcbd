"""The two front ends of the onnx-tensorrt project: the program onnx2trt, and onnx_tensorrt.backend."""

import contextlib
import importlib
import os
import re
from typing import Any, Dict, Iterator, List

from .. import building, channel
from ..job import LEGACY_WORKSPACE_MIB, TF32_VARIABLE, IOTensor, Job, Rejected, Unsupported
from ..library import TrtLibrary
from ..supervisor import exit_like_child
from ..tensors import NUMPY_TYPES, Tensor, from_array, read, to_array
from . import program
from .python_api import PythonApi


class _OnnxTensorrtFrontend(PythonApi):
    """Neither has an option for TF32, whose errors look like wrong numbers. A variable turns it off for the job."""

    def __init__(self, library: TrtLibrary, job: Job) -> None:
        super().__init__(library, job)
        self._tf32_before = os.environ.get(TF32_VARIABLE)
        os.environ[TF32_VARIABLE] = "0"

    def close(self) -> None:
        super().close()
        del os.environ[TF32_VARIABLE]
        if self._tf32_before is not None:
            os.environ[TF32_VARIABLE] = self._tf32_before

    def _check_job(self, name: str, flags: List[str]) -> None:
        for setting in sorted(set(self.job.settings) - {"workspace_mib"}):
            raise Unsupported(f"{name} has no setting for {setting}", setting=[setting])
        flag = building.precision_flag(self.library, self.job.precision)
        if self.job.precision == "tf32" or (flag is not None and flag not in flags):
            raise Unsupported(f"{name} has no switch for {self.job.precision}")

    @property
    def _workspace_bytes(self) -> int:
        return int(self.job.settings.get("workspace_mib", LEGACY_WORKSPACE_MIB)) << 20


class Onnx2trt(_OnnxTensorrtFrontend):
    """It only builds, so the Python API runs its engine."""

    @classmethod
    def versions(cls, library: TrtLibrary) -> Dict[str, str]:
        path = program.find("onnx2trt", "ONNX2TRT")
        found = re.search(r"TensorRT version: *(\d+)\.(\d+)\.(\d+)", program.output_for(path, "-V"))
        if found and tuple(map(int, found.groups())) != library.release:
            theirs = ".".join(found.groups())
            raise Unsupported(f"{path} belongs to TensorRT {theirs}, and the library here is {library.version}")
        return {"onnx2trt": ".".join(map(str, library.release))}

    def build(self) -> None:
        self._check_job("onnx2trt", ["FP16"])
        if self.library.plugins:
            raise Unsupported("onnx2trt cannot load plugin libraries")
        command = [program.find("onnx2trt", "ONNX2TRT"), self.job.model, "-o", self.job.engine]
        command += ["-w", str(self._workspace_bytes), "-d", "16" if self.job.precision == "fp16" else "32"]
        output_log = program.OutputLog()

        def watch(line: str) -> None:
            if line.startswith("Building TensorRT engine"):
                output_log.finish()
                channel.enter("build")

        channel.enter("parse")
        status = program.run(command, os.path.dirname(self.job.model), output_log, watch)  # where external weights are
        if status == 0:
            return
        if output_log.mentions("no optimization profile|missing dimensions in profile"):
            raise Unsupported("onnx2trt parsed the model, and has no way to give the range of a dynamic input")
        if status < 0 and not output_log.mentions("Failed to create object"):  # It aborts when it gets no engine.
            exit_like_child(status)
        raise Rejected("onnx2trt gave no engine")

    def load(self) -> List[IOTensor]:
        if self.library.release < (7,):
            raise Unsupported(
                "onnx2trt 6 built an engine without the batch axis, which cannot be compared with the model"
            )
        return super().load()


class OnnxTensorrtBackend(_OnnxTensorrtFrontend):
    """ONNX's backend interface, which parses and builds in one call, or for dynamic inputs builds in each run."""

    _prepared: Any = None

    @classmethod
    def versions(cls, library: TrtLibrary) -> Dict[str, str]:
        try:
            package = importlib.import_module("onnx_tensorrt")
        except ModuleNotFoundError as missing:
            raise Unsupported(f"onnx_tensorrt cannot be used: {missing.name} is not installed") from None
        return {"onnx_tensorrt": getattr(package, "__version__", "unknown")}

    def build(self) -> None:
        self._check_job("onnx_tensorrt.backend", [])
        path = building.model_path(self.library, self.job)
        for io in self.job.io_tensors():
            if io.dtype not in NUMPY_TYPES:
                raise Unsupported("onnx_tensorrt.backend takes numpy arrays, and numpy has no " + io.dtype)
        onnx = importlib.import_module("onnx")
        channel.enter("parse")
        # The backend's first two steps, taken alone so that a failure in them is attributed to `parse`.
        with _as_rejections():
            self._model = onnx.load(path)
            onnx.checker.check_model(self._model)
        building.parse(self.library, building.create_network(self.library), self.job)
        channel.enter("build")
        with _as_rejections():
            self._prepare()
            if self._is_dynamic:
                self._prepared._build_engine(self._in_order(read(self.job.tensors, self.job.samples[0])))
            plan = self._prepared.engine.engine.serialize()
        building.save(plan, self.job)

    def load(self) -> List[IOTensor]:
        if self._prepared is None:
            raise Unsupported("onnx_tensorrt.backend cannot load a saved engine")
        return super().load()

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        with _as_rejections():
            if self._is_dynamic:  # A second build would add a second profile, and run with the first.
                self._prepare()
            outputs = self._prepared.run(self._in_order(feeds))
        return {io.name: from_array(values) for io, values in zip(self._prepared.engine.outputs, outputs)}

    def close(self) -> None:
        self._prepared = None
        super().close()

    @property
    def _is_dynamic(self) -> bool:
        return bool(getattr(self._prepared, "dynamic", False))

    def _prepare(self) -> None:
        backend = importlib.import_module("onnx_tensorrt.backend")
        self._prepared = backend.prepare(self._model, device="CUDA:0", max_workspace_size=self._workspace_bytes)

    def _in_order(self, feeds: Dict[str, Tensor]) -> List[Any]:
        names = [io.name for io in self.job.io_tensors() if io.is_input and io.name in feeds]
        return [to_array(feeds[name]).copy() for name in names]


@contextlib.contextmanager
def _as_rejections() -> Iterator[None]:
    """The backend rejects with any exception type. A missing name means that numpy or TensorRT is too new for it."""
    try:
        yield
    except (AttributeError, ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        channel.log("[E] " + channel.describe(error))
        raise Rejected(channel.describe(error)) from None
