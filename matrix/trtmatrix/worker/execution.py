"""Loads an engine and runs it: by tensor name from TensorRT 8.5 on, and by binding index from 6 to 8.6."""

import time
from typing import Any, Dict, List, Optional, Tuple

import numpy as np

from . import channel
from .cuda import CudaError
from .job import IOTensor, Job, Rejected, Unsupported
from .library import TrtLibrary, type_name
from .tensors import POISON, Tensor, byte_size, from_array, to_array

_WARM_UP_SECONDS = 0.2
_TIMED_SECONDS = 1.0
_TIMED_RUNS = (20, 2000)


def deserialize(library: TrtLibrary, job: Job) -> Tuple[Any, Any]:
    """Return a runtime, which must outlive the engine, and the saved engine."""
    runtime = library.trt.Runtime(library.logger)
    if job.settings.get("version_compatible") and hasattr(runtime, "engine_host_code_allowed"):
        runtime.engine_host_code_allowed = True
    with open(job.engine, "rb") as saved:
        engine = runtime.deserialize_cuda_engine(saved.read())
    if engine is None:
        raise Rejected("the saved engine did not load")
    return runtime, engine


class Execution:
    """Runs one engine."""

    def __init__(self, library: TrtLibrary, engine: Any) -> None:
        self.trt = library.trt
        self.device = library.device
        self.engine = engine
        self._context: Any = None

    @property
    def context(self) -> Any:
        if self._context is None:
            self._context = self.engine.create_execution_context()
            _require(self._context is not None, "the engine gave no execution context")
        return self._context

    def io_tensors(self) -> List[IOTensor]:
        raise NotImplementedError

    def is_shape_input(self, name: str) -> bool:
        raise NotImplementedError

    def is_on_host(self, name: str) -> bool:
        raise NotImplementedError

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        raise NotImplementedError

    def _enqueue(self) -> bool:
        raise NotImplementedError

    def execute(self) -> None:
        self.device.synchronize()
        _require(self._enqueue(), "the engine refused to run")
        try:
            self.device.synchronize()
        except CudaError as error:  # The GPU was healthy before the run, so one of the engine's kernels failed.
            channel.log("[E] " + channel.describe(error))
            raise Rejected(channel.describe(error)) from None

    def close(self) -> None:
        """Before 8.0 nothing keeps an engine alive for its context, which must therefore be destroyed first."""
        self._context = None

    def timings(self) -> List[float]:
        """Run the last inputs repeatedly, and return each run's milliseconds. Copies are not counted."""
        start = time.perf_counter()
        while time.perf_counter() - start < _WARM_UP_SECONDS:
            self.execute()
        taken: List[float] = []
        while len(taken) < _TIMED_RUNS[0] or (sum(taken) < _TIMED_SECONDS * 1000 and len(taken) < _TIMED_RUNS[1]):
            start = time.perf_counter()
            self.execute()
            taken.append((time.perf_counter() - start) * 1000)
        return taken

    def _fetch(self, io: IOTensor, shape: Tuple[int, ...], address: int) -> Tensor:
        return Tensor(io.dtype, shape, self.device.download(address, byte_size(io.dtype, shape)))


class NamedExecution(Execution):
    def io_tensors(self) -> List[IOTensor]:
        engine = self.engine
        return [
            _io_tensor(name, engine.get_tensor_dtype(name), engine.get_tensor_shape(name), self._is_input(name))
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
        ]

    def is_shape_input(self, name: str) -> bool:
        return bool(self.engine.is_shape_inference_io(name))

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        self.device.free_all()
        for name, tensor in feeds.items():
            if -1 in _dims(self.engine.get_tensor_shape(name)):
                _require(self.context.set_input_shape(name, tensor.shape), "the engine refused the shape of " + name)
            on_host = self.is_shape_input(name) or self.is_on_host(name)
            self.context.set_tensor_address(name, self.device.upload(tensor.data, on_host))
        # Kept on self, as the allocators must live for as long as `timings` runs these inputs again.
        self._outputs = [(io, self._prepare_output(io)) for io in self.io_tensors() if not io.is_input]
        self.execute()
        outputs = {}
        for io, buffer in self._outputs:
            if buffer.problem is not None:
                raise buffer.problem
            shape = _dims(self.context.get_tensor_shape(io.name)) if buffer.shape is None else buffer.shape
            _require(-1 not in shape, "the engine never told the shape of " + io.name)
            _require(byte_size(io.dtype, shape) <= buffer.size, "the engine outgrew the buffer of " + io.name)
            outputs[io.name] = self._fetch(io, shape, buffer.address)
        return outputs

    def _prepare_output(self, io: IOTensor) -> "_OutputBuffer":
        name = io.name
        buffer = _OutputBuffer(self.device, self.is_on_host(name))
        source = self.engine.get_aliased_input_tensor(name) if hasattr(self.engine, "get_aliased_input_tensor") else ""
        if source:  # The engine updates this input in place, as for a KV cache, and requires one buffer for both.
            buffer.address = self.context.get_tensor_address(source)
            buffer.size = byte_size(io.dtype, _dims(self.context.get_tensor_shape(source)))
            self.context.set_tensor_address(name, buffer.address)
        elif -1 in io.shape:  # The shape may depend on the data, and then only the run can tell it.
            buffer.allocator = _allocator(self.trt, buffer)
            self.context.set_output_allocator(name, buffer.allocator)
            self.context.set_tensor_address(name, 0)
        else:
            buffer.shape = tuple(io.shape)
            self.context.set_tensor_address(name, buffer.reserve(byte_size(io.dtype, buffer.shape)))
        return buffer

    def _enqueue(self) -> bool:
        return bool(self.context.execute_async_v3(self.device.stream))

    def _is_input(self, name: str) -> bool:
        return bool(self.engine.get_tensor_mode(name) == self.trt.TensorIOMode.INPUT)

    def is_on_host(self, name: str) -> bool:
        return bool(self.engine.get_tensor_location(name) == self.trt.TensorLocation.HOST)


