"""The lower bound: one process parses, builds and runs each model, with no checks, store or crash isolation.

    python floor.py MODULE SETTINGS_JSON parse|build|run MODEL...

It runs in the target's Python, and prints the Polygraphy options for the same build. Models have one float input.
"""

import ctypes
import importlib
import json
import sys
from typing import Any

import numpy as np

BUFFER_BYTES = 16 << 20


def configure(trt: Any, builder: Any, settings: dict[str, Any]) -> Any:
    config = builder.create_builder_config()
    if hasattr(trt.BuilderFlag, "TF32"):
        config.clear_flag(trt.BuilderFlag.TF32)
    for name, on in settings.get("tactic_sources", {}).items():
        bit = int(getattr(trt.TacticSource, name))
        config.set_tactic_sources(config.get_tactic_sources() & ~(1 << bit) | on << bit)
    if "optimization_level" in settings:
        config.builder_optimization_level = settings["optimization_level"]
    return config


class Gpu:
    """One input buffer and one output buffer, for every model."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self._driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        self._driver.cuCtxSetCurrent(context)
        self._buffers = [ctypes.c_uint64(), ctypes.c_uint64()]
        for buffer in self._buffers:
            assert self._driver.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(BUFFER_BYTES)) == 0

    def run(self, engine: Any) -> None:
        x, y = (np.ones(tuple(engine.get_tensor_shape(name)), np.float32) for name in "xy")
        self._driver.cuMemcpyHtoD_v2(self._buffers[0], x.ctypes, ctypes.c_size_t(x.nbytes))
        context = engine.create_execution_context()
        for name, buffer in zip("xy", self._buffers, strict=True):
            context.set_tensor_address(name, buffer.value)
        assert context.execute_async_v3(0)  # The default stream, for which the copy waits.
        self._driver.cuMemcpyDtoH_v2(y.ctypes, self._buffers[1], ctypes.c_size_t(y.nbytes))


def main(module: str, settings_json: str, last_stage: str, *models: str) -> None:
    trt, settings = importlib.import_module(module), json.loads(settings_json)
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    flags = trt.NetworkDefinitionCreationFlag
    flag = flags.EXPLICIT_BATCH if module == "tensorrt" and hasattr(trt.BuilderFlag, "FP16") else flags.STRONGLY_TYPED
    runtime, gpu = (trt.Runtime(logger), Gpu()) if last_stage == "run" else (None, None)
    for model in models:
        network = builder.create_network(1 << int(flag))
        parser = trt.OnnxParser(network, logger)
        is_parsed = parser.parse_from_file(model)
        if last_stage == "parse":  # The parser may refuse it.
            return
        assert is_parsed, model
        plan = builder.build_serialized_network(network, configure(trt, builder, settings))
        assert plan is not None, model
        if runtime and gpu:
            gpu.run(runtime.deserialize_cuda_engine(plan))

    options = []
    if "tactic_sources" in settings:
        sources = configure(trt, builder, settings).get_tactic_sources()
        options += ["--tactic-sources"]
        options += [name for name, bit in trt.TacticSource.__members__.items() if sources >> int(bit) & 1]
    if "optimization_level" in settings:
        options += ["--builder-optimization-level", str(settings["optimization_level"])]
    print(json.dumps(options))


if __name__ == "__main__":
    main(*sys.argv[1:])
