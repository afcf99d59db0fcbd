"""The runtime, engines and execution contexts."""

import ctypes
import json
import os
import pickle
import sys
import weakref

import numpy as np

from . import faults
from .basics import Dims, TensorFormat, TensorIOMode, TensorLocation, plugin_names, refuse
from .graph import NUMPY_TYPES, Graph, is_within
from .release import CONFIG, Bound, only, within

__all__ = ["ICudaEngine", "IExecutionContext", "Runtime"]
__all__ += ["IOutputAllocator"] if within((8, 5)) else []
__all__ += ["EngineInspector"] if within((8, 2)) else []

_by_index, _by_name = only(before=(10,)), only((8, 5))
_USAGE = "Error Code 3: API Usage Error ({})"


class IOutputAllocator:
    pass


class EngineInspector(Bound):
    def __init__(self, engine):
        self._plan, self._graph = engine._plan, engine._graph

    def get_engine_information(self, form):
        kind = "FP16 format" if "FP16" in self._plan["flags"] else "FP32"
        layer = {"Outputs": [{"Format/Datatype": "Row major linear " + kind}]}
        return json.dumps({"Layers": [layer if self._plan["detailed"] else name for name in self._graph.operators]})


class Runtime(Bound):
    engine_host_code_allowed = only((8, 6))(False)

    def __init__(self, logger):
        self._logger = logger

    def _engine_of(self, data):
        import onnx

        plan = pickle.loads(data)
        return ICudaEngine(Graph(onnx.load_from_string(plan["model"])), plan, self._logger, {})

    def deserialize_cuda_engine(self, data):
        built = self._engine_of(data)
        graph, plan = built._graph, built._plan
        faults.record_event("load", graph.operators)
        effects = faults.inject("load", graph.operators, self._logger)
        if effects.refused:
            return refuse(self._logger, effects.refused)
        if "VERSION_COMPATIBLE" in plan["flags"]:
            if not getattr(self, "engine_host_code_allowed", False):
                return refuse(self._logger, "Cannot deserialize engine with lean runtime: host code is not allowed")
        elif plan["version"] != CONFIG["version"]:
            return refuse(self._logger, "Error Code 1: Serialization (Version tag does not match)")
        if graph.plugins - plugin_names():
            return refuse(self._logger, "Cannot deserialize plugin since corresponding IPluginCreator not found")
        return ICudaEngine(graph, plan, self._logger, effects.faults)


