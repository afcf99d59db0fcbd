"""Two convolutions, wide enough for FP16 kernels to be the faster ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import onnx

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

GRAPH = """
    g (float[1,128,64,64] x) => (float[1,128,64,64] y) {
        large = Conv <pads = [1, 1, 1, 1]> (x, first)
        y = Conv <pads = [1, 1, 1, 1]> (large, second)
    }
"""


def build(opset: int, gain: float = 10.0) -> onnx.ModelProto:
    """`large` has a deviation of about 3400 times the gain."""
    graph, rng = onnx.parser.parse_graph(GRAPH), np.random.RandomState(0)
    for name, scale in (("first", gain), ("second", 0.01 / gain)):
        weights = scale * rng.standard_normal((128, 128, 3, 3))
        graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), name))
    return onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": 100 * draw.floats(1, 128, 64, 64)}]
