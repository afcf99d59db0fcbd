"""Parses a model and builds its engine through the Python API, from TensorRT 6 to 11 and on RTX.

Features are found by their attributes and never by version number: RTX is numbered 1.x and has the API of 10 and 11.
"""

import json
import os
import re
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from . import channel, layer_precisions, tensors
from .job import LEGACY_WORKSPACE_MIB, SHAPE_TENSOR_MARK, Job, Rejected, Unsupported
from .library import TrtLibrary

_INT32 = np.iinfo(np.int32)


class InputRange(NamedTuple):
    #: The min, opt and max values.
    bounds: List[List[int]]
    #: True for a shape tensor, whose range is of its values. For any other input it is of its shape.
    of_values: bool


def model_path(library: TrtLibrary, job: Job) -> str:
    """Return the file to parse. Without an FP16 flag, only an FP16 graph gives an FP16 engine."""
    if job.precision != "fp16" or not library.strongly_typed:
        return job.model
    if job.fp16_model is None:
        problem = job.fp16_problem or "the graph could not be converted to FP16"
        raise Unsupported("this release takes precision from the graph, and " + problem)
    return job.fp16_model


def create_network(library: TrtLibrary) -> Any:
    flags = library.trt.NetworkDefinitionCreationFlag
    name = "STRONGLY_TYPED" if library.strongly_typed else "EXPLICIT_BATCH"
    return library.builder.create_network(1 << int(getattr(flags, name)))  # The bits differ between releases.


def parse(library: TrtLibrary, network: Any, job: Job) -> Any:
    """Fill `network`, and return the parser, which owns the weights and must live until the engine is built."""
    path = model_path(library, job)
    layer_precisions.check_release(library, job)
    parser = library.trt.OnnxParser(network, library.logger)
    for flag in parser_flags(library, job):
        parser.set_flag(flag)
    if hasattr(parser, "parse_from_file"):  # Only this form finds external weights.
        parsed = parser.parse_from_file(path)
    else:
        with open(path, "rb") as model:
            parsed = parser.parse(model.read())
    if parsed:
        return parser
    errors = [parser.get_error(index) for index in range(parser.num_errors)]
    for error in errors:
        channel.log("[E] " + " ".join(error.desc().split()))
    node = operator = None
    if errors and hasattr(errors[0], "node_name"):
        node, operator = errors[0].node_name() or None, errors[0].node_operator() or None
    unsupported = unsupported_operators(library, parser, job)
    raise Rejected("the parser refused the model", node=node, operator=operator, unsupported_operators=unsupported)


def parser_flags(library: TrtLibrary, job: Job) -> List[Any]:
    """A version-compatible engine cannot hold the plugin for InstanceNormalization, so trtexec asks for the layer."""
    flag = member(library.trt, "OnnxParserFlag", "NATIVE_INSTANCENORM")
    return [flag] if flag is not None and job.settings.get("version_compatible") else []


def unsupported_operators(library: TrtLibrary, parser: Any, job: Job) -> List[str]:
    if not hasattr(parser, "supports_operator"):
        return []
    plugins = library.plugin_names()
    # The parsers of 8.2 and 8.4 import NonMaxSuppression as this plugin, and yet call it unsupported.
    if "EfficientNMS_ONNX_TRT" in plugins:
        plugins.add("NonMaxSuppression")
    return [name for name in job.operators if name not in plugins and not parser.supports_operator(name)]


def configure(library: TrtLibrary, network: Any, parser: Any, job: Job) -> Any:
    config = library.builder.create_builder_config()
    _set_precision(library, config, job)
    apply_settings(library, config, parser, job.settings)
    layer_precisions.apply(library.trt, network, config, job)
    # Always, even if empty: 8.5 needs a profile whenever a shape depends on data.
    config.add_optimization_profile(_profile(library, network, job))
    return config


def build(library: TrtLibrary, network: Any, config: Any) -> Any:
    """Return the serialized engine."""
    if hasattr(library.builder, "build_serialized_network"):
        plan = library.builder.build_serialized_network(network, config)
    else:
        engine = library.builder.build_engine(network, config)
        plan = None if engine is None else engine.serialize()
    if plan is None:
        raise Rejected("the builder gave no engine")
    return plan


