"""The models of the smoke test: a trivial one, and two whose errors show whether TF32 is in use."""

from __future__ import annotations

import math
import struct
from pathlib import Path
from typing import Literal

from trtmatrix.catalog.case import ShapeRange
from trtmatrix.environments.connection import START_SECONDS
from trtmatrix.exporting.export import MODEL, TENSORS, Export, Manifest, Workload
from trtmatrix.store.records import ExportFacts, Label
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.vocabulary import Outcome

_SHAPES = {"x": (1, 1, 2, 4), "y": (1, 1, 1, 2)}
_VALUES = {"x": (-1.0, 2.0, -3.0, -4.0, 5.0, 0.5, -7.0, -0.5), "y": (5.0, -0.5)}
_TYPES = tuple(b"\x12\x16\n\x14\x08\x01\x12\x10" + b"\n\x02\x08%c" * 4 % shape for shape in _SHAPES.values())
#: One MaxPool at opset 9, which every release can parse. For a pointwise operator TensorRT 8 would compile kernels, for
#: seconds. It is spelt out because importing onnx is slow too.
TRIVIAL_MODEL = (
    b'\x08\x04:\x82\x01\n?\n\x01x\x12\x01y\x1a\x05proof"\x07MaxPool'
    b"*\x15\n\x0ckernel_shape@\x02@\x02\xa0\x01\x07*\x10\n\x07strides@\x02@\x02\xa0\x01\x07"
    b"\x12\x05proofZ\x1b\n\x01x%bb\x1b\n\x01y%bB\x04\n\x00\x10\t" % _TYPES
)

#: Of the matrix products. They are large enough for a builder to choose tensor cores.
_CHANNELS, _SIDE = 128, 32


def trivial_export(folder: Path) -> Export:
    data = struct.pack("10f", *_VALUES["x"], *_VALUES["y"])
    return _export(folder, TRIVIAL_MODEL, "MaxPool", _SHAPES["x"], _SHAPES["y"], data)


def product_export(folder: Path, operator: Literal["Conv", "MatMul"]) -> Export:
    """Return one matrix product of random numbers. Its expected output is computed in FP64."""
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    random = np.random.RandomState(0)
    x, weights = (random.standard_normal((rows, _CHANNELS)).astype(np.float32) for rows in (_SIDE**2, _CHANNELS))
    y = (x.astype(np.float64) @ weights).astype(np.float32)
    if operator == "Conv":
        x, y = (each.T.reshape(1, _CHANNELS, _SIDE, _SIDE) for each in (x, y))
        weights = weights.T.reshape(_CHANNELS, _CHANNELS, 1, 1)
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape)] for name in "xy")
    node = helper.make_node(operator, ["x", "w"], ["y"], kernel_shape=[1, 1] if operator == "Conv" else None)
    graph = helper.make_graph([node], "proof", inputs, outputs, [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, ir_version=4, opset_imports=[helper.make_opsetid("", 9)])
    return _export(folder, model.SerializeToString(), operator, x.shape, y.shape, x.tobytes() + y.tobytes())


def _export(
    folder: Path, model: bytes, operator: str, x_shape: tuple[int, ...], y_shape: tuple[int, ...], data: bytes
) -> Export:
    """`data` holds the input ``x`` and then the output ``y``, both in FP32."""
    folder.mkdir()
    (folder / MODEL).write_bytes(model)
    (folder / TENSORS).write_bytes(data)
    x, y = ({"dtype": "float", "shape": shape} for shape in (x_shape, y_shape))
    split = 4 * math.prod(x_shape)
    workload = Workload(
        graph="",
        data="",
        nodes=1,
        operators=(operator,),
        ports=({"name": "x", "is_input": True, **x}, {"name": "y", "is_input": False, **y}),
        profile={"x": ShapeRange(min=x_shape, opt=x_shape, max=x_shape)},
        samples=({"x": {"offset": 0, "size": split, **x}},),
        expected=({"y": {"offset": split, "size": len(data) - split, **y}},),
        authority="author",
        timeout=START_SECONDS,
    )
    facts = ExportFacts(verdict=Attempt(outcome=Outcome.PASS))
    return Export(folder, Manifest(label=Label(case="proof"), facts=facts, workload=workload))
