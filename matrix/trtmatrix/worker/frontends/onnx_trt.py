"""The two front ends of the onnx-tensorrt project: the program onnx2trt, and onnx_tensorrt.backend."""

import contextlib
import importlib
import os
import re
from typing import Any, Dict, Iterator, List

from .. import building, channel
from ..job import Job, Port, Rejected, Unsupported
from ..library import Library
from ..supervisor import end_likewise
from ..tensors import NUMPY_TYPES, Tensor, from_array, to_array
from . import program
from .python_api import PythonApi

_TF32 = "NVIDIA_TF32_OVERRIDE"


class _FewSettings(PythonApi):
    """Neither has a switch for TF32, which would pass for wrong numbers. This variable must hold to the last run."""

    def __init__(self, library: Library, job: Job) -> None:
        super().__init__(library, job)
        self._tf32_before = os.environ.get(_TF32)
        os.environ[_TF32] = "0"

    def close(self) -> None:
        super().close()
        del os.environ[_TF32]
        if self._tf32_before is not None:
            os.environ[_TF32] = self._tf32_before

    def _check_job(self, name: str, flags: List[str]) -> None:
        for setting in sorted(set(self.job.settings) - {"workspace_mib"}):
            raise Unsupported("{} has no setting for {}".format(name, setting))
        flag = building.precision_flag(self.library, self.job.precision)
        if self.job.precision == "tf32" or (flag is not None and flag not in flags):
            raise Unsupported("{} has no switch for {}".format(name, self.job.precision))

    @property
    def _workspace_bytes(self) -> int:
        return int(self.job.settings.get("workspace_mib", building.LEGACY_WORKSPACE_MIB)) << 20


class Onnx2trt(_FewSettings):
    """It only builds, so the Python API runs its engine."""

    @classmethod
    def versions(cls, library: Library) -> Dict[str, str]:
        path = program.find("onnx2trt", "ONNX2TRT")
        found = re.search(r"TensorRT version: *(\d+)\.(\d+)\.(\d+)", program.ask(path, "-V"))
        if found and tuple(map(int, found.groups())) != library.release:
            theirs = ".".join(found.groups())
            raise Unsupported(
                "{} belongs to TensorRT {}, and the library here is {}".format(path, theirs, library.version)
            )
        return {"onnx2trt": ".".join(map(str, library.release))}

    def build(self) -> None:
        self._check_job("onnx2trt", ["FP16"])
        if self.library.plugins:
            raise Unsupported("onnx2trt cannot load plugin libraries")
        command = [program.find("onnx2trt", "ONNX2TRT"), self.job.model, "-o", self.job.engine]
        command += ["-w", str(self._workspace_bytes), "-d", "16" if self.job.precision == "fp16" else "32"]
        transcript = program.Transcript()

        def watch(line: str) -> None:
            if line.startswith("Building TensorRT engine"):
                transcript.finish()
                channel.enter("build")

        channel.enter("parse")
        status = program.run(command, os.path.dirname(self.job.model), transcript, watch)  # where external weights are
        if status == 0:
            return
        if transcript.mentions("no optimization profile|missing dimensions in profile"):
            raise Unsupported("onnx2trt parsed the model, and has no way to give the range of a dynamic input")
        if status < 0 and not transcript.mentions("Failed to create object"):  # It aborts when it gets no engine.
            end_likewise(status)
        raise Rejected("onnx2trt gave no engine")

    def load(self) -> List[Port]:
        if self.library.release < (7,):
            raise Unsupported(
                "onnx2trt 6 built an engine without the batch axis, which cannot be held against the model"
            )
        return super().load()


class Backend(_FewSettings):
    """ONNX's backend interface, which parses and builds in one call, or for dynamic inputs builds in each run."""

    _prepared: Any = None

    @classmethod
    def versions(cls, library: Library) -> Dict[str, str]:
        try:
            package = importlib.import_module("onnx_tensorrt")
        except ModuleNotFoundError as missing:
            raise Unsupported("onnx_tensorrt cannot be used: {} is not installed".format(missing.name)) from None
        return {"onnx_tensorrt": getattr(package, "__version__", "unknown")}

    def build(self) -> None:
        self._check_job("onnx_tensorrt.backend", [])
        path = building.model_path(self.library, self.job)
        for port in self.job.ports:
            if port["dtype"] not in NUMPY_TYPES:
                raise Unsupported("onnx_tensorrt.backend takes numpy arrays, and numpy has no " + port["dtype"])
        onnx = importlib.import_module("onnx")
        channel.enter("parse")
        # The backend's first two steps, taken alone so that a failure in them has its stage.
        with _refusals():
            self._model = onnx.load(path)
            onnx.checker.check_model(self._model)
        building.parse(self.library, building.create_network(self.library), self.job)
        channel.enter("build")
        with _refusals():
            self._prepare()
            if self._is_dynamic:
                self._prepared._build_engine(self._in_order(self.job.feeds(0)))
            plan = self._prepared.engine.engine.serialize()
        building.save(plan, self.job)

    def load(self) -> List[Port]:
        if self._prepared is None:
            raise Unsupported("onnx_tensorrt.backend cannot load a saved engine")
        return super().load()

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        with _refusals():
            if self._is_dynamic:  # A second build would add a second profile, and run with the first.
                self._prepare()
            outputs = self._prepared.run(self._in_order(feeds))
        return {port.name: from_array(values) for port, values in zip(self._prepared.engine.outputs, outputs)}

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
        names = [port["name"] for port in self.job.ports if port["is_input"] and port["name"] in feeds]
        return [to_array(feeds[name]).copy() for name in names]


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    """The backend refuses with exceptions of any type. A missing name means a numpy or TensorRT that it predates."""
    try:
        yield
    except (AttributeError, ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        channel.log("[E] " + channel.describe(error))
        raise Rejected(channel.describe(error)) from None
