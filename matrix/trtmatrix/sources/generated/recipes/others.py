"""Quantization, signals and control flow."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto

from trtmatrix.sources.generated import values as draw
from trtmatrix.sources.generated.choices import UnfitError
from trtmatrix.sources.generated.draft import NodeDraft, Tensor
from trtmatrix.sources.generated.recipes.registry import recipe


@recipe("QuantizeLinear", "DequantizeLinear", models=90)
def quantization(node: NodeDraft) -> None:
    node.type_weights |= {"int8": 6.0, "uint8": 2.0, "int32": 0.15}
    x = node.first()
    is_per_axis = x.rank and node.opset >= 13 and node.choose("scales", ("one", "per axis")) == "per axis"
    shape = (x.shape[node.axis(x.rank)],) if is_per_axis else ()
    scale, zero_point = (formal.name for formal in node.schema.inputs[1:])
    node.weight(scale, shape, lambda rng, shape, dtype: np.full(shape, 0.125 if draw.is_float(dtype) else 2))
    zero = 0 if x.dtype == "int32" else node.choose("zero", (0, 3), (3, 1))
    node.weight(zero_point, shape, draw.exactly(zero))


@recipe("DynamicQuantizeLinear", models=14)
def dynamic_quantization(node: NodeDraft) -> None:
    node.first()
    node.outputs = [True] * 3


@recipe("QLinearMatMul", models=16)
def quantized_matmul(node: NodeDraft) -> None:
    x = node.first((2, 3))
    for name in ("a", "b", "y"):
        if name == "b":
            node.weight("b", (x.shape[-1], 3), draw.normal)
        node.parameter(f"{name}_scale", 0.75 if name == "y" else 0.5)
        node.parameter(f"{name}_zero_point", 0)


@recipe("HannWindow", "HammingWindow", "BlackmanWindow", models=24)
def window(node: NodeDraft) -> None:
    node.parameter("size", node.size("length", (8, 5, 2)))
    node.attribute("output_datatype", (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE))
    for name, coefficient in {"alpha": 0.54, "beta": 0.46}.items():
        node.attribute(name, (coefficient,))


@recipe("DFT", models=32)
def fourier_transform(node: NodeDraft) -> None:
    parts = node.choose("parts", (1, 2))
    node.first((3,), shape=(2, node.size("length", (4, 6, 5)), parts))
    node.parameter("dft_length", 8, needed=False)
    node.parameter("axis", 1, needed=False)
    inverse = node.attribute("inverse", (0, 1))
    node.attribute("onesided", (0, 1) if parts == 1 and not inverse else (0,))


@recipe("STFT", models=32)
def short_time_fourier_transform(node: NodeDraft) -> None:
    node.first((3,), shape=(2, 32, 1))
    node.parameter("frame_step", node.choose("step", (4, 3)))
    has_window = node.weight("window", (8,), draw.positive)
    node.parameter("frame_length", 8, needed=not has_window)
    node.attribute("onesided", (1, 0))


def _declared(tensor: Tensor, name: str) -> str:
    return f"{tensor.dtype}{list(tensor.shape) if tensor.shape else ''} {name}"


def _combined(tensor: Tensor) -> str:
    return "Xor" if tensor.dtype == "bool" else "Add"


@recipe("If", models=56)
def if_(node: NodeDraft) -> None:
    node.parameter("cond", node.choose("condition", (True, False)))
    x = node.outer_input()
    for name, result in {"then": f"{_combined(x)}({x.name}, {x.name})", "else": f"Identity({x.name})"}.items():
        text = f"{name} () => ({_declared(x, f'{name}_out')}) {{ {name}_out = {result} }}"
        node.set(f"{name}_branch", onnx.parser.parse_graph(text))


@recipe("Loop", models=64)
def loop(node: NodeDraft) -> None:
    node.parameter("M", node.choose("count", (3, 1)))
    node.parameter("cond", True, needed=False)
    node.inputs += [None] * (2 - len(node.inputs))
    node.inputs.append(x := node.outer_input())
    scans = node.choose("outputs", (1, 2)) - 1
    outputs = ", ".join(_declared(x, name) for name in ("after", "each")[: 1 + scans])
    body = f"go_on = Identity(going)  after = {_combined(x)}(before, {x.name})" + "  each = Identity(before)" * scans
    text = f"body (int64 step, bool going, {_declared(x, 'before')}) => (bool go_on, {outputs}) {{ {body} }}"
    node.set("body", onnx.parser.parse_graph(text))
    node.outputs = [True] * (1 + scans)


@recipe("Scan", models=48)
def scan(node: NodeDraft) -> None:
    if node.opset < 9:
        raise UnfitError("the first Scan had a batch axis")
    node.inputs.append(x := node.outer_input())
    axis = node.choose("scanned axis", (0, x.rank) if x.rank else (0,), cover=False)
    node.operand((*x.shape[:axis], 3, *x.shape[axis:]))
    body = f"after = {_combined(x)}(before, row)  each = Identity(after)"
    ports = [", ".join(_declared(x, name) for name in names) for names in (("before", "row"), ("after", "each"))]
    node.set("body", onnx.parser.parse_graph(f"body ({ports[0]}) => ({ports[1]}) {{ {body} }}"))
    node.set("num_scan_inputs", 1)
    node.set("scan_input_axes", [axis] if axis else None)
    node.attribute("scan_output_axes", ([0], [-1]) if node.opset >= 11 else ([0],))
    for name in ("scan_input_directions", "scan_output_directions"):
        node.attribute(name, ([0], [1]))
    node.outputs = [True, True]
