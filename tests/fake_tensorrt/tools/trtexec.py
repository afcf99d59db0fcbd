"""trtexec, with the options, messages and output files of the release that is being imitated."""

import ctypes
import re
import sys
from fnmatch import fnmatchcase
from itertools import cycle
from pathlib import Path

import numpy as np
import tensorrt as trt
from tensorrt import faults
from tensorrt.graph import NUMPY_TYPES
from tensorrt.release import within

ALWAYS = "onnx saveEngine loadEngine verbose iterations warmUp duration minShapes optShapes maxShapes shapes"
KNOWN = dict.fromkeys([*ALWAYS.split(), "loadInputs", "exportOutput", "plugins"], True) | {
    "explicitBatch": within(before=(10,)),
    "workspace": within(before=(10,)),
    "buildOnly": within(before=(10,)),
    "fp16": within(before=(11,)),
    "int8": within(before=(11,)),
    "noTF32": within((7, 1)),
    "tacticSources": within((7, 2)),
    "timingCacheFile": within((8,)),
    "profilingVerbosity": within((8, 2)),
    "precisionConstraints": within((8, 2), (11,)),
    "layerPrecisions": within((8, 4), (11,)),
    "layerOutputTypes": within((8, 4), (11,)),
    "memPoolSize": within((8, 4)),
    "preview": within((8, 5)),
    "stronglyTyped": within((9, 3)),
    "includeDataTransfers": within((11,)),
}
SINCE_8_6 = "skipInference dumpRawBindingsToFile builderOptimizationLevel versionCompatible dynamicPlugins"
KNOWN |= dict.fromkeys(SINCE_8_6.split(), within((8, 6)))
TYPES = {"fp32": "FLOAT", "fp16": "HALF"}
FEATURES = {"fasterDynamicShapes0805": "FASTER_DYNAMIC_SHAPES_0805", "aliasedPluginIO1003": "ALIASED_PLUGIN_IO_10_03"}

options = dict(word[2:].partition("=")[::2] for word in sys.argv[1:])


def say(letter, text, since=(0,)):
    if within(since) and (letter != "V" or "verbose" in options):
        print(f"[12/25/2026-09:00:00] [{letter}] {text}", flush=True)


class Logger:
    def log(self, severity, message):
        say(severity.name[0], "[TRT] " + message)


def announce(verdict):
    major, minor, patch = map(int, trt.__version__.split(".")[:3])
    number = f"{major}{minor:02}{patch:02}" if major >= 10 else f"{major}{minor}{patch:02}"
    print(f"&&&& {verdict} TensorRT.trtexec{f' [TensorRT v{number}]' if major >= 8 else ''} # trtexec", flush=True)


def fail(*messages):
    for message in messages:
        say("E", message)
    announce("FAILED")
    sys.exit(1)


def listing(option):
    items = [item.rpartition(":") for item in options.get(option, "").split(",") if item]
    return {name.strip("'"): value for name, _, value in items}


def sizes(option):
    return {name: [int(size) for size in value.split("x")] for name, value in listing(option).items()}


def switches(option):
    return {item[1:]: item[0] == "+" for item in options.get(option, "").split(",") if item}


def configure(builder, network):
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for name in sizes("optShapes"):
        setter = profile.set_shape_input if network._graph.tensors[name].is_shape_tensor else profile.set_shape
        setter(name, *(sizes(option)[name] for option in ("minShapes", "optShapes", "maxShapes")))
    config.add_optimization_profile(profile)
    for option, flag in {"fp16": "FP16", "int8": "INT8", "versionCompatible": "VERSION_COMPATIBLE"}.items():
        if option in options:
            config.set_flag(getattr(trt.BuilderFlag, flag))
    if "noTF32" in options:
        config.clear_flag(trt.BuilderFlag.TF32)
    if "profilingVerbosity" in options:
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    if "builderOptimizationLevel" in options:
        config.builder_optimization_level = int(options["builderOptimizationLevel"])
    config._workspace = int(options.get("workspace") or listing("memPoolSize").get("workspace", 0)) << 20
    for name, on in switches("tacticSources").items():
        bit = 1 << int(getattr(trt.TacticSource, name))
        config.set_tactic_sources(config.get_tactic_sources() & ~bit | bit * on)
    for name, on in switches("preview").items():
        config.set_preview_feature(getattr(trt.PreviewFeature, FEATURES[name]), on)
    if options.get("precisionConstraints", "none") != "none":
        config.set_flag(getattr(trt.BuilderFlag, options["precisionConstraints"].upper() + "_PRECISION_CONSTRAINTS"))
        for layer in network._layers:
            if kinds := types_for(layer, "layerPrecisions"):
                layer.precision = kinds[0]
            for index, kind in zip(range(layer.num_outputs), cycle(types_for(layer, "layerOutputTypes"))):
                layer.set_output_type(index, kind)
    return config


