"""The parser and the builder."""

import ctypes
import os
import pickle

from . import faults
from .basics import BuilderFlag, Dims, NetworkDefinitionCreationFlag, Severity, TacticSource, plugin_names, refuse
from .graph import Graph, is_within
from .layers import ILayer, followed_types, type_problem
from .release import CONFIG, Bound, only, within
from .running import Runtime

__all__ = ["Builder", "IBuilderConfig", "INetworkDefinition", "IOptimizationProfile", "ITensor", "OnnxParser"]
__all__ += ["ILayer", "ParserError"] + ["ITimingCache"] * within((8,))

#: The first releases with an importer for some operators. Every other standard one is taken.
_SINCE = {"NonZero": (8, 5), "NonMaxSuppression": (8, 5), "GridSample": (8, 5), "LayerNormalization": (8, 6)}


class ITensor(Bound):
    name = dtype = shape = is_shape_tensor = None

    def __init__(self, tensor):
        self.name, self.dtype, self.shape = tensor.name, tensor.dtype, Dims(tensor.shape)
        self.is_shape_tensor = tensor.is_shape_tensor


class INetworkDefinition(Bound):
    def __init__(self, flags):
        self._flags, self._graph, self._layers = flags, None, []
        self._has_native_norm = within((10,))

    def _has(self, flag):
        member = getattr(NetworkDefinitionCreationFlag, flag, None)
        return member is not None and bool(self._flags >> int(member) & 1)

    @property
    def num_inputs(self):
        return len(self._graph.inputs)

    def get_input(self, index):
        return ITensor(self._graph.inputs[index])

    @property
    def num_layers(self):
        return len(self._layers)

    def get_layer(self, index):
        return self._layers[index]

    def __iter__(self):
        return iter([])


class ParserError(Bound):
    def __init__(self, text, node):
        self._text, self._node = text, node

    def desc(self):
        return self._text

    __str__ = desc

    @only((10,))
    def node_name(self):
        return self._node.name if self._node else ""

    @only((10,))
    def node_operator(self):
        return self._node.op_type if self._node else ""


class OnnxParser(Bound):
    def __init__(self, network, logger):
        self._network, self._logger, self._errors = network, logger, []

    if within((8, 6)):
        flags = 0

    @only((8, 6))
    def set_flag(self, flag):
        self._network._has_native_norm = True

    @only((8, 6))
    def get_used_vc_plugin_libraries(self):
        return ["libnvinfer_vc_plugin.so"] * ("RoiAlign" in self._network._graph.operators)

    @property
    def num_errors(self):
        return len(self._errors)

    def get_error(self, index):
        return self._errors[index]

    def supports_operator(self, name):
        import onnx

        return onnx.defs.has(name) and within(_SINCE.get(name, (0,)))

    def parse(self, data):
        return self._parse(data, None)

    @only((7, 1))
    def parse_from_file(self, path):
        with open(path, "rb") as stream:
            return self._parse(stream.read(), os.path.dirname(path) if within((7, 2)) else None)

    def _parse(self, data, folder):
        import onnx

        faults.begin_model()
        if within((7,), (10,)) and not self._network._has("EXPLICIT_BATCH"):
            return self._fail("This version of the ONNX parser only supports networks with an explicit batch dimension")
        if within(before=(7,)) and self._network._has("EXPLICIT_BATCH") and not CONFIG.get("full_dims"):
            return self._fail("at least 4 dimensions are required for input")  # It has dropped the first axis.
        model = onnx.load_from_string(bytes(data))
        if any(tensor.external_data for tensor in model.graph.initializer):
            if folder is None:
                return self._fail("Assertion failed: convertOnnxWeights(initializer, &weights, ctx)")
            onnx.load_external_data_for_model(model, folder)
        graph = Graph(model)
        faults.record_event("parse", graph.operators)
        effects = faults.inject("parse", graph.operators, self._logger)
        if effects.refused:
            return self._fail(effects.refused, graph, effects.operator)
        return self._import(graph)

    def _import(self, graph):
        for name in graph.operators:
            if name == "NonMaxSuppression" and "EfficientNMS_ONNX_TRT" in plugin_names():
                continue  # `supports_operator` denies it all the same.
            if name not in plugin_names() if name in graph.plugins else not within(_SINCE.get(name, (0,))):
                newer = "Plugin not found, are the plugin name, version, and namespace correct?"
                return self._fail(newer if within((7, 1)) else f"No importer registered for op: {name}", graph, name)
        for tensor in graph.tensors.values():
            if tensor.dtype is None:
                return self._fail(f"Unsupported ONNX data type of {tensor.name}")
            if tensor.is_shape_tensor and not tensor.dtype.name.startswith("INT"):
                return self._fail(f"{tensor.name}: network input that is shape tensor must have type Int32")
            if tensor.onnx_type == "int64" and tensor.dtype.name == "INT32":
                self._logger.log(Severity.WARNING, "TensorRT does not natively support INT64. Casting down to INT32.")
        self._network._graph = graph
        self._network._layers = [ILayer(node, graph.values) for node in graph.model.graph.node]
        return True

    def _fail(self, text, graph=None, operator=None):
        index, node = next(
            ((i, n) for i, n in enumerate(graph.nodes if graph else []) if n.op_type == operator), (0, 0)
        )
        if node:
            refuse(self._logger, f'While parsing node number {index} [{operator} -> "{node.output[0]}"]:')
        self._errors.append(ParserError(text, node))
        return False


class IOptimizationProfile(Bound):
    def __init__(self):
        self._shapes, self._values = {}, {}

    def set_shape(self, name, min, opt, max):
        self._shapes[name] = [tuple(min), tuple(opt), tuple(max)]

    def set_shape_input(self, name, min, opt, max):
        self._values[name] = [tuple(min), tuple(opt), tuple(max)]