def save(plan: Any, job: Job) -> None:
    with open(job.engine, "wb") as saved:
        saved.write(plan)


def allows_tf32(library: TrtLibrary, job: Job) -> bool:
    """Say whether the builder's TF32 flag stays set. TensorRT-RTX uses TF32 whatever it says, so there it stays."""
    is_wanted = job.precision == "tf32" or library.product == "tensorrt-rtx"
    return is_wanted and hasattr(library.trt.BuilderFlag, "TF32") and not job.settings.get("true_fp32")


def may_use_tf32(library: TrtLibrary, job: Job) -> bool:
    """TF32 came with Ampere."""
    return allows_tf32(library, job) and (library.compute_capability or (8, 0)) >= (8, 0)


def precision_built(library: TrtLibrary, job: Job, engine: Optional[Any] = None) -> str:
    """Return the engine's precision. A builder flag only allows a precision, so the engine is inspected."""
    if job.precision in ("fp32", "tf32"):
        return "tf32" if may_use_tf32(library, job) else "fp32"
    if job.precision != "fp16" or library.strongly_typed:
        return job.precision
    if engine is not None and hasattr(engine, "create_engine_inspector"):
        layers = engine.create_engine_inspector().get_engine_information(library.trt.LayerInformationFormat.JSON)
        if re.search(r'"(Format/Datatype|Datatype|Type)": "[^"]*(FP16|Half)', layers):
            return "fp16"
    return "fp16 allowed"


def input_ranges(network: Any, job: Job) -> Dict[str, InputRange]:
    """Return the range of each input that needs one in the optimization profile."""
    ranges = {}
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.name not in job.profile:  # An initializer that is also listed as an input.
            continue
        if tensor.is_shape_tensor:
            ranges.update(_value_range(job, tensor.name))
        elif -1 in tuple(tensor.shape):
            ranges[tensor.name] = size_range(job, tensor.name)
    return ranges


def size_range(job: Job, name: str) -> InputRange:
    return InputRange([job.profile[name][bound] for bound in ("min", "opt", "max")], of_values=False)


def _value_range(job: Job, name: str) -> Dict[str, InputRange]:
    """Return the range of a shape tensor's values in the samples. Only integers can be put in a profile."""
    if not job.samples:
        message = f"input '{name}' is a shape tensor, and no values that suit the model are known"
        raise Unsupported(message, advice="Give its values with --shapes, or real inputs with --inputs.")
    given = [tensors.read(job.tensors, {name: sample[name]})[name] for sample in job.samples]
    if not given[0].dtype.startswith("int") or len({tensor.shape for tensor in given}) > 1:
        return {}
    values = np.clip([tensors.to_array(tensor).ravel() for tensor in given], _INT32.min, _INT32.max)
    bounds = [values.min(axis=0).tolist(), values[0].tolist(), values.max(axis=0).tolist()]
    channel.log(SHAPE_TENSOR_MARK + json.dumps({name: bounds}))
    return {name: InputRange(bounds, of_values=True)}


def _profile(library: TrtLibrary, network: Any, job: Job) -> Any:
    profile = library.builder.create_optimization_profile()
    for name, (bounds, of_values) in input_ranges(network, job).items():
        (profile.set_shape_input if of_values else profile.set_shape)(name, *bounds)
    return profile


def precision_flag(library: TrtLibrary, precision: str) -> Optional[str]:
    """Return the builder flag that allows a reduced precision. A release without BF16 refuses the graph by itself."""
    flag = precision.upper()
    wanted = precision not in ("fp32", "tf32") and not library.strongly_typed
    return flag if wanted and hasattr(library.trt.BuilderFlag, flag) else None