class ICudaEngine(Bound):
    def __init__(self, graph, plan, logger, injected):
        self._graph, self._plan, self._logger = graph, plan, logger
        self._tensors, self._contexts = dict(graph.tensors), weakref.WeakSet()
        for node in graph.nodes if "wrong-shape" in injected else ():
            if node.op_type == injected["wrong-shape"]["operator"] and node.output[0] in self._tensors:
                self._tensors[node.output[0]].shape = (1,) * len(self._tensors[node.output[0]].shape)
        if "rename" in injected:
            self._tensors["(Unnamed Layer* 0) [Shuffle]_output"] = self._tensors.pop(graph.outputs[0].name)
        unranked = [tensor for tensor in graph.outputs if tensor.shape is None]
        if unranked:
            shapes = {each.name: plan["shapes"].get(each.name, [each.shape] * 2)[1] for each in graph.inputs}
            found = graph.output_shapes(shapes, {name: values[1] for name, values in plan["values"].items()})
            for tensor in unranked:
                tensor.shape = (-1,) * len(found[tensor.name])

    def __del__(self):
        if self._contexts and within(before=(8,)) and not sys.is_finalizing():
            os.abort()  # The context's destructor would use the freed engine.

    def _at(self, index):
        return list(self._tensors.values())[index]

    def serialize(self):
        return memoryview(pickle.dumps(self._plan))

    def create_execution_context(self):
        return IExecutionContext(self)

    @only((8, 2))
    def create_engine_inspector(self):
        return EngineInspector(self)

    num_bindings = _by_index(property(lambda self: len(self._tensors)))
    get_binding_name = _by_index(lambda self, index: list(self._tensors)[index])
    get_binding_index = _by_index(lambda self, name: list(self._tensors).index(name))
    get_binding_dtype = _by_index(lambda self, index: self._at(index).dtype)
    get_binding_shape = _by_index(lambda self, index: Dims(self._at(index).shape))
    binding_is_input = _by_index(lambda self, index: self._at(index).is_input)
    is_shape_binding = _by_index(lambda self, index: self._at(index).is_shape_tensor)
    is_execution_binding = _by_index(lambda self, index: not self._at(index).is_shape_tensor)

    num_io_tensors = _by_name(property(lambda self: len(self._tensors)))
    get_tensor_name = _by_name(lambda self, index: list(self._tensors)[index])
    get_tensor_dtype = _by_name(lambda self, name: self._tensors[name].dtype)
    get_tensor_shape = _by_name(lambda self, name: Dims(self._tensors[name].shape))
    get_tensor_format = _by_name(lambda self, name, profile=0: TensorFormat.LINEAR)
    is_shape_inference_io = _by_name(lambda self, name: self._tensors[name].is_shape_tensor)

    @only((10, 15))
    def get_aliased_input_tensor(self, name):
        return None

    @_by_name
    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if self._tensors[name].is_input else TensorIOMode.OUTPUT

    @_by_name
    def get_tensor_location(self, name):
        return TensorLocation.HOST if self._tensors[name].is_shape_tensor else TensorLocation.DEVICE