def types_for(layer, option):
    """A layer's own name wins. Before 9 the only pattern is a lone `*`. No pattern applies to a layer of integers."""
    table = listing(option)
    patterns = [name for name in table if (name == "*" or within((9,))) and fnmatchcase(layer.name, name)]
    is_integer = all(each.dtype.name.startswith("INT") for each in layer._inputs + layer._outputs)
    text = table.get(layer.name) or (table[patterns[0]] if patterns and not is_integer else "")
    return [getattr(trt.DataType, TYPES.get(kind, kind.upper())) for kind in text.split("+") if kind]


def build():
    builder = trt.Builder(Logger())
    network = builder.create_network(1)
    parser = trt.OnnxParser(network, Logger())
    path = Path(options["onnx"])
    parsed = parser._parse(path.read_bytes(), str(path.parent) if within((7, 2)) else None)
    if not parsed:
        say("E", f"[TRT] ERROR: ModelImporter.cpp:1 In function importModel:\n[8] {parser.get_error(0).desc()}")
        say("E", "Failed to parse onnx file")
    say("I", "Finished parsing network model." if within((8, 6)) else "Finish parsing network model", since=(8,))
    if not parsed:
        fail("Parsing model failed", "Engine set up failed")
    say("V", "[TRT] Applying generic optimizations to the graph for inference.")
    config, timings = configure(builder, network), Path(options.get("timingCacheFile", ""))
    if timings.name:
        config.set_timing_cache(config.create_timing_cache(timings.read_bytes() if timings.exists() else b""), False)
    plan = builder._build(network, config)
    if timings.name:
        timings.write_bytes(config._timings.serialize())
    if plan is None:
        fail("Engine could not be created from network", "Engine set up failed")
    Path(options["saveEngine"]).write_bytes(plan)
    say("I", "Engine built in 0.1 sec.", since=(8,))
    if within((8, 4)):
        load(options["saveEngine"])


def load(path):
    runtime = trt.Runtime(Logger())
    if "versionCompatible" in options:
        runtime.engine_host_code_allowed = True
    return runtime.deserialize_cuda_engine(Path(path).read_bytes())


def run():
    engine = load(options["loadEngine"]) or fail("Engine deserialization failed")
    graph, feeds = engine._graph, {}
    for tensor in graph.inputs:
        given, kind = sizes("shapes").get(tensor.name), NUMPY_TYPES[tensor.dtype.name]
        if tensor.is_shape_tensor:
            feeds[tensor.name] = np.reshape(given, tensor.shape)
        elif tensor.name in listing("loadInputs") and within((7,)):
            feeds[tensor.name] = np.fromfile(listing("loadInputs")[tensor.name], kind).reshape(given or tensor.shape)
        else:
            feeds[tensor.name] = np.ones(given or tensor.shape, kind)
    effects = faults.inject("run", graph.operators, Logger())
    if effects.refused:
        fail(effects.refused, "Error occurred during inference")
    entries = []
    for name, values in graph.run(feeds).items():
        values = faults.corrupt(values.astype(NUMPY_TYPES[graph.tensors[name].dtype.name]), effects.faults)
        if graph.tensors[name].depends_on_data or (within((11,)) and "includeDataTransfers" not in options):
            values = np.zeros_like(values)
        if "dumpRawBindingsToFile" in options:
            stem = re.sub(r"[^\w.,-]", "_", name)
            values.tofile(f"{stem}.output.{'.'.join(map(str, values.shape))}.fp32.raw")
        words = ", ".join(
            f"{value:g}" if values.dtype.kind == "f" else f"{value:d}" for value in values.ravel().tolist()
        )
        dimensions = "x".join(map(str, values.shape))
        entries.append(f'{{ "name" : "{name}"\n  , "dimensions" : "{dimensions}"\n  , "values" : [ {words} ]\n  }}\n')
    if "exportOutput" in options and within((7,)):
        Path(options["exportOutput"]).write_text("[\n  " + ", ".join(entries) + "]\n")


def main():
    announce("RUNNING")
    if "help" in options:
        print("\n".join(f"  --{name}" for name, known in KNOWN.items() if known))
        print("flag ::= " + "|".join(f'"{name}"' for name in FEATURES))
        return
    for name in options:
        if not KNOWN.get(name):
            fail(f"Unknown option: --{name}")
    faults.record_event("trtexec", [], arguments=sys.argv[1:])
    trt.init_libnvinfer_plugins(Logger(), "")
    if "plugins" in options:
        ctypes.CDLL(options["plugins"], ctypes.RTLD_GLOBAL)
    if "dynamicPlugins" in options:
        trt.get_plugin_registry().load_library(options["dynamicPlugins"])
    (build if "onnx" in options else run)()
    announce("PASSED")


main()
