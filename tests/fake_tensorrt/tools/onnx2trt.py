"""onnx2trt, which gives the builder no profile, and aborts when it gets no engine."""

import getopt
import os
import sys
from pathlib import Path

import tensorrt as trt
from tensorrt import faults


class Logger:
    def log(self, severity, message):
        print(f"[2026-12-25 09:00:00 {severity.name:>7}] {message}", flush=True)


def main():
    listed, models = getopt.gnu_getopt(sys.argv[1:], "o:w:d:V")
    options = dict(listed)
    if "-V" in options:
        print("Parser built against:\n  TensorRT version: " + trt.__version__.rpartition(".")[0])
        return 0
    faults.record_event("onnx2trt", [], tf32_override=os.environ.get("NVIDIA_TF32_OVERRIDE"))
    builder = trt.Builder(Logger())
    network = builder.create_network(1)
    parser = trt.OnnxParser(network, Logger())
    if not parser._parse(Path(models[0]).read_bytes(), "."):
        print(f"ERROR: ModelImporter.cpp:1 In function importModel:\n[8] {parser.get_error(0).desc()}")
        return 251
    print("Building TensorRT engine, FP16 available:1", flush=True)
    config = builder.create_builder_config()
    if options["-d"] == "16":
        config.set_flag(trt.BuilderFlag.FP16)
    engine = builder.build_engine(network, config)
    if engine is None:
        print("terminate called after throwing an instance of 'std::runtime_error'")
        print("  what():  Failed to create object", flush=True)
        os.abort()
    Path(options["-o"]).write_bytes(engine.serialize())
    return 0


sys.exit(main())