class IndexedExecution(Execution):
    """The engines here have one profile, so each tensor has one binding."""

    def io_tensors(self) -> List[IOTensor]:
        engine = self.engine
        return [
            _io_tensor(
                engine.get_binding_name(index),
                engine.get_binding_dtype(index),
                engine.get_binding_shape(index),
                engine.binding_is_input(index),
            )
            for index in range(engine.num_bindings)
        ]

    def is_shape_input(self, name: str) -> bool:
        return bool(self.engine.is_shape_binding(self.engine.get_binding_index(name)))

    def is_on_host(self, name: str) -> bool:
        return not self.engine.is_execution_binding(self.engine.get_binding_index(name))

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        self.device.free_all()
        io_tensors = self.io_tensors()
        self._addresses = [0] * len(io_tensors)
        for index, io in enumerate(io_tensors):
            if io.is_input:
                self._addresses[index] = self._bind_input(index, io, feeds[io.name])
        shapes = {index: _dims(self.context.get_binding_shape(index)) for index in range(len(io_tensors))}
        outputs = [(index, io) for index, io in enumerate(io_tensors) if not io.is_input]
        for index, io in outputs:
            if -1 in shapes[index]:
                raise Unsupported(f"index bindings cannot give '{io.name}', whose shape depends on data")
            self._addresses[index] = self.device.allocate(byte_size(io.dtype, shapes[index]), POISON)
        self.execute()
        return {io.name: self._output(index, io, shapes[index]) for index, io in outputs}

    def _bind_input(self, index: int, io: IOTensor, tensor: Tensor) -> int:
        if self.engine.is_shape_binding(index):
            accepted = self.context.set_shape_input(index, to_array(tensor).ravel().tolist())
        else:
            accepted = -1 not in io.shape or self.context.set_binding_shape(index, tensor.shape)
        _require(accepted, "the engine refused the shape of " + io.name)
        return self.device.upload(tensor.data)

    def _output(self, index: int, io: IOTensor, shape: Tuple[int, ...]) -> Tensor:
        if self.engine.is_shape_binding(index) and self.is_on_host(io.name):
            return from_array(np.array(self.context.get_shape(index), dtype=np.int32).reshape(shape))
        return self._fetch(io, shape, self._addresses[index])

    def _enqueue(self) -> bool:
        return bool(self.context.execute_async_v2(self._addresses, self.device.stream))


class _OutputBuffer:
    """The memory of one output."""

    def __init__(self, device: Any, on_host: bool) -> None:
        self._device, self._on_host = device, on_host
        self.address = self.size = 0
        self.shape: Optional[Tuple[int, ...]] = None
        self.allocator: Any = None
        #: An exception must not propagate through TensorRT, so it is kept here and raised after the run.
        self.problem: Optional[Exception] = None

    def reserve(self, size: int) -> int:
        if size > self.size or not self.address:
            self.address, self.size = self._device.allocate(size, POISON, self._on_host), size
        return self.address


def _allocator(trt: Any, buffer: _OutputBuffer) -> Any:
    def reallocate(self: Any, name: str, memory: int, size: int, *alignment_and_stream: int) -> int:
        try:
            return buffer.reserve(size)
        except CudaError as error:
            buffer.problem = error
            return 0

    def notify_shape(self: Any, name: str, shape: Any) -> None:
        buffer.shape = _dims(shape)

    methods = {"reallocate_output": reallocate, "reallocate_output_async": reallocate, "notify_shape": notify_shape}
    return type("Allocator", (trt.IOutputAllocator,), methods)()


def _dims(shape: Any) -> Tuple[int, ...]:
    try:
        return tuple(shape[axis] for axis in range(len(shape)))
    except ValueError:  # After an error TensorRT answers with a rank of -1.
        raise Rejected("the engine could not work out a shape") from None


def _io_tensor(name: str, dtype: Any, shape: Any, is_input: bool) -> IOTensor:
    return IOTensor(name, type_name(dtype), list(_dims(shape)), is_input)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise Rejected(message)