class IExecutionContext(Bound):
    active_optimization_profile = 0

    def __init__(self, engine):
        self._graph, self._plan, self._logger = engine._graph, engine._plan, engine._logger
        self._engine = engine if within((8,)) else weakref.proxy(engine)  # Only from 8.0 does it keep its engine alive.
        engine._contexts.add(self)
        self._shapes = {tensor.name: tensor.shape for tensor in self._graph.inputs}
        self._values, self._addresses, self._allocators, self._host_outputs = {}, {}, {}, {}
        self._has_run = False

    set_binding_shape = _by_index(lambda self, index, shape: self._set_shape(self._engine._at(index).name, shape))
    get_binding_shape = _by_index(lambda self, index: self._shape(self._engine._at(index).name))
    get_shape = _by_index(lambda self, index: self._host_outputs[self._engine._at(index).name].tolist())
    get_tensor_address = _by_name(lambda self, name: self._addresses.get(name, 0))
    set_input_shape = _by_name(lambda self, name, shape: self._set_shape(name, shape))
    get_tensor_shape = _by_name(lambda self, name: self._shape(name))

    @_by_index
    def set_shape_input(self, index, values):
        return self._set_values(self._engine._at(index).name, values)

    @_by_index
    def execute_async_v2(self, bindings, stream_handle):
        self._addresses = {name: bindings[index] for index, name in enumerate(self._graph.tensors)}
        return self._execute(by_index=True)

    @_by_name
    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        tensor = self._graph.tensors[name]
        if tensor.is_shape_tensor and faults.driver.fakeIsOnDevice(ctypes.c_void_p(address), ctypes.c_size_t(1)):
            ctypes.string_at(8)  # The host reads a shape tensor, and cannot read the GPU's memory.
        return True

    @_by_name
    def set_output_allocator(self, name, allocator):
        assert isinstance(allocator, IOutputAllocator)
        self._allocators[name] = allocator
        return True

    @_by_name
    def execute_async_v3(self, stream_handle):
        given = [tensor for tensor in self._graph.inputs if tensor.is_shape_tensor and tensor.name in self._addresses]
        return all(self._set_values(each.name, self._read(each).ravel().tolist()) for each in given) and self._execute()

    def _set_shape(self, name, shape):
        if not is_within(tuple(shape), self._plan["shapes"].get(name, [self._graph.tensors[name].shape] * 3)):
            return refuse(self._logger, _USAGE.format(f"the shape of {name} does not satisfy profile 0"), False)
        self._shapes[name] = tuple(shape)
        return True

    def _set_values(self, name, values):
        if not is_within(values, self._plan["values"][name]):
            return refuse(self._logger, _USAGE.format(f"the values of {name} do not satisfy profile 0"), False)
        self._values[name] = values
        return True

    def _is_specified(self):
        return set(self._values) == set(self._plan["values"]) and all(-1 not in each for each in self._shapes.values())

    def _shape(self, name):
        if name in self._shapes or not self._is_specified():
            return Dims(self._shapes.get(name, self._graph.tensors[name].shape))
        try:
            return Dims(self._graph.output_shapes(self._shapes, self._values)[name])
        except Exception as error:
            return refuse(self._logger, f"Error Code 7: Internal Error ({error})", Dims(None))

    def _read(self, tensor):
        kind, shape = NUMPY_TYPES[tensor.dtype.name], self._shapes[tensor.name]
        data = ctypes.string_at(self._addresses[tensor.name], int(np.prod(shape)) * kind.itemsize)
        return np.frombuffer(data, kind).reshape(shape)

    def _fits(self, address, size):
        """An access outside the GPU's memory shows only at the next synchronization."""
        if not faults.driver.fakeIsOnDevice(ctypes.c_void_p(address), ctypes.c_size_t(size)):
            faults.driver.fakePoison()
        return not faults.driver.fakeFault()

    def _round(self, values):
        half = "FP16" in self._plan["flags"] and values.dtype == np.float32
        return values.astype(np.float16).astype(np.float32) if half else values

    def _execute(self, by_index=False):
        graph = self._graph
        if not self._has_run:
            faults.record_event("run", graph.operators)
            self._has_run = True
        effects = faults.inject("run", graph.operators, self._logger)
        unset = [name for name in graph.tensors if not self._addresses.get(name) and name not in self._allocators]
        if effects.refused or unset or not self._is_specified():
            return refuse(self._logger, effects.refused or _USAGE.format("an address or a shape is not set"), False)
        feeds = {name: np.reshape(values, self._shapes[name]) for name, values in self._values.items()}
        for tensor in graph.inputs:
            size = int(np.prod(self._shapes[tensor.name])) * NUMPY_TYPES[tensor.dtype.name].itemsize
            if not tensor.is_shape_tensor:
                if not self._fits(self._addresses[tensor.name], size):
                    return True
                feeds[tensor.name] = self._round(faults.as_read(self._read(tensor), effects.faults))
        try:
            outputs = graph.with_faults(effects.faults).run(feeds)
        except Exception as error:
            return refuse(self._logger, f"Error Code 1: Myelin ({error})", False)
        for name, values in outputs.items():
            values = self._round(values.astype(NUMPY_TYPES[graph.tensors[name].dtype.name]))
            on_host = graph.tensors[name].is_shape_tensor
            if on_host and by_index:
                self._host_outputs[name] = values
                continue
            address = self._place(name, values)
            if not address:
                return refuse(self._logger, f"Error Code 2: OutOfMemory (no memory for {name})", False)
            if (on_host or self._fits(address, values.nbytes)) and "unwritten" not in effects.faults:
                ctypes.memmove(address, faults.corrupt(values, effects.faults).tobytes(), values.nbytes)
        return True

    def _place(self, name, values):
        allocator = self._allocators.get(name)
        if allocator is None:
            return self._addresses[name]
        request = (name, self._addresses.get(name, 0), values.nbytes + 512, 512)  # It asks for more than it fills.
        if within((10,)) and hasattr(allocator, "reallocate_output_async"):
            address = allocator.reallocate_output_async(*request, 0)
        else:
            address = allocator.reallocate_output(*request)
        allocator.notify_shape(name, Dims(values.shape))
        return address