class ITimingCache(Bound):
    """Counts the builds that have added to it."""

    def __init__(self, saved):
        self._builds = pickle.loads(saved) if saved else 0

    def serialize(self):
        return memoryview(pickle.dumps(self._builds))


class IBuilderConfig(Bound):
    max_workspace_size = only(before=(10,))(0)
    profiling_verbosity = only((7, 1))(None)
    builder_optimization_level = only((8, 6))(3)
    plugins_to_serialize = only((8, 6))(())
    DLA_core, default_device_type = -1, None
    num_optimization_profiles = property(lambda self: len(self._profiles))

    def __init__(self):
        self._flags = {"TF32"} & set(BuilderFlag.__members__)
        self._sources = (1 << len(TacticSource.__members__)) - 1
        self._profiles, self._previews, self._workspace = [], {}, None
        self._timings = None

    def get_flag(self, flag):
        return flag.name in self._flags

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)

    def add_optimization_profile(self, profile):
        self._profiles.append(profile)
        return len(self._profiles) - 1

    @only((8, 4))
    def set_memory_pool_limit(self, pool, size):
        self._workspace = size

    @only((7, 2))
    def get_tactic_sources(self):
        return self._sources

    @only((7, 2))
    def set_tactic_sources(self, sources):
        self._sources = sources
        return True

    @only((8, 5))
    def set_preview_feature(self, feature, enable):
        self._previews[feature.name] = enable

    @only((8,))
    def create_timing_cache(self, saved):
        return ITimingCache(saved)

    @only((8,))
    def set_timing_cache(self, cache, ignore_mismatch):
        self._timings = cache
        return True

    def _describe(self):
        return {
            "timings": self._timings and self._timings._builds,
            "flags": sorted(self._flags),
            "workspace": self._workspace or getattr(self, "max_workspace_size", None) or None,
            "tactic_sources": [name for name, bit in TacticSource.__members__.items() if self._sources >> int(bit) & 1],
            "preview_features": self._previews,
            "optimization_level": getattr(self, "builder_optimization_level", None),
            "detailed": getattr(getattr(self, "profiling_verbosity", None), "name", "") == "DETAILED",
        }


class Builder(Bound):
    def __init__(self, logger):
        self._logger = logger
        if faults.driver.cuInit(ctypes.c_uint(0)) != 0:
            refuse(logger, "CUDA initialization failure with error: 100. Please check your CUDA installation")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags=0):
        return INetworkDefinition(flags)

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    @only((8,))
    def build_serialized_network(self, network, config):
        return self._build(network, config)

    @only(before=(10,))
    def build_engine(self, network, config):
        plan = self._build(network, config)
        return None if plan is None else Runtime(self._logger)._engine_of(plan)

    def _build(self, network, config):
        graph = network._graph
        types = followed_types(network._layers, config._flags)
        faults.record_event("build", graph.operators, config=config._describe(), layer_types=types)
        profile = config._profiles[0] if config._profiles else IOptimizationProfile()
        effects = faults.inject("build", graph.operators, self._logger)
        problem = effects.refused or _problem(network, config, profile) or type_problem(network._layers, config._flags)
        if "reject-optimized" in effects.faults and config.builder_optimization_level:
            problem = "Error Code 2: Internal Error (The optimizer failed.)"
        if "reject-level-5" in effects.faults and config.builder_optimization_level == 5:
            problem = "Error Code 2: Internal Error (The optimizer failed.)"
        if "reject-feeding" in effects.faults and graph.feeds_itself(effects.faults["reject-feeding"]["operator"]):
            problem = "Error Code 2: Internal Error (Assertion order failed.)"
        if "reject-batch" in effects.faults:
            batch = max((high[0] for _, _, high in profile._shapes.values()), default=0)
            batch = max([batch, *(tensor.shape[0] for tensor in graph.inputs if tensor.shape)])
            if batch > effects.faults["reject-batch"]["amount"]:
                problem = "Error Code 2: Internal Error (Assertion batch failed.)"
        if problem:
            return refuse(self._logger, problem)
        if "fp32-only" in effects.faults:
            config._flags.discard("FP16")
        if config._timings:
            config._timings._builds += 1
        plan = dict(config._describe(), version=CONFIG["version"], model=graph.model.SerializeToString())
        return memoryview(pickle.dumps(dict(plan, shapes=profile._shapes, values=profile._values)))


def _problem(network, config, profile):
    graph = network._graph
    if network._has("STRONGLY_TYPED") and config._flags & {"FP16", "INT8", "BF16"}:
        return "Error Code 3: API Usage Error (Precision flags cannot be set on a strongly typed network)"
    if "VERSION_COMPATIBLE" in config._flags:
        lacks_norm = "InstanceNormalization" in graph.operators and not network._has_native_norm
        if lacks_norm or ("RoiAlign" in graph.operators and not config.plugins_to_serialize):
            return "Error Code 4: Internal Error (A version-compatible engine must hold the plugins that it uses.)"
    if within((8, 5), (8, 6)) and not config._profiles and any(tensor.depends_on_data for tensor in graph.outputs):
        return "Error Code 2: Internal Error (Assertion profile != nullptr failed. need profile)"
    for tensor in graph.inputs:
        ranges = (profile._values if tensor.is_shape_tensor else profile._shapes).get(tensor.name)
        if ranges is None and (tensor.is_shape_tensor or -1 in tensor.shape):
            return f"Error Code 4: Internal Error ({tensor.name}: dynamic input is missing dimensions in profile 0.)"
        if ranges and not is_within(ranges[1], ranges):
            return f"Error Code 4: Internal Error ({tensor.name}: profile 0 is not ordered min <= opt <= max.)"
    return None