def _set_precision(library: TrtLibrary, config: Any, job: Job) -> None:
    trt = library.trt
    if hasattr(trt.BuilderFlag, "TF32") and not allows_tf32(library, job):
        config.clear_flag(trt.BuilderFlag.TF32)
    flag = precision_flag(library, job.precision)
    if flag is not None:
        config.set_flag(getattr(trt.BuilderFlag, flag))
    if flag == "FP16" and hasattr(getattr(trt, "ProfilingVerbosity", None), "DETAILED"):
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # for `precision_built`


def is_turing_rtx(library: TrtLibrary) -> bool:
    """TensorRT-RTX supports Turing, but its engines leave that out unless they are asked for it."""
    return library.product == "tensorrt-rtx" and library.compute_capability == (7, 5)


def apply_settings(library: TrtLibrary, config: Any, parser: Any, settings: Dict[str, Any]) -> None:
    trt = library.trt
    if is_turing_rtx(library):
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.SM75, 0)
    if not hasattr(config, "set_memory_pool_limit"):
        config.max_workspace_size = settings.get("workspace_mib", LEGACY_WORKSPACE_MIB) << 20
    elif "workspace_mib" in settings:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, settings["workspace_mib"] << 20)
    for name, on in settings.get("tactic_sources", {}).items():
        source = tactic_source(trt, name, on)
        if source is not None:
            others = config.get_tactic_sources() & ~(1 << int(source))
            config.set_tactic_sources(others | on << int(source))
    for name, on in settings.get("preview_features", {}).items():
        config.set_preview_feature(preview_feature(trt, name), on)
    if "optimization_level" in settings:
        if not hasattr(config, "builder_optimization_level"):
            raise Unsupported("this release has no optimization levels", setting=["optimization_level"])
        config.builder_optimization_level = settings["optimization_level"]
    if settings.get("version_compatible"):
        config.set_flag(member(trt, "BuilderFlag", "VERSION_COMPATIBLE", required_by=["version_compatible"]))
        if hasattr(parser, "get_used_vc_plugin_libraries"):  # The engine must carry the plugins that it needs.
            config.plugins_to_serialize = parser.get_used_vc_plugin_libraries()


def member(trt: Any, enumeration: str, name: str, required_by: Sequence[str] = ()) -> Any:
    """Return a member of a TensorRT enum. A missing one is None, or `Unsupported` if a setting requires it."""
    found = getattr(getattr(trt, enumeration, None), name, None)
    if found is None and required_by:
        raise Unsupported(f"this release has no {enumeration}.{name}", setting=required_by)
    return found


def tactic_source(trt: Any, name: str, on: bool) -> Any:
    """Return None for a source that is to be off and that the release does not have."""
    return member(trt, "TacticSource", name, required_by=["tactic_sources", name] if on else ())


def preview_feature(trt: Any, name: str) -> Any:
    return member(trt, "PreviewFeature", name, required_by=["preview_features", name])


def timing_cache_path(library: TrtLibrary, job: Job) -> str:
    """Return the path of the timing cache, or an empty string if the job uses none."""
    if not job.settings.get("timing_cache"):
        return ""
    if library.product == "tensorrt-rtx" or not hasattr(library.trt, "ITimingCache"):  # RTX times no tactics.
        raise Unsupported("this release has no timing_cache", setting=["timing_cache"])
    return os.path.join(os.path.dirname(job.engine), channel.TIMING_CACHE_FILE)


def attach_timing_cache(library: TrtLibrary, config: Any, job: Job) -> Any:
    """Give the cache, if any, to `config`. It is returned, since it must live until the engine is built."""
    path = timing_cache_path(library, job)
    if not path:
        return None
    known = b""
    if os.path.exists(path):
        with open(path, "rb") as saved:
            known = saved.read()
    cache = config.create_timing_cache(known)
    if cache is None or not config.set_timing_cache(cache, False):
        raise ValueError("the builder refused its timing cache")  # Not Rejected, since the model is not the cause.
    channel.log(f"[I] The timing cache starts with {len(known)} bytes")
    return cache


def save_timing_cache(library: TrtLibrary, cache: Any, job: Job) -> None:
    if cache is not None:
        with open(timing_cache_path(library, job), "wb") as saved:
            saved.write(cache.serialize())
