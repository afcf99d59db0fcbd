"""Times `reduce` on a build error that names no node, in the Piper voice en_US-ljspeech-medium."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from benchmarks.timing import TRTMATRIX, print_heading, print_row, timed

GOAL_NODES, GOAL_SECONDS = 20, 300
_PHONEMES = 16


def measure(folder: Path, target: str, voice: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        work, model = Path(temporary), _past_the_parser(onnx.load(voice))
        onnx.save(model, work / "piper.onnx")
        options = ("--shapes", f"input:1x{_PHONEMES},input_lengths:1", "--target", target, "--output", "small.onnx")
        run = timed([*TRTMATRIX, "reduce", "piper.onnx", *options], folder=work)
        left = len(onnx.load(work / "small.onnx").graph.node)
    is_met = left <= GOAL_NODES and run.seconds <= GOAL_SECONDS
    print_heading("Nodes", "Nodes left", "Seconds", f"Goal of {GOAL_NODES} nodes in {GOAL_SECONDS} s")
    print_row(f"{len(model.graph.node):,}", left, f"{run.seconds:.0f}", "met" if is_met else "missed")


def _past_the_parser(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make constants of the input `scales` and of each NonZero, since TensorRT-RTX refuses those before it builds."""
    graph = model.graph
    graph.input.remove(next(each for each in graph.input if each.name == "scales"))
    graph.initializer.append(numpy_helper.from_array(np.array([0.667, 1, 0.8], np.float32), "scales"))
    refused = [node for node in graph.node if node.op_type == "NonZero"]
    names, outputs = [node.output[0] for node in refused], len(graph.output)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    feeds = {"input": np.ones((1, _PHONEMES), np.int64), "input_lengths": np.array([_PHONEMES])}
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(names, feeds)
    del graph.output[outputs:]
    for node, name, value in zip(refused, names, values, strict=True):
        graph.node.remove(node)
        graph.initializer.append(numpy_helper.from_array(value, name))
    return model
